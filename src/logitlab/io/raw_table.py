"""What a reader gives: named columns of cells, before anything is known of their meaning."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

Decimal = Literal["point", "comma"]

MOST_COLUMNS = 20_000

# A piece of a file should take little memory, yet have enough rows to outweigh the work that is
# done once for each column. So a wide file gets more cells, up to a limit.
USUAL_CELLS_AT_A_TIME = 300_000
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
    sheet: str | None = None
    image_size: int = 28
    label: str = "class"  # the name for the column that holds an image's subfolder


@dataclass(frozen=True)
class RawTable:
    """Rows of a file. A column holds text, or numbers where the file stores them as numbers."""

    frame: pd.DataFrame  # indexed by row number in the file
    source: str  # the file's name, for messages
    decimal: Decimal | None = None  # only if the user or the kind of file declares it
    notes: list[str] = field(default_factory=list)  # what was skipped, and why
    are_images: bool = False
    separator: str = ","  # of a delimited file; semicolons often go with decimal commas
