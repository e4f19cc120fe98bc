"""Refuse a file in which a column is not written as it was in training.

An unreadable cell counts as a gap, and is flagged. But if most of a column is unreadable, it is
not the column that the model learnt from. The cells are counted over the whole file, so that the
verdict does not depend on where its pieces are cut.
"""

from collections import Counter

from logitlab.data.parse import Typed
from logitlab.data.schema import Column, Schema
from logitlab.data.unknown_mark import has_two_readings
from logitlab.errors import UserError, counted

# One or two unreadable cells may be slips, even in a batch that has no other rows.
STRAYS_ALWAYS_TOLERATED = 2
OPEN_MARK_ADVICE = (
    "This model is from logitlab 0.1, which stored no decimal mark, and its training values do not "
    "show whether a cell such as 1,048 or 1.048 is near one or over a thousand. Put "
    "data.decimal=point or data.decimal=comma after the file's name, or train again."
)


def columns_with_open_mark(schema: Schema, typed: Typed) -> set[str]:
    """Name the columns with cells that are unreadable only for want of a decimal mark."""
    if not typed.strays:
        return set()
    lack_a_mark = {column.name for column in schema.inputs if column.training_quantiles}
    return {
        name
        for name, strays in typed.strays.items()
        if name in lack_a_mark and has_two_readings(strays).any()
    }


class UnreadableCells:
    """The count of each column's unreadable cells, in the pieces that have been seen so far."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.readable = Counter[str]()
        self.unreadable = Counter[str]()
        self.first_example: dict[str, tuple[str, int, str]] = {}  # the file, the row and the cell
        self.with_open_mark: set[str] = set()

    def add(self, typed: Typed, source: str) -> None:
        """Count one piece of the file that is named `source`."""
        rows = len(typed.features)
        self.readable.update({name: rows - gaps for name, gaps in typed.gap_counts().items()})
        self.with_open_mark |= columns_with_open_mark(self.schema, typed)
        for name, strays in typed.strays.items():
            self.unreadable[name] += len(strays)
            self.first_example.setdefault(name, (source, strays.index[0], strays.iloc[0]))

    def require_few(self) -> None:
        """Raise a UserError for the first column that is mostly unreadable."""
        for column in self.schema.inputs:
            unreadable = self.unreadable[column.name]
            if unreadable > max(STRAYS_ALWAYS_TOLERATED, self.readable[column.name]):
                source, row, cell = self.first_example[column.name]
                advice = _date_advice(column) if column.kind == "date" else _number_advice(column)
                if column.name in self.with_open_mark:
                    advice = OPEN_MARK_ADVICE
                raise UserError(
                    f'{source}: column "{column.name}" cannot be read as it was in training, in '
                    f'{counted(unreadable, "row")}. Row {row} has "{cell}".\n{advice}'
                )


def _date_advice(column: Column) -> str:
    if column.dayfirst is None:
        order = "that did not show whether the day or the month comes first"
    elif column.dayfirst:
        order = "with the day first, as in 31/01/2024"
    else:
        order = "with the month first, as in 01/31/2024"
    return (
        f"In training it held dates {order}. "
        "Dates that start with the year, as in 2024-01-31, are always read."
    )


def _number_advice(column: Column) -> str:
    example = "12,5" if column.decimal == "comma" else "12.5"
    if column.unit == "%":
        written = (
            f"percentages, as in {example}%. A bare 0.5 could be on either percent scale (0.5% or "
            "50%), so write the % sign, or give the cells a percent format in a workbook"
        )
    elif column.unit:
        written = f'numbers such as {example} with the unit "{column.unit}". No other is converted'
    else:
        written = f"numbers with no unit or % sign, as in {example}"
    if column.decimal is None:
        return f"In training it held {written}."
    other_mark = "point" if column.decimal == "comma" else "comma"
    return (
        f"In training it held {written}. The decimal mark was a {column.decimal}. If this file "
        f"has a decimal {other_mark}, put data.decimal={other_mark} after its name."
    )
