"""These functions split free text into words, and count the words in each row."""

import re
import unicodedata
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

_WORD = re.compile(
    r"[\u3040-\u9fff]"  # Chinese and Japanese have no spaces, so each character is a word
    r"|[^\W\u3040-\u9fff]+"  # a run of any other letters and digits
    r"|[$£€!]"  # these signs say as much as a word does
)
_DIGITS_TO_ZERO = str.maketrans("123456789", "000000000")


def words_of(text: str) -> list[str]:
    """Split a text into words in lower case.

    Every digit becomes 0, because a number's shape tells more than its value and names nobody.
    """
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(folded.translate(_DIGITS_TO_ZERO))


def count_words(
    texts: pd.Series, vocabulary: pd.Index | None = None
) -> tuple[sparse.csr_array, pd.Index]:
    """Return the counts, shaped (rows, words), and their vocabulary.

    Words outside a given vocabulary are left out. If none is given, every word is counted.
    """
    words_by_row = [words_of(text) for text in texts.tolist()]
    all_words = pd.Index(list(chain.from_iterable(words_by_row)), dtype=object)
    if vocabulary is None:
        vocabulary = all_words.unique()
    row_lengths = [len(words) for words in words_by_row]
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), row_lengths)
    columns = vocabulary.get_indexer(all_words).astype(np.int32)
    is_known = columns >= 0
    places = rows[is_known], columns[is_known]
    shape = len(texts), len(vocabulary)
    # SciPy adds up the ones that fall in the same place.
    return sparse.csr_array((np.ones(is_known.sum()), places), shape=shape), vocabulary
