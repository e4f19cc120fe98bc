"""What a reader gives: named columns of cells, before anything is known of their meaning.

Here too are the rules that hold for every format: which cells are blank, when two spellings are
the same column name, and how an error may quote a cell.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.arrays import Floats, Mask
from logitlab.errors import CellError, UserError, quoted, suggestion

Decimal = Literal["point", "comma"]
# A category's labels in their declared order, each with its code if the file ranks them by one.
DeclaredLevels = dict[str, float | None]

MOST_COLUMNS = 20_000

# A piece of a file should take little memory, yet have enough rows to outweigh the work that is
# done once for each column. So a wide file gets more cells, up to a limit.
USUAL_CELLS_AT_A_TIME = 1_000_000
MOST_CELLS_AT_A_TIME = 2_000_000
ENOUGH_ROWS = 2500
# Larger pieces are scored a tenth sooner, but a small Dask worker has no room to train on them.
ENOUGH_ROWS_TO_SCORE = 50_000

_type_of = np.frompyfunc(type, 1, 1)

SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
MISSING_ANYWHERE = {"", "?", "n/a", "nan", "null", "<na>", "\\n", *SPREADSHEET_ERRORS}
# Among words, "NA" may be North America and "none" is an ordinary answer.
MISSING_AMONG_NUMBERS = MISSING_ANYWHERE | {"na", "n.a.", "none", "missing", ".", "-", "--"}
MISSING_AMONG_NUMBERS |= {"\N{EN DASH}", "\N{EM DASH}"}


_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad"))


def rows_at_a_time(width: int, for_scoring: bool = False) -> int:
    """Return how many rows of this width make one piece of a file."""
    enough_rows = ENOUGH_ROWS_TO_SCORE if for_scoring else ENOUGH_ROWS
    for_wide_file = min(enough_rows, MOST_CELLS_AT_A_TIME // width)
    return max(USUAL_CELLS_AT_A_TIME // width, for_wide_file)


@dataclass(frozen=True)
class ReadOptions:
    """What is known of a file before it is opened."""

    wanted: tuple[str, ...] = ()  # column names, by which the header and the sheet are found
    decimal: Decimal | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool = True  # if not, the columns are column_1, column_2, ...
    width: int | None = None  # the number of columns of a model's training file with no header
    for_scoring: bool = False  # then no row below the header is taken for units, totals or notes
    # The levels of a model's categories and target. They show whether it knows labels or codes.
    levels: dict[str, list[str]] | None = None
    sheet: str | None = None
    image_size: int = 28
    label: str = "class"  # the name for the column that holds an image's subfolder


class Percent(float):
    """A number that a workbook shows as a percentage. The value 0.5 is shown as 50%."""


@dataclass(frozen=True)
class RawTable:
    """Rows of a file. Each column holds its cells in one of three ways.

    - Text has the dtype "str", with "" for a gap. Dates are in ISO form, flags true or false.
    - Numbers that the file stores as numbers have a numeric dtype. A duration is in seconds.
    - Stored numbers among text, as in a workbook or JSON, have the dtype object. Each cell is then
      a str, an int, a float or a `Percent`.
    """

    frame: pd.DataFrame  # indexed by row number in the file
    source: str  # the file's name, for messages
    decimal: Decimal | None = None  # of the text, and only if the user has declared it
    notes: list[str] = field(default_factory=list)  # what was skipped, and why
    are_images: bool = False
    separator: str = ","  # of a delimited file; semicolons often go with decimal commas
    stored: pa.Table | None = None  # a Parquet piece in its own types, if read for scoring
    levels: dict[str, DeclaredLevels] = field(default_factory=dict)  # by column

    def name_of(self, name: str, role: str) -> str:
        """Return a column's name as this file spells it. `role` says why it cannot be absent."""
        names = match_names([name], self.frame)
        if not names:
            raise UserError(f'{self.source} has no column "{name}", which {role}.')
        return names[name]


@dataclass(frozen=True)
class MixedCells:
    """Each cell of a column is either in `text` or in `numbers`."""

    text: pd.Series  # "" where the file stores a number
    numbers: Floats  # NaN where the file stores text
    is_percent: Mask

    @classmethod
    def of(cls, cells: pd.Series) -> "MixedCells":
        """Split a column of the dtype object."""
        objects = cells.to_numpy()
        types = _type_of(objects)
        is_text = np.equal(types, np.array(str, object))
        return cls(
            text=pd.Series(np.where(is_text, objects, ""), cells.index, "str", cells.name),
            numbers=np.where(is_text, np.nan, objects).astype(float),
            is_percent=np.equal(types, np.array(Percent, object)),
        )

    @property
    def shown(self) -> Floats:
        """Return the numbers as the workbook shows them, so that 50% is 50."""
        shown = self.numbers.copy()
        # A workbook keeps 15 digits. Without rounding to them, 7% would be 7.000000000000001.
        shown[self.is_percent] = np.char.mod("%.15g", 100 * shown[self.is_percent]).astype(float)
        return shown


def cell_error(place: str, message: str) -> CellError:
    """Make the error for cells that cannot be read. `place` names their column or their row."""
    return CellError(message, f"{place} cannot be read. Only the terminal quotes the cells.")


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


def name_words(name: str, with_digits: bool = False) -> str:
    """Return the words in lower case with spaces between them: RestingBP2 gives "resting bp"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    word = r"[^\W_]+" if with_digits else r"[^\W\d_]+"
    return " ".join(re.findall(word, spaced.lower()))
