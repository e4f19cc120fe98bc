"""When two spellings are the same label, and which words mean missing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from logitlab.arrays import Mask
from logitlab.io.blanks import MISSING_AMONG_NUMBERS, MISSING_ANYWHERE
from logitlab.io.names import tidy

# The zeros of 1.0 go, but those of 1.000 stay, since that may be a thousand.
_WHOLE_NUMBER_WITH_DECIMALS = re.compile(r"^(-?\d+)[.,](?!000$)0+$")
_FINAL_FULL_STOP = re.compile(r"(?<=\w)\.$")


def label_key(text: str) -> str:
    """Give the same key to "Yes" and " yes.", and to "1" and "1.0", but not to "1" and "01"."""
    key = unicodedata.normalize("NFKC", tidy(text)).casefold()
    key = key.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return _FINAL_FULL_STOP.sub("", _WHOLE_NUMBER_WITH_DECIMALS.sub(r"\1", key))


def as_text(cells: pd.Series) -> pd.Series:
    """Spell out a column that its file stores as numbers. Text is returned as it is."""
    if cells.dtype.kind not in "iuf":
        return cells
    return cells.astype(str).str.removesuffix(".0").fillna("")


def missing_among_numbers(text: pd.Series, missing: Iterable[str] = ()) -> Mask:
    """Mark the cells of a column of numbers or dates that mean missing."""
    tokens = set(MISSING_AMONG_NUMBERS)
    for token in missing:
        tokens |= {token.lower(), label_key(token)}
    return text.str.strip().str.lower().isin(tokens).to_numpy()


def spellings(cells: pd.Series) -> dict[str, dict[str, int]]:
    """Count the spellings of each label, the commonest first, under the label's key."""
    counts = as_text(cells).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    by_key: dict[str, dict[str, int]] = defaultdict(dict)
    for text, count in zip(counts.index.tolist(), counts.tolist(), strict=True):
        by_key[label_key(text)][text] = count
    return by_key


def in_order(labels: Iterable[str]) -> list[str]:
    """Sort numbers by their value, and after them words by the alphabet."""

    def position(label: str) -> tuple[bool, float, str]:
        is_number = re.fullmatch(r"-?\d+(\.\d+)?", label)
        return not is_number, float(label) if is_number else 0.0, label_key(label)

    return sorted(labels, key=position)


def as_labels(cells: pd.Series, known: list[str], missing: Iterable[str]) -> pd.Categorical:
    """Read cells as the known labels, followed by any new ones. What means missing becomes NaN."""
    by_key = _labels_by_key(known)
    missing_keys = MISSING_ANYWHERE | {"na"} | set(map(label_key, missing))

    def label_of(text: str) -> str | None:
        key = label_key(text)
        if key in by_key:
            return by_key[key]
        return None if key in missing_keys else tidy(text)

    codes, texts = pd.factorize(as_text(cells))
    labels = [label_of(text) for text in texts.tolist()]
    levels = pd.Index(dict.fromkeys([*known, *filter(None, labels)]), dtype=str)
    return pd.Categorical.from_codes(levels.get_indexer(labels)[codes], levels)


def _labels_by_key(known: list[str]) -> dict[str, str]:
    """Also find a code without its leading zeros, if no other code then looks the same."""
    by_key = {label_key(label): label for label in known}
    codes = [key for key in by_key if key.isdigit()]
    unpadded = {code.lstrip("0") or "0": by_key[code] for code in codes}
    return unpadded | by_key if len(unpadded) == len(codes) else by_key
