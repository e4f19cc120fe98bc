"""What a reader gives: named columns of cells, before anything is known of their meaning."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
import pyarrow as pa

Decimal = Literal["point", "comma"]
# A category's labels in their declared order, each with its code if the file ranks them by one.
DeclaredLevels = dict[str, float | None]

MOST_COLUMNS = 20_000

# A piece of a file should take little memory, yet have enough rows to outweigh the work that is
# done once for each column. So a wide file gets more cells, up to a limit.
USUAL_CELLS_AT_A_TIME = 1_000_000
MOST_CELLS_AT_A_TIME = 2_000_000
ENOUGH_ROWS = 2500


def rows_at_a_time(width: int) -> int:
    """Return how many rows of this width make one piece of a file."""
    for_wide_file = min(ENOUGH_ROWS, MOST_CELLS_AT_A_TIME // width)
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
