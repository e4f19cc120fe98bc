"""Find which of two labels says that something is so, and which says that it is not."""

# Greek, Cyrillic and Turkish letters are meant here.
# ruff: noqa: RUF001

from logitlab.table.labels import label_key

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
NEGATIONS = ("not ", "not_", "not-", "no ", "no_", "no-", "non ", "non_", "non-", "non", "never ")


def affirming_label(first: str, second: str) -> str | None:
    """Return the label that is the event, or is not the reference. None if neither says so."""
    for is_evidence in (_is_negation, _is_known_pair, _has_known_word):
        first_affirms = is_evidence(label_key(second), label_key(first))
        second_affirms = is_evidence(label_key(first), label_key(second))
        if first_affirms != second_affirms:
            return first if first_affirms else second
    return None


def _is_negation(denial: str, claim: str) -> bool:
    return any(denial == negation + claim for negation in NEGATIONS)


def _is_known_pair(denial: str, claim: str) -> bool:
    return (denial, claim) in PAIRS


def _has_known_word(denial: str, claim: str) -> bool:
    return denial in DENYING or claim in AFFIRMING
