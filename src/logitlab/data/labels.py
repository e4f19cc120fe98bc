"""When two spellings are the same label, which words mean missing, and which label says yes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from logitlab.arrays import Mask
from logitlab.data.formats.raw_table import (
    MISSING_AMONG_NUMBERS,
    MISSING_ANYWHERE,
    MixedCells,
    tidy,
)

OTHER = "(other)"  # the level of the values that are too rare to have their own
MISSING = "(missing)"  # the level of the gaps, where they have one
FLAG_DIGITS = {"false": "0", "true": "1"}
FLAGS = {*FLAG_DIGITS, *FLAG_DIGITS.values()}

# The zeros of 1.0 go, but those of 1.000 stay, since that may be a thousand.
_WHOLE_NUMBER_WITH_DECIMALS = re.compile(r"^(-?\d+)[.,](?!000$)0+$")
_FINAL_FULL_STOP = re.compile(r"(?<=\w)\.$")

# Greek, Cyrillic and Turkish letters are meant here.
# ruff: noqa: RUF001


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


@lru_cache(maxsize=1 << 16)  # Finding the levels asks for each key several times.
def label_key(text: str) -> str:
    """Give the same key to "Yes" and " yes.", and to "1" and "1.0", but not to "1" and "01"."""
    key = unicodedata.normalize("NFKC", tidy(text)).casefold()
    key = key.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return _FINAL_FULL_STOP.sub("", _WHOLE_NUMBER_WITH_DECIMALS.sub(r"\1", key))


def as_text(cells: pd.Series) -> pd.Series:
    """Spell out the numbers that a file stores as numbers. Text is returned as it is."""
    if cells.dtype.kind in "iuf":
        return cells.astype(str).str.removesuffix(".0").fillna("")
    if cells.dtype != object:
        return cells
    mixed = MixedCells.of(cells)
    # Whole numbers are spelt from the cells themselves, since a float would round a long one.
    text = cells.astype(str).fillna("")
    text = text.mask(~np.isnan(mixed.numbers), text.str.removesuffix(".0"))
    if mixed.is_percent.any():
        text = text.mask(mixed.is_percent, as_text(pd.Series(mixed.shown, cells.index)) + "%")
    return text


def missing_among_numbers(text: pd.Series, missing: Iterable[str] = ()) -> Mask:
    """Mark the cells of a column of numbers or dates that mean missing."""
    tokens = set(MISSING_AMONG_NUMBERS)
    for token in missing:
        tokens |= {token.lower(), label_key(token)}
    return text.str.strip().str.lower().isin(tokens).to_numpy()


def present(cells: pd.Series) -> pd.Series:
    """Return the cells that are not gaps, in lower case."""
    text = as_text(cells).str.strip().str.lower()
    is_gap = text.isin(MISSING_AMONG_NUMBERS)
    return text[~is_gap] if is_gap.any() else text


def commonest_first(rows_by_spelling: pd.Series) -> dict[str, int]:
    """Order the counts of spellings by size, and equal ones by the alphabet."""
    counts = rows_by_spelling.sort_index().sort_values(ascending=False, kind="stable")
    return dict(zip(counts.index.tolist(), counts.tolist(), strict=True))


def by_label(counts: dict[str, int]) -> dict[str, dict[str, int]]:
    """Group the counts of spellings under their labels' keys. Among flags, TRUE is 1."""
    keys = {text: label_key(text) for text in counts}
    are_flags = set(keys.values()) <= FLAGS | MISSING_ANYWHERE | {"na"}
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for text, key in keys.items():
        groups[FLAG_DIGITS.get(key, key) if are_flags else key][text] = counts[text]
    return dict(groups)


def in_order(labels: Iterable[str]) -> list[str]:
    """Sort numbers by their value, and after them words by the alphabet."""

    def position(label: str) -> tuple[bool, float, str, str]:
        is_number = re.fullmatch(r"-?\d+(\.\d+)?", label)
        return not is_number, float(label) if is_number else 0.0, label_key(label), label

    return sorted(labels, key=position)


def find_label(text: str, known: list[str]) -> str | None:
    """Return the known label that this text spells, if there is one."""
    if text in known:
        return text
    return _labels_by_key(tuple(known)).get(label_key(text))


def differ_only_in_spelling(labels: list[str]) -> bool:
    """Say whether two labels have the same key, as the genotypes Aa and aa do."""
    return len(set(map(label_key, labels))) < len(labels)


def as_labels(
    cells: pd.Series, known: list[str], missing: Iterable[str], exact: bool = False
) -> pd.Categorical:
    """Read cells as the known labels, followed by any new ones. What means missing becomes NaN.

    If `exact`, then letter case and final zeros tell labels apart.
    """
    levels = tuple(known)
    position_of, dtype = _indexed(levels)
    new_positions: dict[str, int] = {}
    by_key = {} if exact else _labels_by_key(levels)
    missing_keys = MISSING_ANYWHERE | {"na"} | set(map(label_key, missing))

    def code_of(text: str) -> int:
        if text in position_of:
            return position_of[text]
        key = label_key(text)
        label = by_key.get(key, tidy(text))
        if label in position_of:
            return position_of[label]
        if key in missing_keys:
            return -1
        return new_positions.setdefault(label, len(levels) + len(new_positions))

    text_codes, texts = as_text(cells).array.factorize(use_na_sentinel=True)
    spelt = texts.to_numpy(object)
    codes = np.array([*map(code_of, spelt), -1])  # the last is for the sentinel, -1
    if new_positions:
        new_labels = pd.Index(list(new_positions), dtype=str)
        dtype = pd.CategoricalDtype(dtype.categories.append(new_labels))
    return pd.Categorical.from_codes(codes[text_codes], dtype=dtype, validate=False)


# A served model meets the same levels in every request, so the work on them is kept.
@lru_cache(maxsize=256)
def _indexed(levels: tuple[str, ...]) -> tuple[dict[str, int], pd.CategoricalDtype]:
    """Return each level's position, and the dtype of a column that has only these levels."""
    position_of = {label: position for position, label in enumerate(levels)}
    return position_of, pd.CategoricalDtype(pd.Index(levels, dtype=str))


@lru_cache(maxsize=256)
def _labels_by_key(known: tuple[str, ...]) -> dict[str, str]:
    """Index labels by their keys, and by other spellings that can mean nothing else."""
    by_key = {label_key(label): label for label in known}
    if by_key.keys() <= FLAGS:
        for word, digit in FLAG_DIGITS.items():
            if label := by_key.get(word) or by_key.get(digit):
                by_key = {word: label, digit: label} | by_key
        return by_key
    by_key = {_as_32_bits(key): label for key, label in by_key.items()} | by_key
    # A spreadsheet drops a code's leading zeros.
    codes = [key for key in by_key if key.isdigit()]
    unpadded = {code.lstrip("0") or "0": by_key[code] for code in codes}
    return unpadded | by_key if len(unpadded) == len(codes) else by_key


def _as_32_bits(key: str) -> str:
    """Spell 0.20000000298023224 as 0.2. A model may hold such a level from a Stata file."""
    is_long = re.fullmatch(r"-?\d{1,9}\.\d{8,}", key)
    return str(np.float32(key)) if is_long and float(np.float32(key)) == float(key) else key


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
