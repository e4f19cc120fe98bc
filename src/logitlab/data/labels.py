"""When two spellings are the same label, and which words mean missing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from logitlab.arrays import Mask
from logitlab.data.formats.blanks import MISSING_AMONG_NUMBERS, MISSING_ANYWHERE
from logitlab.data.formats.names import tidy
from logitlab.data.stored import MixedCells

OTHER = "(other)"  # the level of the values that are too rare to have their own
MISSING = "(missing)"  # the level of the gaps, where they have one
FLAG_DIGITS = {"false": "0", "true": "1"}
FLAGS = {*FLAG_DIGITS, *FLAG_DIGITS.values()}

# The zeros of 1.0 go, but those of 1.000 stay, since that may be a thousand.
_WHOLE_NUMBER_WITH_DECIMALS = re.compile(r"^(-?\d+)[.,](?!000$)0+$")
_FINAL_FULL_STOP = re.compile(r"(?<=\w)\.$")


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
