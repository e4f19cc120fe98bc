"""What a reader gives: named columns of cells, before anything is known of their meaning."""

from dataclasses import dataclass, field

import pandas as pd

from logitlab.table.numbers import Decimal

MOST_COLUMNS = 20_000


def rows_at_a_time(width: int) -> int:
    """Few enough to take little memory, and enough to outweigh the work for each column."""
    return max(300_000 // width, min(2500, 2_000_000 // width), 50)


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
    frame: pd.DataFrame  # text, or numbers where the file has types; indexed by row number
    source: str
    decimal: Decimal | None = "point"
    notes: list[str] = field(default_factory=list)  # what was skipped, and why
    are_images: bool = False
