"""When two spellings are the same name or label, and which words mean missing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from logitlab.io.names import tidy

SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
MISSING_ANYWHERE = {"", "?", "n/a", "nan", "null", "<na>", "\\n", *SPREADSHEET_ERRORS}
# "NA" may be North America, and "none" is an ordinary answer.
MISSING_AMONG_NUMBERS = MISSING_ANYWHERE | {"na", "n.a.", "none", "missing", ".", "-", "--"}
MISSING_AMONG_NUMBERS |= {"\N{EN DASH}", "\N{EM DASH}"}


def label_key(text: str) -> str:
    """The same for "Yes" and " yes.", and for "1" and "1.0", but not for "1" and "01"."""
    key = unicodedata.normalize("NFKC", tidy(text)).casefold()
    key = key.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.sub(r"^(-?\d+)[.,](?!000$)0+$|(?<=\w)\.$", r"\1", key)


def as_text(cells: pd.Series) -> pd.Series:
    """Parquet and images give numbers, where text files give their spelling."""
    if cells.dtype.kind not in "iuf":
        return cells
    return cells.astype(str).str.removesuffix(".0").fillna("")


def spellings(cells: pd.Series) -> dict[str, dict[str, int]]:
    """For each label's key, how often each spelling occurs, the commonest first."""
    counts = as_text(cells).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for text, count in zip(counts.index.tolist(), counts.tolist(), strict=True):
        found[label_key(text)][text] = count
    return found


def in_order(labels: Iterable[str]) -> list[str]:
    """Numbers by their value, and words by the alphabet."""

    def position(label: str) -> tuple[bool, float, str]:
        number = re.fullmatch(r"-?\d+(\.\d+)?", label)
        return not number, float(label) if number else 0.0, label_key(label)

    return sorted(labels, key=position)


def as_labels(cells: pd.Series, known: list[str], missing: Iterable[str]) -> pd.Categorical:
    """Known labels in their own spelling, then any new ones. What means missing becomes NaN."""
    by_key = {label_key(label): label for label in known}
    # A spreadsheet takes the zeros off the front of a code.
    unpadded = {key.lstrip("0") or "0": key for key in by_key if key.isdigit()}
    if len(unpadded) == sum(key.isdigit() for key in by_key):
        by_key = {short: by_key[key] for short, key in unpadded.items()} | by_key
    absent = MISSING_ANYWHERE | {"na"} | set(map(label_key, missing))
    codes, texts = pd.factorize(as_text(cells))
    labels = [
        by_key.get(key := label_key(text), None if key in absent else tidy(text))
        for text in texts.tolist()
    ]
    levels = pd.Index(dict.fromkeys([*known, *filter(None, labels)]), dtype=str)
    return pd.Categorical.from_codes(levels.get_indexer(labels)[codes], levels)
