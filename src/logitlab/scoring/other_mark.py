"""Refuse a file that has the other decimal mark, if that leaves a cell in doubt.

A model that was trained on 39.1 reads 39,1 too, since that has only one meaning. But in such a file
3.750 most likely means 3750, and the model would read it as 3.75.
"""

import pandas as pd

from logitlab.errors import UserError
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable
from logitlab.scoring.unreadable import STRAYS_ALWAYS_TOLERATED
from logitlab.table.labels import as_text
from logitlab.table.schema import Schema
from logitlab.table.unknown_mark import has_two_readings

ROWS_THAT_SHOW_THE_MARK = 100
# Three digits after a mark may be thousands, so they show nothing unless a zero comes before.
SHOWS_MARK = r"[0-9]{0}(?:[0-9]{{1,2}}|[0-9]{{4,}})(?:[^0-9.,]|$)|(?:^|[^0-9])0{0}[0-9]"
SHOWS = {"point": SHOWS_MARK.format(r"\."), "comma": SHOWS_MARK.format(",")}
OTHER_MARK = {"point": "comma", "comma": "point"}


class OtherDecimalMark:
    """The file's first rows show its mark. Every piece is then searched for a cell in doubt."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.rewritten: dict[str, list[str]] | None = None  # columns, by their mark in training

    def require_no_doubt(self, cells: RawTable) -> None:
        """Look at the next piece of the file."""
        if cells.decimal:
            return
        if self.rewritten is None:
            self.rewritten = self._rewritten_columns(cells.frame.iloc[:ROWS_THAT_SHOW_THE_MARK])
        for mark, names in self.rewritten.items():
            for name in match_names(names, cells.frame.columns.tolist()).values():
                text = as_text(cells.frame[name])
                in_doubt = text[has_two_readings(text)]
                if len(in_doubt):
                    other = OTHER_MARK[mark]
                    raise UserError(
                        f"{cells.source} has a decimal {other}, and the training file had a "
                        f'decimal {mark}. So "{in_doubt.iloc[0]}" in row {in_doubt.index[0]} of '
                        f'column "{name}" could be read in two ways.\nPut data.decimal={other} '
                        "after the file's name."
                    )

    def _rewritten_columns(self, first_rows: pd.DataFrame) -> dict[str, list[str]]:
        if len(first_rows) <= STRAYS_ALWAYS_TOLERATED:
            return {}
        names_by_mark: dict[str, list[str]] = {}
        for column in self.schema.inputs:
            # A model that stored no mark judges each cell by the training values instead.
            if column.kind == "number" and not column.training_quantiles:
                names_by_mark.setdefault(column.decimal or "point", []).append(column.name)
        rewritten = {}
        for mark, names in names_by_mark.items():
            names_in_file = match_names(names, first_rows.columns.tolist()).values()
            written = first_rows[list(names_in_file)].select_dtypes(exclude="number")
            text = pd.Series(written.to_numpy(object).ravel(), dtype="str")
            with_other = text.str.contains(SHOWS[OTHER_MARK[mark]]).sum()
            if with_other > max(STRAYS_ALWAYS_TOLERATED, text.str.contains(SHOWS[mark]).sum()):
                rewritten[mark] = written.columns.tolist()
        return rewritten
