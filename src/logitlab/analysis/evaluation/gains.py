"""A gains table shows how many of the events lie among the rows of the highest risk."""

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.ranking import Ranking
from logitlab.arrays import Floats

TENTHS = 10


def gains_table(ranking: Ranking, rows: float) -> pd.DataFrame:
    """Describe each tenth of the rows, from the highest risk down.

    Rows with equal scores have no order, so the tenths that they span share their events in
    proportion. A ranking may hold each row several times, so `rows` says how many there are.
    """
    weight = ranking.events + ranking.non_events
    weight_so_far = np.append(0, weight.cumsum())
    share_of_rows = np.arange(1, TENTHS + 1) / TENTHS
    ends = np.append(0, share_of_rows) * weight_so_far[-1]

    def mean_by_tenth(sum_by_score: Floats) -> Floats:
        running_sum = np.interp(ends, weight_so_far, np.append(0, sum_by_score.cumsum()))
        return np.diff(running_sum) / np.diff(ends)

    event_rate = mean_by_tenth(ranking.events.astype(float))
    lift = event_rate / (ranking.event_rate or np.nan)
    gain = lift.cumsum() / TENTHS
    return pd.DataFrame(
        {
            "tenth": np.arange(1, TENTHS + 1),
            "rows": rows / TENTHS,
            "events": event_rate * rows / TENTHS,
            "event_rate": event_rate,
            "mean_probability": mean_by_tenth(weight * ranking.scores),
            "share_of_rows": share_of_rows,
            "gain": gain,
            "lift": lift,
            "cumulative_lift": gain / share_of_rows,
        }
    )
