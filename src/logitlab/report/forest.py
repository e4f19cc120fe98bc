"""The forest plot shows odds ratios and their intervals on a logarithmic axis."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.arrays import Floats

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


@dataclass(frozen=True)
class ForestRow:
    """A row has the places of an estimate and of its interval's ends, in percent of the axis."""

    name: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Forest:
    rows: list[ForestRow]
    ticks: dict[str, float]  # each tick's label and place
    note: str  # says what the plot leaves out


def forest(names: list[str], effects: pd.DataFrame) -> Forest:
    """Lay out the adjusted odds ratios. A term that has none is left out."""
    with np.errstate(divide="ignore"):  # an interval may begin at 0
        log_ratios = np.log(effects[["odds_ratio", "low", "high"]].to_numpy(float))
    reach = _axis_reach(log_ratios)
    rows = [
        ForestRow(name, *places)
        for name, places in zip(names, _place(log_ratios, reach).tolist(), strict=True)
        if not np.isnan(places[0])
    ]
    notes = []
    if len(rows) < len(names):
        notes.append("Terms that have no odds ratio are not drawn.")
    if (np.abs(log_ratios) > reach).any():
        notes.append("A mark that touches the end of the axis goes beyond it.")
    return Forest(rows, _ticks(reach), " ".join(notes))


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
