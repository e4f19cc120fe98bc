"""A caution is something about the scores that a reader would be misled not to know.

The report's first screen and the printed summary show all of them. A new kind is a function here,
and a line in `cautions`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.estimates import Z_95
from logitlab.analysis.evaluation.metrics import NAMES, Metric
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.evaluation.subgroups import share_ratios
from logitlab.analysis.evaluation.thresholds import EVEN_ODDS
from logitlab.errors import listing, quoted
from logitlab.report import formats
from logitlab.report.classes import recall_by_class

AUC_OF_GUESSING = 0.5
POOR_RECALL = 0.5  # below this, the model misses a class more often than it finds it
# A wider interval of ROC AUC spans most of two grades. The others are as wide as those of about
# 40 events and of 90 rows.
WIDEST_INTERVALS = {"roc_auc": 0.15, "recall": 0.3, "accuracy": 0.2}
FOUR_FIFTHS = 0.8  # the usual sign of adverse impact, from US guidelines on hiring (1978)
MOST_NAMED = 5  # of classes or subgroups, so that one caution does not fill the screen

# With many rows even a harmless miscalibration is significant, so it must be both clear and large.
NOTABLE_MISCALIBRATION = 0.1  # of the slope, of the intercept, or of a group's observed rate
MOST_CLASSES_NAMED = 3  # more would make one sentence too long


@dataclass(frozen=True)
class Caution:
    topic: str
    message: str
    remedy: str
    is_about_subgroups: bool = False


def cautions(assessment: Assessment) -> list[Caution]:
    """Return every caution that applies, the gravest first."""
    return [
        *_one_class(assessment),
        *_no_better_than_baseline(assessment),
        *_in_sample_only(assessment),
        *_missed_events(assessment),
        *_false_alarms(assessment),
        *_missed_classes(assessment),
        *_subgroups_served_worse(assessment),
        *_unequal_shares(assessment),
        *_poor_calibration(assessment),
        *_wide_intervals(assessment),
        *_no_better_than_commonest(assessment),
    ]


def facts_with_cautions(assessment: Assessment) -> RunFacts:
    """Add the cautions to the facts, so that a summary can be printed from a results folder."""
    messages = {each.topic: f"{each.message} {each.remedy}" for each in cautions(assessment)}
    return assessment.facts.model_copy(update={"cautions": messages})


def commonest_class(assessment: Assessment) -> tuple[str, float]:
    """Return the commonest class of the scored rows, and the accuracy of always predicting it."""
    class_sizes = assessment.scores.confusion.sum(axis=1)
    label = assessment.model.data.classes[class_sizes.argmax()]
    return label, class_sizes.max() / class_sizes.sum()


def _has_one_class(assessment: Assessment) -> bool:
    return math.isnan(assessment.scores.metric("roc_auc").value)


def _one_class(assessment: Assessment) -> Iterator[Caution]:
    if _has_one_class(assessment):
        yield Caution(
            "One class",
            "Rows of one class cannot show whether the model tells the classes apart.",
            "Give a file with rows of each class.",
        )


def _no_better_than_baseline(assessment: Assessment) -> Iterator[Caution]:
    auc = assessment.scores.metric("roc_auc")
    if auc.low <= AUC_OF_GUESSING:
        yield Caution(
            "Discrimination",
            f"Its ROC AUC is {formats.estimate(*auc)}, and chance alone gives 0.5.",
            "Gather more rows, or columns that say more about the outcome.",
        )
    log_loss = assessment.scores.metric("log_loss").value
    baseline_log_loss = assessment.baseline.metric("log_loss").value
    if log_loss >= baseline_log_loss:
        yield Caution(
            "Baseline",
            f"Its log-loss is {log_loss:.4f}, which is no better than the "
            f"{baseline_log_loss:.4f} of a model with no predictors.",
            "Do not rely on its probabilities until it is recalibrated or trained anew.",
        )


def _in_sample_only(assessment: Assessment) -> Iterator[Caution]:
    if assessment.out_of_sample is None:
        yield Caution(
            "No validation",
            "The scores are in sample: they come from the rows that the model was fitted to, and "
            "so are too good.",
            "Set validation=cv to see what new rows would give.",
        )


def _missed_events(assessment: Assessment) -> Iterator[Caution]:
    if not assessment.predictions.is_binary:
        return
    missed, hits = assessment.scores.confusion[1]
    events = missed + hits
    if hits >= POOR_RECALL * events:
        return
    model = assessment.model
    finding = f"finds {'only ' if hits else ''}{_part_of_class(assessment, hits, 1)}"
    threshold = formats.threshold(model.threshold)
    yield Caution(
        "Missed events",
        f"At a threshold of {threshold} it {finding}, a sensitivity of "
        f"{formats.percent(hits / events)}.",
        "A lower threshold finds more, and raises more false alarms: "
        "set decision.threshold, decision.costs or decision.recall.",
    )


def _false_alarms(assessment: Assessment) -> Iterator[Caution]:
    if not assessment.predictions.is_binary:
        return
    cleared, false_alarms = assessment.scores.confusion[0]
    non_events = cleared + false_alarms
    if cleared >= POOR_RECALL * non_events:
        return
    finding = f"raises a false alarm on {_part_of_class(assessment, false_alarms, 0)}"
    threshold = formats.threshold(assessment.model.threshold)
    yield Caution(
        "False alarms",
        f"At a threshold of {threshold} it {finding}, a specificity of "
        f"{formats.percent(cleared / non_events)}.",
        "A higher threshold raises fewer: set decision.threshold or decision.costs.",
    )


def _part_of_class(assessment: Assessment, weight: float, k: int) -> str:
    """Count some rows of class `k`. Sampling weights are no counts, so they give a share."""
    class_weight = assessment.scores.confusion[k].sum()
    rows = _rows_of_class(assessment, k)
    if not assessment.predictions.are_counts:
        return f"{formats.percent(weight / class_weight)} of the {rows}"
    count = f"{weight:,.0f}" if weight else "none"
    return f"{count} of the {class_weight:,.0f} {rows}"


def _rows_of_class(assessment: Assessment, k: int) -> str:
    data = assessment.model.data
    return f"rows where {data.target} is “{data.classes[k]}”"


def _missed_classes(assessment: Assessment) -> Iterator[Caution]:
    if assessment.predictions.is_binary:
        return
    recalls = recall_by_class(assessment)
    poor = [
        f"“{label}” ({formats.percent(recall)})"
        for label, recall in recalls.items()
        if recall < POOR_RECALL
    ]
    if poor:
        yield Caution(
            "Missed classes",
            f"Sensitivity (recall) is under {POOR_RECALL:.0%} for {listing(poor, MOST_NAMED)}.",
            "Gather more rows of those classes, or merge those that the confusion matrix mixes up.",
        )


def _subgroups_served_worse(assessment: Assessment) -> Iterator[Caution]:
    """Give the surest disparity of each group that has any."""
    messages: dict[str, str] = {}
    for disparity in assessment.disparities:
        messages.setdefault(f"{disparity.column} is “{disparity.level}”", disparity.message)
    if not messages:
        return
    groups = list(messages)
    sentences = list(messages.values())[:MOST_NAMED]
    if len(groups) > MOST_NAMED:
        sentences.append(f"It also does worse where {listing(groups[MOST_NAMED:])}.")
    remedy = "Gather more rows of those groups, or add the column with its interactions."
    yield Caution("Subgroups", " ".join(sentences), remedy, is_about_subgroups=True)


def _unequal_shares(assessment: Assessment) -> Iterator[Caution]:
    """Give each column's lowest ratio for each decision, if chance does not explain the gap."""
    sentences: dict[tuple[str, str], str] = {}
    low_ratios = [each for each in share_ratios(assessment.subgroups) if each.value < FOUR_FIFTHS]
    for ratio in sorted(low_ratios, key=lambda ratio: ratio.value):
        if ratio.best_share.value - ratio.share.value > margin(ratio.best_share, ratio.share):
            sentences.setdefault(
                (ratio.column, ratio.decision),
                f"Where {ratio.column} is “{ratio.level}”, {formats.percent(ratio.share.value)} "
                f"are {ratio.decision.replace('_', ' ')}, against "
                f"{formats.percent(ratio.best_share.value)} for “{ratio.best_level}”: "
                f"a ratio of {ratio.value:.2f}.",
            )
    if sentences:
        yield Caution(
            "Under four fifths",
            " ".join(list(sentences.values())[:MOST_NAMED]),
            "If the model decides about people, check that their outcomes justify the gap, and "
            "that no column stands in for the group.",
        )


def margin(higher: Metric, lower: Metric) -> float:
    """Return how far the difference of two independent scores may be too large, at 95%.

    The sides of their intervals that face each other add in squares (Newcombe, 1998).
    """
    return math.hypot(higher.value - higher.low, lower.high - lower.value)


def _poor_calibration(assessment: Assessment) -> Iterator[Caution]:
    if faults := faults_of_line(assessment):
        remedy = "`logitlab recalibrate` corrects the probabilities, though not the ranking."
    else:
        faults = faults_of_curve(assessment)
        remedy = "A model with curves may fit better: train with preset=additive."
    if faults:
        message = f"Its probabilities are {' and '.join(faults)}."
        yield Caution("Calibration", f"{message} {_calibration_numbers(assessment)}", remedy)


def _wide_intervals(assessment: Assessment) -> Iterator[Caution]:
    intervals = []
    for name, widest in WIDEST_INTERVALS.items():
        metric = assessment.scores.metric(name)
        if metric.high - metric.low > widest:
            intervals.append(f"{NAMES[name]} may be from {metric.low:.2f} to {metric.high:.2f}.")
    if intervals:
        yield Caution(
            "Wide intervals",
            f"The 95% intervals are wide. {' '.join(intervals)}",
            "Only more labelled rows can narrow them.",
        )


def _no_better_than_commonest(assessment: Assessment) -> Iterator[Caution]:
    accuracy = assessment.scores.metric("accuracy")
    label, share = commonest_class(assessment)
    if accuracy.low > share or _has_one_class(assessment) or _gives_up_accuracy(assessment):
        return
    comparison = "no better" if accuracy.value < share + formats.ROUNDING else "not clearly better"
    message = (
        f"Its accuracy of {accuracy.value:.3f} is {comparison} than the {share:.3f} of always "
        f"predicting the commonest class, “{label}”."
    )
    remedy = "Judge it by ROC AUC and log-loss."
    if assessment.predictions.is_binary:
        remedy += " If one mistake is costlier, set decision.costs or decision.recall."
    yield Caution("Accuracy", message, remedy)


def _gives_up_accuracy(assessment: Assessment) -> bool:
    """Say whether the threshold was chosen for some other aim than accuracy."""
    decision = assessment.decision
    has_aim = decision and (decision.costs or decision.recall or decision.precision)
    return bool(has_aim) or assessment.model.threshold != EVEN_ODDS


def faults_of_line(assessment: Assessment) -> list[str]:
    """Return phrases that complete "The probabilities are ...", for the slope and intercepts."""
    slope = assessment.scores.metric("calibration_slope")
    intercept = assessment.scores.metric("calibration_intercept")
    faults = []
    if _is_off(slope, ideal=1):
        faults.append("too extreme" if slope.value < 1 else "too cautious")
    if not assessment.predictions.is_binary:
        faults += _faults_of_classes(assessment)
    elif _is_off(intercept, ideal=0):
        faults.append("too low on the whole" if intercept.value > 0 else "too high on the whole")
    return faults


def _calibration_numbers(assessment: Assessment) -> str:
    slope = formats.estimate(*assessment.scores.metric("calibration_slope"))
    intercept = formats.estimate(*assessment.scores.metric("calibration_intercept"))
    return f"The calibration slope is {slope} and the intercept {intercept}; 1 and 0 are ideal."


def _faults_of_classes(assessment: Assessment) -> list[str]:
    """Judge each class's intercept, because errors of opposite signs cancel in their mean."""
    classes = assessment.model.data.classes
    labels_by_fault: dict[str, list[str]] = {}
    for label in classes:
        intercept = assessment.scores.metric_of_class("calibration_intercept", label)
        if _is_off(intercept, ideal=0, comparisons=len(classes)):
            fault = "too low" if intercept.value > 0 else "too high"
            labels_by_fault.setdefault(fault, []).append(label)
    return [
        f"{fault} for {quoted(labels, MOST_CLASSES_NAMED)}"
        for fault, labels in labels_by_fault.items()
    ]


def faults_of_curve(assessment: Assessment) -> list[str]:
    """Find a bend in the calibration curve, which leaves the slope and the intercept right."""
    curve = assessment.calibration_curve
    for group in np.argsort(-np.abs(curve.observed - curve.predicted)):
        observed = Metric(curve.observed[group], curve.low[group], curve.high[group])
        predicted = curve.predicted[group]
        if _is_off(observed, ideal=predicted, comparisons=len(curve.predicted)):
            return [
                f"off in places: where {formats.percent(predicted)} is predicted, "
                f"{formats.percent(observed.value)} is observed"
            ]
    return []


def _is_off(metric: Metric, ideal: float, comparisons: int = 1) -> bool:
    """Say whether the ideal lies far off, and outside the interval as Bonferroni widens it."""
    distance = abs(metric.value - ideal)
    nearer_end = metric.low if ideal < metric.value else metric.high
    widening = -ndtri(0.025 / comparisons) / Z_95
    reach = widening * abs(metric.value - nearer_end)
    return bool(distance > NOTABLE_MISCALIBRATION and distance > reach)
