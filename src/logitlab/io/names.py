"""When two spellings are the same column name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from logitlab.errors import UserError, suggestion

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad"))


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def name_key(name: str) -> str:
    """The same for "Blood pressure" and "blood_pressure"."""
    return re.sub(r"[ _]+", "_", unicodedata.normalize("NFKC", tidy(name)).casefold())


def match_names(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Each wanted name that is there, spelt as it is there. An exact match comes first."""
    by_key = defaultdict(list)
    for name in names:
        by_key[name_key(name)].append(name)
    found = ((name, by_key[name_key(name)]) for name in wanted)
    return {n: n if n in same else same[0] for n, same in found if n in same or len(same) == 1}


def find_column(name: str, names: list[str], source: str) -> str:
    if name not in (found := match_names([name], names)):
        raise UserError(f'{source} has no column "{name}". {suggestion(name, names)}')
    return found[name]
