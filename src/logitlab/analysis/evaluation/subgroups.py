"""Each group of `evaluation.by` is scored as all rows are, on the same predictions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.differences import independent_observations
from logitlab.analysis.evaluation.estimates import Estimate, share
from logitlab.analysis.evaluation.metrics import (
    CLASS_METRICS,
    NAMES,
    Metric,
    Scores,
    mean_scores,
    score,
)
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.arrays import Floats, Ints
from logitlab.data.grouping import Grouping
from logitlab.scoring.model import decide

# Wilson's interval of a share holds for any number of rows. The other intervals rest on a normal
# approximation, which needs this many independent rows in each of two classes.
FEWEST_FOR_INTERVALS = 5

Decided = tuple[Predictions, float | Floats]  # with one threshold, or one for each row


@dataclass(frozen=True)
class ClassEvidence:
    """This is what a comparison of groups needs to know of one class, beyond the scores."""

    events: float  # independent ones, so a subject counts once
    non_events: float
    recall_gap: Metric  # the recall, less the recall that the model's own probabilities imply


@dataclass(frozen=True)
class Subgroup:
    """A subgroup is the rows that have one level of a column."""

    column: str
    level: str
    rows: int  # that were scored; a row with a count is that many
    events: int | None  # None with several classes
    scores: Scores | None  # None if none of its rows was held out
    evidence: dict[int, ClassEvidence]  # by the position of each scored class


def score_subgroups(
    scored_rows: Predictions, repeats: Iterable[Decided], grouping: Grouping, classes: list[str]
) -> list[Subgroup]:
    """Score every group in each repeat of a validation, and average the repeats.

    `scored_rows` holds each row once, with its full weight, and serves for counting.
    """
    decided = list(repeats)
    subgroups = []
    for column, levels in grouping.levels.items():
        by_level = defaultdict(list)
        for predictions, thresholds in decided:
            for level, rows in _rows_by_level(predictions, levels).items():
                threshold = thresholds[rows] if isinstance(thresholds, np.ndarray) else thresholds
                by_level[level].append((predictions.take(rows), threshold))
        rows_by_level = _rows_by_level(scored_rows, levels)
        for level in levels.cat.categories:
            members = scored_rows.take(rows_by_level.get(level, np.empty(0, int)))
            subgroups.append(_subgroup(str(column), level, members, by_level[level], classes))
    return subgroups


def _rows_by_level(predictions: Predictions, levels: pd.Series) -> dict[str, Ints]:
    """Return the positions of each level's predictions."""
    level_of_row = levels.loc[predictions.rows.index].reset_index(drop=True)
    positions = level_of_row.groupby(level_of_row, observed=True).indices
    return {str(level): np.asarray(rows) for level, rows in positions.items()}


def _subgroup(
    column: str, level: str, members: Predictions, repeats: list[Decided], classes: list[str]
) -> Subgroup:
    rows = round(members.observations.sum())
    events = round(members.observations[members.y == 1].sum()) if members.is_binary else None
    if not repeats:
        return Subgroup(column, level, rows, events, None, {})
    by_repeat = [score(predictions, classes, threshold) for predictions, threshold in repeats]
    scores = mean_scores(by_repeat, classes, members.has_whole_counts)
    evidence = {k: _evidence(members, repeats, k) for k in members.scored_classes}
    if all(min(each.events, each.non_events) < FEWEST_FOR_INTERVALS for each in evidence.values()):
        table = scores.table.copy()
        table.loc[~table.index.str.startswith(CLASS_METRICS), ["low", "high"]] = np.nan
        scores = replace(scores, table=table)
    return Subgroup(column, level, rows, events, scores, evidence)


def _evidence(members: Predictions, repeats: list[Decided], k: int) -> ClassEvidence:
    gaps = [_recall_gap(predictions, threshold, k) for predictions, threshold in repeats]
    return ClassEvidence(
        events=independent_observations(members.where(members.y == k)),
        non_events=independent_observations(members.where(members.y != k)),
        recall_gap=Metric(*np.mean(gaps, axis=0)),
    )


def _recall_gap(predictions: Predictions, threshold: float | Floats, k: int) -> Metric:
    """Compare the recall with what it would be if the predicted probabilities were true.

    At one threshold, even a perfect model finds fewer of the events in a group of lower risk.
    The expected recall falls with it, so the gap does not.
    """
    is_flagged = decide(predictions.p, threshold) == k
    is_event = predictions.y == k
    p = predictions.p[k]
    observed = share(is_event & is_flagged, is_event, predictions.weight)
    expected = share(p * is_flagged, p, predictions.weight)
    gap = Estimate(observed.value - expected.value, observed.influence - expected.influence, "any")
    return Metric(gap.value, *gap.interval(predictions))


def subgroup_table(subgroups: list[Subgroup], in_sample: bool) -> pd.DataFrame:
    """Make `subgroups.csv`. In sample, its metrics have the prefix train_, as in metrics.json."""
    lines = []
    for group in subgroups:
        line: dict[str, object] = {
            "column": group.column,
            "level": group.level,
            "rows": group.rows,
            "events": group.events,
        }
        if group.scores:
            line |= group.scores.overall_values("train_") if in_sample else group.scores.flat()
        lines.append(line)
    if not lines:
        return pd.DataFrame(columns=["column", "level", "rows", "events", *NAMES])
    return pd.DataFrame(lines)
