"""A column's name is split into words, so that a rule can look for one in any style of name."""

import re


def name_words(name: str, with_digits: bool = False) -> str:
    """Return the words in lower case with spaces between them: RestingBP2 gives "resting bp"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    word = r"[^\W_]+" if with_digits else r"[^\W\d_]+"
    return " ".join(re.findall(word, spaced.lower()))
