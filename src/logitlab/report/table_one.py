"""The report lays Table 1 out with a column for all rows, and one for each group."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitlab.data.labels import MISSING, OTHER
from logitlab.report.formats import amount, is_known, number
from logitlab.report.tables import MOST_CLASSES, TextTable, first_lines

Line = dict[str, Any]
SPREAD_DIGITS = 3  # a column's numbers get the decimals that show its SD to this many digits


def table_one_text(table_one: pd.DataFrame) -> TextTable | None:
    """Return the table, or None if there are only words and pixels to describe."""
    if table_one.empty or (table_one["kind"] == "total").all():
        return None
    totals = table_one[table_one["kind"] == "total"].to_dict("records")
    shown_totals = totals[: 1 + MOST_CLASSES]
    # Each number or level has one line for each group, and the line for all rows comes first.
    overall = table_one.iloc[len(totals) :: len(totals)]
    shown = first_lines(overall)
    rows: list[list[str]] = []
    for _, column_lines in shown.groupby("column", sort=False):
        smd = _difference(column_lines["smd"].iloc[0])
        for start in column_lines.index:
            lines = table_one.iloc[start : start + len(shown_totals)].to_dict("records")
            for row in _rows(lines):
                rows.append([*row, smd])
                smd = ""  # It belongs to the whole column, and so stands in its first row.
        if lines[0]["missing"]:
            gaps = [amount(line["missing"]) for line in lines]
            rows.append([f"{lines[0]['column']}, missing", *gaps, ""])

    split_by = totals[0]["column"]
    titles = ["All", *(f"{split_by}={total['class']}" for total in shown_totals[1:])]
    header = ["Predictor"]
    for title, total in zip(titles, shown_totals, strict=True):
        header.append(f"{title} (n = {amount(total['count'])})")
    header.append("SMD")
    notes = [
        "Means, quartiles and percentages are of the values that are not missing. "
        + _meaning_of_smd([total["class"] for total in totals[1:]])
    ]
    if len(shown) < len(overall) or len(shown_totals) < len(totals):
        notes.append(
            f"The table shows {len(shown)} of {len(overall):,} numbers and levels, for "
            f"{len(shown_totals) - 1} of {len(totals) - 1} groups. All are in table_one.csv."
        )
    return TextTable(f"The predictors by {split_by}", header, rows, notes)


def _meaning_of_smd(labels: list[str]) -> str:
    left_out = [label for label in labels if label in (OTHER, MISSING)]
    text = "SMD is the standardised mean difference between the groups"
    if len(labels) - len(left_out) > 2:
        text += ", averaged over all pairs"
    if left_out:
        text += f", without {' and '.join(left_out)}"
    return f"{text}. Below 0.1, it is usually taken as balance."


def _difference(smd: float) -> str:
    return "\N{INFINITY}" if math.isinf(smd) else number(smd, ".3f")


def _rows(lines: list[Line]) -> Iterator[list[str]]:
    """Give the rows for one number or level, from its line in each group."""
    overall = lines[0]
    name = overall["column"]
    if overall["level"]:
        yield [f"{name}={overall['level']}, n (%)", *map(_count_and_share, lines)]
        return
    write: Callable[[float], str] = _date
    if overall["kind"] != "date":
        write = partial(number, form=f",.{_decimals(overall['sd'])}f")
        means = [f"{write(line['mean'])} ({write(line['sd'])})" for line in lines]
        yield [f"{name}, mean (SD)", *means]
    medians = [
        f"{write(line['median'])} ({write(line['q1'])} to {write(line['q3'])})" for line in lines
    ]
    yield [f"{name}, median (quartiles)", *medians]


def _count_and_share(line: Line) -> str:
    return f"{amount(line['count'])} ({number(line['share'], '.1%')})"


def _decimals(sd: float) -> int:
    if not is_known(sd) or not 0 < sd < math.inf:
        return SPREAD_DIGITS - 1
    return max(0, SPREAD_DIGITS - 1 - math.floor(math.log10(sd)))


def _date(days: float) -> str:
    if not is_known(days):
        return number(days)
    return str(np.datetime64(math.floor(days), "D"))
