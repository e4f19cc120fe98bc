"""A file becomes a grid of text cells. Nothing here knows what a cell means."""

from pathlib import Path

import pandas as pd

from logitlab.errors import UserError


def read_cells(path: Path) -> pd.DataFrame:
    """The cells as text, indexed by row number, counted from 1 below the header."""
    try:
        cells = pd.read_csv(path, dtype=str, na_filter=False, sep=None, engine="python")
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as a table: {error}") from None
    return cells.set_axis(range(1, len(cells) + 1))
