"""The verdict says in plain words how good the model is. Each claim rests on an interval."""

import math
from dataclasses import dataclass

from logitlab.errors import listing
from logitlab.evaluation.assessment import Assessment
from logitlab.evaluation.metrics import Metric, Scores
from logitlab.explanation.result import Explanation
from logitlab.report.associations import clear_columns, headline_and_sentences
from logitlab.scoring.model import Model

AUC_OF_GUESSING = 0.5
# The grades begin at the ROC AUCs that Hosmer and Lemeshow (2000) suggest.
GRADES = {0.9: "very well", 0.8: "well", 0.7: "fairly well"}
# With many rows even a harmless miscalibration is significant, so it must also be this large.
NOTABLE_MISCALIBRATION = 0.1
# These labels say nothing without the name of their column.
BARE_LABELS = ("1", "true", "yes")


@dataclass(frozen=True)
class Verdict:
    headline: str
    sentences: list[str]  # these support the headline


def plain_words(assessment: Assessment) -> Verdict:
    scores = assessment.scores
    auc = scores.metric("roc_auc")
    if math.isnan(auc.value):
        return Verdict("These rows hold one class only, so most scores cannot be computed.", [])
    sentences = [
        _log_loss_sentence(assessment),
        _decision_sentence(assessment),
        _calibration_sentence(scores),
    ]
    explanation = assessment.explanation
    if auc.low <= AUC_OF_GUESSING and explanation and (columns := clear_columns(explanation)):
        sentences.append(
            f"Single rows are hard to predict, yet the outcome is associated with "
            f"{listing(columns)}: see the odds ratios."
        )
    return Verdict(_headline(auc, assessment.model), sentences)


def study_verdict(explanation: Explanation, model: Model) -> Verdict:
    """Say what is associated with the outcome, however well or badly it can be predicted."""
    return Verdict(*headline_and_sentences(explanation, model))


def _headline(auc: Metric, model: Model) -> str:
    if auc.low <= AUC_OF_GUESSING:
        return "The model does not clearly beat guessing."
    return f"The model tells {_what_is_told_apart(model)} {_grade(auc.value)}."


def _grade(auc: float) -> str:
    for lowest_auc, grade in GRADES.items():
        if auc >= lowest_auc:
            return grade
    return "only weakly"


def _what_is_told_apart(model: Model) -> str:
    classes = model.data.classes
    if len(classes) > 2:
        return f"the {len(classes)} classes apart"
    non_event, event = classes
    if event.lower() in BARE_LABELS:
        return f"the rows where {model.data.target} is “{event}” from the rest"
    return f"“{event}” from “{non_event}”"


def _log_loss_sentence(assessment: Assessment) -> str:
    log_loss = assessment.scores.metric("log_loss").value
    baseline_log_loss = assessment.baseline.metric("log_loss").value
    gain = 1 - log_loss / baseline_log_loss
    direction = "lower" if gain > 0 else "higher"
    return f"Its log-loss is {abs(gain):.0%} {direction} than with no predictors."


def _decision_sentence(assessment: Assessment) -> str:
    """Say how often the predicted class is right."""
    model = assessment.model
    scores = assessment.scores
    if assessment.predictions.is_binary:
        recall = scores.metric("recall").value
        false_alarm_rate = 1 - scores.metric("specificity").value
        return (
            f"At a threshold of {model.threshold:.3g} it finds {recall:.0%} of the "
            f"“{model.data.classes[1]}” rows, and raises a false alarm on {false_alarm_rate:.0%} "
            "of the others."
        )
    accuracy = scores.metric("accuracy").value
    baseline_accuracy = assessment.baseline.metric("accuracy").value
    return (
        f"It names the right class in {accuracy:.0%} of rows, where always naming the "
        f"commonest would in {baseline_accuracy:.0%}."
    )


def _calibration_sentence(scores: Scores) -> str:
    slope = scores.metric("calibration_slope")
    intercept = scores.metric("calibration_intercept")
    faults = []
    if _is_clearly_below(slope, ideal=1):
        faults.append("too extreme")
    if _is_clearly_above(slope, ideal=1):
        faults.append("too cautious")
    if _is_clearly_above(intercept, ideal=0):
        faults.append("too low on the whole")
    if _is_clearly_below(intercept, ideal=0):
        faults.append("too high on the whole")

    if faults:
        return f"Its probabilities are {' and '.join(faults)}."
    if any(math.isnan(number) for number in slope):
        return "The rows do not show whether its probabilities can be taken at face value."
    return "There is no clear sign that its probabilities are off."


def _is_clearly_below(metric: Metric, ideal: float) -> bool:
    return metric.high < ideal and metric.value < ideal - NOTABLE_MISCALIBRATION


def _is_clearly_above(metric: Metric, ideal: float) -> bool:
    return metric.low > ideal and metric.value > ideal + NOTABLE_MISCALIBRATION
