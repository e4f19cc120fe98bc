"""These rules say in what way a model's probabilities cannot be taken at face value.

With many rows even a harmless miscalibration is significant. So a fault must be both clear and
large.
"""

import numpy as np
from scipy.special import ndtri

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.estimates import Z_95
from logitlab.analysis.evaluation.metrics import Metric
from logitlab.errors import quoted
from logitlab.report import formats

NOTABLE_MISCALIBRATION = 0.1  # of the slope, of the intercept, or of a group's observed rate
MOST_CLASSES_NAMED = 3  # a fault may stand in the headline


def calibration_faults(assessment: Assessment) -> list[str]:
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


def calibration_numbers(assessment: Assessment) -> str:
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
