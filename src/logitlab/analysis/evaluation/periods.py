"""An out-of-time validation is described by its cuts, and is scored period by period."""

from collections.abc import Iterator

import numpy as np

from logitlab.analysis.evaluation.metrics import score
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.run_facts import Period
from logitlab.analysis.evaluation.thresholds import EVEN_ODDS
from logitlab.analysis.fitting.splits import Split
from logitlab.arrays import Ints
from logitlab.data.table import Table
from logitlab.files import round_for_hashing

MOST_PERIODS = 12
MONTHS_A_PERIOD = (1, 3, 6, 12)  # The shortest that gives few enough periods is taken.
PERIODS_OF_EQUAL_SIZE = 4  # where the calendar gives none
SCORES = ("roc_auc", "log_loss", "observed_expected")


def rows_left_out(table: Table, split: Split) -> int:
    """Count the rows up to a split's end that it does not use, to keep their subjects apart."""
    time = table.rows["time"].to_numpy()
    is_unused = (split.train == 0) & (split.test == 0) & (time <= time[split.test > 0].max())
    return int(table.rows.index[is_unused].nunique())


def scores_by_period(predictions: Predictions, table: Table) -> Iterator[Period]:
    """Score each fold's period. The test rows of a single cut are divided into periods."""
    time = predictions.rows["time"].to_numpy()
    periods = predictions.rows["fold"].to_numpy()
    if periods.max() == 0:
        periods = _periods(time, table.read_log.time_is_date)
    for period in np.unique(periods):
        is_in = periods == period
        own = predictions.where(is_in)
        values = score(own, table.schema.classes, EVEN_ODDS).table["value"][list(SCORES)]
        yield Period(
            first=table.read_log.time_text(time[is_in].min()),
            last=table.read_log.time_text(time[is_in].max()),
            rows=own.rows.index.nunique(),
            event_rate=np.average(own.y, weights=own.weight).round(8) if own.is_binary else None,
            scores=round_for_hashing(values[np.isfinite(values)].to_dict()),
        )


def _periods(time: np.ndarray, is_date: bool) -> Ints:
    if is_date:
        months = np.floor(time).astype("M8[D]").astype("M8[M]").astype(int)
        for length in MONTHS_A_PERIOD:
            if 1 < len(np.unique(months // length)) <= MOST_PERIODS:
                return months // length
    distinct, positions = np.unique(time, return_inverse=True)
    if len(distinct) <= MOST_PERIODS:
        return positions
    shares = np.arange(1, PERIODS_OF_EQUAL_SIZE) / PERIODS_OF_EQUAL_SIZE
    return np.searchsorted(np.quantile(time, shares), time)
