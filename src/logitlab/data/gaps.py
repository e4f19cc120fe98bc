"""Note each column's gaps, and the text that stood where a number should have."""

import numpy as np
import pandas as pd

from logitlab.arrays import Ints, Mask
from logitlab.data.formats.names import match_names
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.labels import as_text
from logitlab.data.parse import Typed
from logitlab.data.read_log import ReadLog, Stray
from logitlab.errors import counted, listing

MOST_TOKENS = 20  # of one column, the commonest first
ROWS_A_TOKEN = 5  # enough to find it in the file


def note_gaps(cells: RawTable, typed: Typed, read_log: ReadLog) -> None:
    """Write a notice for each column with gaps, and record its stray text for the checks."""
    columns = typed.all_columns
    gaps = {name: count for name, count in typed.gap_counts().items() if count}
    names_in_file = match_names(gaps, cells.frame.columns.tolist())
    for name in gaps:
        is_gap = pd.isna(columns[name].array)
        token_rows = {}
        if name in names_in_file:  # A derived column has no cells.
            given = as_text(cells.frame[names_in_file[name]])
            is_token = is_gap & np.asarray(given.array != "")
            if name in typed.strays:  # Notices are stored, and stray text may be personal.
                is_token &= ~given.index.isin(typed.strays[name].index)
            token_rows = _first_rows(given[is_token]) if is_token.any() else {}
        if name in typed.strays:
            strays = typed.strays[name]
            share = len(strays) / (len(is_gap) - gaps[name] + len(strays))
            read_log.strays[name] = Stray(share=share, count=len(strays), rows=_first_rows(strays))
        message = f'Column "{name}" has no value in {counted(gaps[name], "row")}'
        if token_rows:
            examples = (f'"{token}" (first in row {rows[0]})' for token, rows in token_rows.items())
            message += f", counting {listing(examples, 3)}"
        read_log.note(
            "data_quality", [name], f"{message}.", missing=gaps[name], token_rows=token_rows
        )


def note_emptied(features: pd.DataFrame, keep: Mask, unit: Ints, read_log: ReadLog) -> None:
    """Record the levels, and the values of yes-or-no columns, that only dropped rows had."""
    for name, column in features.items():
        is_category = column.dtype == "category"
        if is_category or (column[keep].min() == column[keep].max() and column.nunique() == 2):
            is_lost = (column.notna() & ~column.isin(column[keep].unique())).to_numpy()
            subjects = pd.Series(unit[is_lost]).groupby(as_text(column[is_lost]).to_numpy())
            if is_lost.any():
                read_log.emptied[str(name)] = subjects.nunique().to_dict()


def _first_rows(tokens: pd.Series) -> dict[str, list[int]]:
    """Return the first rows of each of the commonest tokens, leaving out blank cells."""
    codes, spellings = tokens.array.factorize(use_na_sentinel=False)
    rows = tokens.index.to_numpy()
    first_rows: dict[str, list[int]] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable")[:MOST_TOKENS]:
        if token := str(spellings[code]).strip():
            first_rows.setdefault(token, rows[codes == code][:ROWS_A_TOKEN].tolist())
    return first_rows
