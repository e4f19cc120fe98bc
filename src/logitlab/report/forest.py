"""The forest plot shows odds ratios and their intervals on a logarithmic axis."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.scoring.model import Model
from logitlab.scoring.profiles import Spread

MOST_ROWS = 120  # more would bury the rest of the report, so the weakest are left out
# The axis runs from 1/r to r. The least r leaves room for the ticks at 0.5 and 2, and the
# greatest keeps one huge interval from squeezing all the others.
NARROWEST_AXIS = 2.2
WIDEST_AXIS = 100
AXIS_PADDING = 1.05  # this keeps the longest interval clear of the edge
TICKS = (0.02, 0.1, 0.5, 1, 2, 10, 50)
LAST_TICK_SHARE = 0.95  # a label that is nearer to the edge would stick out
# On an axis that reaches this ratio, the labels of these ticks would touch the label of 1.
CROWDED_AXIS = 20
CROWDED_TICKS = (0.5, 2)
LARGEST_EXPONENT = 700  # exp() overflows a little above this


@dataclass(frozen=True)
class ForestRow:
    """One term. `ratio` and `place` each hold the estimate and the two ends of its interval."""

    group: str  # the class
    term: str
    step: str  # the change that the ratio is for, such as "per 10" or "against east"
    p: float
    ratio: list[float]
    place: list[float]  # in percent of the axis


@dataclass(frozen=True)
class Forest:
    """The rows, each tick's label and place, and the number of rows that had no room."""

    rows: list[ForestRow]
    ticks: dict[str, float]
    left_out: int


def forest(model: Model, table: pd.DataFrame) -> Forest:
    """Lay out the odds ratios of numbers and levels. `table` comes from `with_terms`."""
    table = _with_one_odds_ratio(table)
    terms = table.drop_duplicates("term")[["term", "column", "kind"]].to_numpy()
    steps = {term: _step(model, column, kind) for term, column, kind in terms}
    sizes = np.array([steps[term][0] for term in table["term"]])
    log_ratios = table[["estimate", "ci_low", "ci_high"]].astype(float).mul(sizes, axis=0)
    is_shown = log_ratios["estimate"].abs().rank(ascending=False, method="first") <= MOST_ROWS
    shown_logs = log_ratios[is_shown].to_numpy()
    reach = _axis_reach(shown_logs)
    rows = [
        ForestRow(
            group=row["class"],
            term=row["term"],
            step=steps[row["term"]][1],
            p=row["p"],
            ratio=np.exp(logs.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)).tolist(),
            place=_place(logs, reach).tolist(),
        )
        for row, logs in zip(table[is_shown].to_dict("records"), shown_logs, strict=True)
    ]
    return Forest(rows, _ticks(reach), left_out=len(table) - len(rows))


def _with_one_odds_ratio(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the levels and the numbers. A number with a spline has no single odds ratio."""
    spline_columns = table["column"][table["kind"] == "spline"]
    is_plain = table["kind"].isin(["number", "indicator"])
    return table[is_plain & ~table["column"].isin(spline_columns)]


def _step(model: Model, column: str, kind: str) -> tuple[float, str]:
    """Return the change in a column that its odds ratio is for, as a number and in words."""
    spread = model.profiles[column].spread
    if spread is not None and kind == "indicator":
        return 1.0, "against a filled-in value"
    if spread is not None:
        size = _round_step(spread)
        return size, f"per {size:,g}"
    levels = model.recipe.levels(column)
    assert levels, "a profile with no spread is a category's"
    return 1.0, f"against {levels[0]}"


def _round_step(spread: Spread) -> float:
    """Return a round number near the column's usual spread, so that odds ratios compare."""
    width = spread.deciles[-1] - spread.deciles[0]
    if len(spread.deciles) > 2:  # with two values, such as 0 and 1, the step is their distance
        width /= 2
    if width == 0:
        width = spread.high - spread.low
    return float(f"{width:.1g}")


def _axis_reach(log_ratios: Floats) -> float:
    """Return the logarithm of the ratio at the right end of the axis."""
    largest = np.nanmax(np.abs(log_ratios), initial=0.0)
    return np.clip(largest * AXIS_PADDING, np.log(NARROWEST_AXIS), np.log(WIDEST_AXIS))


def _place(log_ratios: Floats, reach: float) -> Floats:
    """Return places in percent of the axis. A ratio of 1 is in the middle."""
    return 50 + 50 * np.clip(log_ratios / reach, -1, 1)


def _ticks(reach: float) -> dict[str, float]:
    ticks = [tick for tick in TICKS if abs(np.log(tick)) < LAST_TICK_SHARE * reach]
    if reach >= np.log(CROWDED_AXIS):
        ticks = [tick for tick in ticks if tick not in CROWDED_TICKS]
    return {f"{tick:g}": float(_place(np.log(tick), reach)) for tick in ticks}
