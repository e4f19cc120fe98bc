"""Note each column's gaps, and the text that stood where a number should have."""

import pandas as pd

from logitlab.errors import counted, listing
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable
from logitlab.table.labels import as_text
from logitlab.table.parse import Typed
from logitlab.table.read_log import ReadLog, Stray

MOST_TOKENS = 20  # of one column, the commonest first
ROWS_A_TOKEN = 5  # enough to find it in the file


def note_gaps(cells: RawTable, typed: Typed, read_log: ReadLog) -> None:
    """Write a notice for each column with gaps, and record its stray text for the checks."""
    gaps = typed.features.isna().sum()
    names_in_file = match_names(gaps.index[gaps > 0], cells.frame)
    for name, name_in_file in names_in_file.items():
        is_gap = typed.features[name].isna()
        tokens = as_text(cells.frame[name_in_file][is_gap]).str.strip()
        token_rows = _first_rows(tokens[tokens != ""])
        if name in typed.strays:
            strays = typed.strays[name]
            share = len(strays) / (len(is_gap) - gaps[name] + len(strays))
            read_log.strays[name] = Stray(share=share, rows=_first_rows(strays))
        message = f'Column "{name}" has no value in {counted(gaps[name], "row")}'
        if token_rows:
            examples = (f'"{token}" (first in row {rows[0]})' for token, rows in token_rows.items())
            message += f", counting {listing(examples, 3)}"
        read_log.note(
            "data_quality", [name], f"{message}.", missing=int(gaps[name]), token_rows=token_rows
        )


def _first_rows(tokens: pd.Series) -> dict[str, list[int]]:
    commonest = tokens.value_counts().index[:MOST_TOKENS]
    return {token: tokens.index[tokens == token][:ROWS_A_TOKEN].tolist() for token in commonest}
