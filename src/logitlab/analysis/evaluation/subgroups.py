"""Each group of `evaluation.by` is scored as all rows are, and compared with the other groups.

A disparity is a group that the model serves clearly worse than the other groups of its column.
Every group is tested on each measure, and all those tests share one chance of a false alarm
(Bonferroni). None of the measures changes merely because events are rarer in a group.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd
from scipy.special import ndtr

from logitlab.analysis.evaluation.estimates import Z_95, Estimate, share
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
from logitlab.model.strategies import decide

# Wilson's interval of a share holds for any number of rows. The other intervals rest on a normal
# approximation, which needs this many independent rows in each of two classes.
FEWEST_FOR_INTERVALS = 5

Decided = tuple[Predictions, float | Floats]  # with one threshold, or one for each row

FALSE_ALARM_CHANCE = 0.05
# With fewer events or non-events, the normal approximation of a test fails far out in its tail.
FEWEST_FOR_A_TEST = 10
FEWEST_TO_BE_BEST_TREATED = 30  # rows; a smaller group would often have the highest share by luck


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
        events=members.where(members.y == k).independent_observations,
        non_events=members.where(members.y != k).independent_observations,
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


@dataclass(frozen=True)
class ShareRatio:
    """This sets a group's share of one decision against that of the group that gets it most."""

    column: str
    level: str
    decision: str  # "flagged" or "not_flagged"
    share: Metric
    best_level: str
    best_share: Metric

    @property
    def value(self) -> float:
        return self.share.value / self.best_share.value if self.best_share.value else np.nan


def share_ratios(subgroups: list[Subgroup]) -> Iterator[ShareRatio]:
    """Compare both decisions, since only the user knows whether a flag is welcome."""
    scored = [group for group in subgroups if group.scores and group.events is not None]
    for column, of_column in groupby(scored, key=lambda group: group.column):
        groups = list(of_column)
        large = [group for group in groups if group.rows >= FEWEST_TO_BE_BEST_TREATED] or groups
        flagged = {group.level: _printed_share(group) for group in groups}
        not_flagged = {
            level: Metric(1 - value, 1 - high, 1 - low)
            for level, (value, low, high) in flagged.items()
        }
        for decision, shares in {"flagged": flagged, "not_flagged": not_flagged}.items():
            _, best = max((shares[group.level].value, group.level) for group in large)
            for level, of_level in shares.items():
                yield ShareRatio(column, level, decision, of_level, best, shares[best])


def _printed_share(group: Subgroup) -> Metric:
    assert group.scores
    return group.scores.metric("flagged")


def subgroup_table(subgroups: list[Subgroup], in_sample: bool) -> pd.DataFrame:
    """Make `subgroups.csv`. In sample, its metrics have the prefix train_, as in metrics.json."""
    ratios: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for ratio in share_ratios(subgroups):
        ratios[ratio.column, ratio.level][f"{ratio.decision}_ratio"] = ratio.value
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
        lines.append(line | ratios[group.column, group.level])
    if not lines:
        return pd.DataFrame(columns=["column", "level", "rows", "events", *NAMES])
    return pd.DataFrame(lines)


@dataclass(frozen=True)
class Measure:
    """A measure is one way in which a group can be served worse."""

    metric: str  # its key in metrics.json
    ideal: float | None  # None if only the other groups say what to expect
    is_two_sided: bool  # otherwise only a lower value is worse
    smallest_gap: float  # Large data can prove a smaller gap, but it would change no decision.
    sentence: str


MEASURES = (
    Measure("roc_auc", None, False, 0.05, "the model ranks rows worse: ROC AUC is"),
    Measure(
        "calibration_intercept",
        0.0,
        True,
        0.2,
        "probabilities are too {direction}: the calibration intercept is",
    ),
    Measure(
        "calibration_slope",
        1.0,
        False,
        0.2,
        "probabilities are too extreme: the calibration slope is",
    ),
    Measure(
        "recall",
        0.0,  # of the gap to the expected recall, which is what is tested
        False,
        0.05,
        "the model misses more events than its probabilities imply: sensitivity (recall) is",
    ),
)


@dataclass(frozen=True)
class Disparity:
    column: str
    level: str
    metric: str  # its key in metrics.json
    message: str


@dataclass(frozen=True)
class _Test:
    p_value: float
    matters: bool
    disparity: Disparity


def find_disparities(subgroups: list[Subgroup], classes: list[str]) -> list[Disparity]:
    """Return the disparities, the surest first, with at most one for each group and measure."""
    scored_classes = [1] if len(classes) == 2 else range(len(classes))
    tests: list[_Test] = []
    for _, of_column in groupby(subgroups, key=lambda group: group.column):
        groups = list(of_column)
        for k in scored_classes:
            label = None if len(classes) == 2 else classes[k]
            for measure in MEASURES:
                tests += _tests(groups, measure, k, label)
    surest: dict[tuple[str, str, str], Disparity] = {}
    for test in sorted(tests, key=lambda test: test.p_value):
        disparity = test.disparity
        if test.matters and test.p_value < FALSE_ALARM_CHANCE / len(tests):
            surest.setdefault((disparity.column, disparity.level, disparity.metric), disparity)
    return list(surest.values())


def _tests(groups: list[Subgroup], measure: Measure, k: int, label: str | None) -> Iterator[_Test]:
    """Test each group against the mean of the other groups' own values.

    Pooling the others' rows instead would credit them with the differences between their groups.
    """
    groups = [group for group in groups if _is_testable(group, measure, k, label)]
    if len(groups) < 2:
        return
    printed = np.array([_printed(group, measure, label).value for group in groups])
    values, lows, highs = np.transpose([_tested(group, measure, k, label) for group in groups])
    sizes = np.array([_size(group, measure, k) for group in groups])
    # An interval may be cut off at one end, so its longer side gives the standard error.
    variances = (np.maximum(values - lows, highs - values) / Z_95) ** 2
    # A small group that did well by luck has too small a variance. It gets at least the usual one.
    variances = np.maximum(variances, np.average(variances * sizes, weights=sizes) / sizes)

    for position, group in enumerate(groups):
        shares = np.where(np.arange(len(groups)) == position, 0.0, sizes)
        shares /= shares.sum()
        # The value must differ in the same direction from the others' and from the ideal.
        gaps = [values[position] - shares @ values]
        gap_variances = [variances[position] + shares**2 @ variances]
        if measure.ideal is not None:
            gaps.append(values[position] - measure.ideal)
            gap_variances.append(variances[position])
        direction = np.sign(gaps[0]) if measure.is_two_sided else -1.0
        harms = direction * np.array(gaps)
        with np.errstate(divide="ignore", invalid="ignore"):
            z = np.nan_to_num(harms / np.sqrt(gap_variances)).min()
        p_value = ndtr(-z) * (2 if measure.is_two_sided else 1)

        of_others = shares @ printed
        printed_harm = direction * (printed[position] - of_others)
        matters = min(harms.min(), printed_harm) >= measure.smallest_gap
        sentence = measure.sentence.format(direction="low" if direction > 0 else "high")
        of_class = f" for the class “{label}”" if label is not None else ""
        message = (
            f"Where {group.column} is “{group.level}”, {sentence} {printed[position]:.2f}"
            f"{of_class}, against {of_others:.2f} in the other groups."
        )
        yield _Test(p_value, matters, Disparity(group.column, group.level, measure.metric, message))


def _is_testable(group: Subgroup, measure: Measure, k: int, label: str | None) -> bool:
    if not group.scores:
        return False
    evidence = group.evidence[k]
    has_enough = min(evidence.events, evidence.non_events) >= FEWEST_FOR_A_TEST
    return has_enough and bool(np.isfinite(_tested(group, measure, k, label)).all())


def _printed(group: Subgroup, measure: Measure, label: str | None) -> Metric:
    assert group.scores
    if label is None:
        return group.scores.metric(measure.metric)
    return group.scores.metric_of_class(measure.metric, label)


def _tested(group: Subgroup, measure: Measure, k: int, label: str | None) -> Metric:
    if measure.metric == "recall":
        return group.evidence[k].recall_gap
    return _printed(group, measure, label)


def _size(group: Subgroup, measure: Measure, k: int) -> float:
    """Return the number of rows to which the measure's precision is about proportional."""
    evidence = group.evidence[k]
    if measure.metric == "recall":
        return evidence.events
    return 1 / (1 / evidence.events + 1 / evidence.non_events)
