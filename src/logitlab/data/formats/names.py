"""Decide when two spellings are the same column name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from logitlab.errors import UserError, quoted, suggestion

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad"))


def tidy(text: str) -> str:
    """Return the text without invisible characters and extra spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE)
    return " ".join(text.split())


@lru_cache(maxsize=1 << 15)  # Every piece of a file, and every request, has the same names.
def name_key(name: str) -> str:
    """Return a key that is the same for "Blood pressure" and "blood_pressure"."""
    return re.sub(r"[ _]+", "_", unicodedata.normalize("NFKC", tidy(name)).casefold())


def match_names(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to itself if it is among `names`, or else to its only other spelling."""
    wanted = list(wanted)
    names = list(names)
    if set(names).issuperset(wanted):
        return {name: name for name in wanted}
    spellings_by_key = defaultdict(list)
    for name in names:
        spellings_by_key[name_key(name)].append(name)
    matched = {}
    for name in wanted:
        spellings = spellings_by_key[name_key(name)]
        if name in spellings:
            matched[name] = name
        elif len(spellings) == 1:
            matched[name] = spellings[0]
    return matched


def find_column(name: str, names: list[str], source: str) -> str:
    """Return the name as the file spells it, or stop with a suggestion."""
    matched = match_names([name], names)
    if name not in matched:
        raise UserError(f'{source} has no column "{name}". {suggestion(name, names)}')
    return matched[name]


def same_columns(expected: list[str], names: list[str], source: str) -> list[str]:
    """Return a file's names in the order of the files before it, or stop if they differ."""
    if expected == names:
        return names
    matched = match_names(expected, names)
    absent = set(expected) - set(matched)
    extra = set(names) - set(matched.values())
    if odd := sorted(absent | extra):
        raise UserError(f"{source} and the files before it differ in {quoted(odd)}.")
    return list(matched.values())
