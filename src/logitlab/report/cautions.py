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
from logitlab.analysis.evaluation.thresholds import EVEN_ODDS
from logitlab.errors import counted, listing, quoted
from logitlab.report import formats
from logitlab.report.classes import recall_by_class

AUC_OF_GUESSING = 0.5
POOR_RECALL = 0.5  # below this, the model misses a class more often than it finds it
# A wider interval of ROC AUC spans most of two grades. The others are as wide as those of about
# 40 events and of 90 rows.
WIDEST_INTERVALS = {"roc_auc": 0.15, "recall": 0.3, "accuracy": 0.2}
MOST_NAMED = 5  # of classes or subgroups, so that one caution does not fill the screen

# With many rows even a harmless miscalibration is significant, so it must be both clear and large.
NOTABLE_MISCALIBRATION = 0.1  # of the slope, of the intercept, or of a group's observed rate
MOST_CLASSES_NAMED = 3  # a fault may stand in the headline


@dataclass(frozen=True)
class Caution:
    topic: str
    headline: str  # leads the report if no caution is graver
    message: str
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
        *_poor_calibration(assessment),
        *_wide_intervals(assessment),
        *_no_better_than_commonest(assessment),
    ]


def facts_with_cautions(assessment: Assessment) -> RunFacts:
    """Add the cautions to the facts, so that a summary can be printed from a results folder."""
    messages = {caution.topic: caution.message for caution in cautions(assessment)}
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
            "These rows hold one class only, so most scores cannot be computed.",
            "Rows of one class cannot show whether the model tells the classes apart.",
        )


def _no_better_than_baseline(assessment: Assessment) -> Iterator[Caution]:
    auc = assessment.scores.metric("roc_auc")
    if auc.low <= AUC_OF_GUESSING:
        yield Caution(
            "Discrimination",
            "The model does not clearly beat guessing.",
            f"Its ROC AUC is {formats.estimate(*auc)}, and chance alone gives 0.5.",
        )
    log_loss = assessment.scores.metric("log_loss").value
    baseline_log_loss = assessment.baseline.metric("log_loss").value
    if log_loss >= baseline_log_loss:
        yield Caution(
            "Baseline",
            "The model's probabilities are no better than those with no predictors.",
            f"Its log-loss is {log_loss:.4f}, which is no better than the "
            f"{baseline_log_loss:.4f} of a model with no predictors.",
        )


def _in_sample_only(assessment: Assessment) -> Iterator[Caution]:
    if assessment.out_of_sample is None:
        yield Caution(
            "No validation",
            "The model has not been tested on rows that it has not seen.",
            "The scores are in sample: they come from the rows that the model was fitted to, and "
            "so are too good. Set validation=cv to see what new rows would give.",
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
        f"At a threshold of {threshold}, the model {finding}.",
        f"At a threshold of {threshold} it {finding}, a sensitivity of "
        f"{formats.percent(hits / events)}. A lower threshold finds more, and raises more false "
        "alarms: set decision.threshold, decision.costs or decision.recall.",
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
        f"At a threshold of {threshold}, the model {finding}.",
        f"At a threshold of {threshold} it {finding}, a specificity of "
        f"{formats.percent(cleared / non_events)}.",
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
        class_count = len(assessment.model.data.classes)
        yield Caution(
            "Missed classes",
            f"The model misses most rows of {len(poor)} of the {class_count} classes.",
            f"Sensitivity (recall) is under {POOR_RECALL:.0%} for {listing(poor, MOST_NAMED)}.",
        )


def _subgroups_served_worse(assessment: Assessment) -> Iterator[Caution]:
    """Give the surest disparity of each group that has any."""
    messages: dict[str, str] = {}
    for disparity in assessment.disparities:
        messages.setdefault(f"{disparity.column} is “{disparity.level}”", disparity.message)
    if not messages:
        return
    groups = list(messages)
    headline = f"The model does clearly worse where {groups[0]}"
    if len(groups) > 1:
        headline += f", and in {counted(len(groups) - 1, 'other group')}"
    sentences = list(messages.values())[:MOST_NAMED]
    if len(groups) > MOST_NAMED:
        sentences.append(f"It also does worse where {listing(groups[MOST_NAMED:])}.")
    yield Caution("Subgroups", f"{headline}.", " ".join(sentences), is_about_subgroups=True)


def _poor_calibration(assessment: Assessment) -> Iterator[Caution]:
    if faults := " and ".join(_calibration_faults(assessment)):
        yield Caution(
            "Calibration",
            f"The model's probabilities are {faults}.",
            f"Its probabilities are {faults}. {_calibration_numbers(assessment)}",
        )


def _wide_intervals(assessment: Assessment) -> Iterator[Caution]:
    intervals = []
    for name, widest in WIDEST_INTERVALS.items():
        metric = assessment.scores.metric(name)
        if metric.high - metric.low > widest:
            intervals.append(f"{NAMES[name]} may be from {metric.low:.2f} to {metric.high:.2f}.")
    if intervals:
        yield Caution(
            "Wide intervals",
            "Too few rows were scored to say how good the model is.",
            f"The 95% intervals are wide. {' '.join(intervals)}",
        )


def _no_better_than_commonest(assessment: Assessment) -> Iterator[Caution]:
    accuracy = assessment.scores.metric("accuracy")
    label, share = commonest_class(assessment)
    if accuracy.low > share or _has_one_class(assessment):
        return
    comparison = "no better" if accuracy.value < share + formats.ROUNDING else "not clearly better"
    headline = f"The model's accuracy is {comparison} than that of always predicting “{label}”."
    message = (
        f"Its accuracy of {accuracy.value:.3f} is {comparison} than the {share:.3f} of always "
        f"predicting the commonest class, “{label}”."
    )
    if assessment.predictions.is_binary and assessment.model.threshold != EVEN_ODDS:
        recall = formats.percent(assessment.scores.metric("recall").value)
        headline = (
            f"The model finds {recall} of the {_rows_of_class(assessment, 1)}, "
            f"but is {comparison} in accuracy than always predicting “{label}”."
        )
        message += " A threshold other than 0.5 gives up accuracy to avoid the costlier mistake."
    yield Caution("Accuracy", headline, message)


def _calibration_faults(assessment: Assessment) -> list[str]:
    """Return phrases that complete "The probabilities are ...", or none if they seem right."""
    slope = assessment.scores.metric("calibration_slope")
    intercept = assessment.scores.metric("calibration_intercept")
    faults = []
    if _is_off(slope, ideal=1):
        faults.append("too extreme" if slope.value < 1 else "too cautious")
    if not assessment.predictions.is_binary:
        faults += _faults_of_classes(assessment)
    elif _is_off(intercept, ideal=0):
        faults.append("too low on the whole" if intercept.value > 0 else "too high on the whole")
    return faults or _faults_of_curve(assessment)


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


def _faults_of_curve(assessment: Assessment) -> list[str]:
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
    margin = widening * abs(metric.value - nearer_end)
    return bool(distance > NOTABLE_MISCALIBRATION and distance > margin)
