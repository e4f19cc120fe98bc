"""Find which of two labels says that something is so, and which says that it is not."""

# Greek, Cyrillic and Turkish letters are meant here.
# ruff: noqa: RUF001

import re

from logitlab.data.labels import label_key

# Yes and no in common languages, and the words of tests, forms and studies.
# fmt: off
AFFIRMING = {
    "true", "yes", "ja", "oui", "si", "sí", "sì", "sim", "tak", "ano", "da", "да", "так", "evet",
    "igen", "kyllä", "ναι", "ya", "是", "有", "はい", "あり", "예", "نعم", "כן",
    "wahr", "vrai", "verdadero", "vero", "waar",
    "positive", "pos", "+", "present", "detected", "reactive", "abnormal", "malignant",
    "case", "cases", "event", "dead", "died", "death", "deceased", "diseased", "sick", "ill",
    "checked", "ticked", "selected", "exposed", "treated", "spam", "fraud",
}
DENYING = {
    "0", "false", "no", "nein", "non", "não", "nao", "nee", "nej", "nei", "nie", "ne", "nu",
    "нет", "ні", "hayır", "hayir", "nem", "ei", "όχι", "tidak", "否", "无", "無", "いいえ", "なし",
    "아니요", "لا", "לא", "falsch", "faux", "falso", "onwaar",
    "negative", "neg", "-", "absent", "undetected", "normal", "benign", "none", "never",
    "control", "controls", "placebo", "alive", "living", "healthy", "censored",
    "unchecked", "unticked", "unselected", "unexposed", "untreated", "ham",
}
# fmt: on
# Alone, these mean little: N may be north, and 1 beside 2 may be either yes or no.
PAIRS = {("n", "y"), ("n", "j"), ("f", "t"), ("-1", "1"), ("-1", "+1")}
NEGATING_WORDS = {
    *("not", "no", "non", "never", "without", "free", "cannot"),
    *("nicht", "kein", "keine", "ohne", "pas", "sans", "sin", "sem", "não", "niet", "geen"),
}
NEGATING_PREFIXES = ("non", "not", "no", "un", "in", "im", "il", "ir", "dis", "a", "nicht")
LETTERS_OF_A_STEM = 3  # These tie "survive" to "survival". Fewer would match by chance.


def affirming_label(first: str, second: str) -> str | None:
    """Return the label that is the event, or is not the reference. None if neither says so."""
    for is_evidence in (_is_known_pair, _has_known_word, _is_negation, _differs_by_known_word):
        first_affirms = is_evidence(second, first)
        second_affirms = is_evidence(first, second)
        if first_affirms != second_affirms:
            return first if first_affirms else second
    return None


def _is_known_pair(denial: str, claim: str) -> bool:
    return (label_key(denial), label_key(claim)) in PAIRS


def _has_known_word(denial: str, claim: str) -> bool:
    return label_key(denial) in DENYING or label_key(claim) in AFFIRMING


def _is_negation(denial: str, claim: str) -> bool:
    """Recognise "did not respond", "NotFraud", "unpaid" and "disease-free" beside their claims."""
    denied, claimed = _words(denial), _words(claim)
    if NEGATING_WORDS.intersection(denied) and not NEGATING_WORDS.intersection(claimed):
        stems = {word[:LETTERS_OF_A_STEM] for word in denied if word not in NEGATING_WORDS}
        # After "did not", a verb may have another stem, as in "paid" and "did not pay".
        return "did" in denied or any(word[:LETTERS_OF_A_STEM] in stems for word in claimed)
    only_denied = "".join(word for word in denied if word not in claimed)
    only_claimed = "".join(word for word in claimed if word not in denied)
    if len(only_claimed) < LETTERS_OF_A_STEM:
        return False
    return only_denied in {prefix + only_claimed for prefix in NEGATING_PREFIXES}


def _differs_by_known_word(denial: str, claim: str) -> bool:
    """Recognise "HIV negative" beside "HIV positive", and "ER-" beside "ER+"."""
    denied, claimed = set(_words(denial)), set(_words(claim))
    if not denied & claimed:
        return False
    only_denied, only_claimed = denied - claimed - {"0"}, claimed - denied
    return bool(only_denied & DENYING or only_claimed & AFFIRMING)


def _words(label: str) -> list[str]:
    """Split a label at spaces, signs and capitals. A final + or - is a word too."""
    key = label_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label))
    key = re.sub(r"n't\b|(?<=\bdid)nt\b|(?<=\bdoes)nt\b", " not", key).replace("w/o", "without")
    return re.findall(r"[^\W_]+|[+-]$", key)
