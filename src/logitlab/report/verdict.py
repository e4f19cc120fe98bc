"""The verdict says in plain words how good the model is. It praises only if nothing is amiss."""

import math
from dataclasses import dataclass

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.explanation.result import Explanation
from logitlab.errors import listing
from logitlab.report import formats
from logitlab.report.associations import clear_columns, headline_and_sentences
from logitlab.report.cautions import AUC_OF_GUESSING, Caution, commonest_class
from logitlab.scoring.model import Model

# The grades begin at the ROC AUCs that Hosmer and Lemeshow (2000) suggest.
GRADES = {0.9: "very well", 0.8: "well", 0.7: "fairly well"}
# These labels say nothing without the name of their column.
BARE_LABELS = ("1", "true", "yes")


@dataclass(frozen=True)
class Verdict:
    headline: str
    sentences: list[str]  # these support the headline


def plain_words(assessment: Assessment, cautions: list[Caution]) -> Verdict:
    """Lead with the gravest caution. Only a model that has none is graded."""
    auc = assessment.scores.metric("roc_auc")
    if math.isnan(auc.value):
        return Verdict(cautions[0].headline, [])
    sentences = [_log_loss_sentence(assessment), _decision_sentence(assessment)]
    explanation = assessment.explanation
    if auc.low <= AUC_OF_GUESSING and explanation and (columns := clear_columns(explanation)):
        sentences.append(
            f"Single rows are hard to predict, yet the outcome is associated with "
            f"{listing(columns)}: see the odds ratios."
        )
    if cautions:
        return Verdict(cautions[0].headline, sentences)
    if _may_leak(assessment):
        return Verdict("The scores may be too good, because of possible leakage.", sentences)
    sentences.append(_calibration_sentence(assessment))
    headline = f"The model tells {_what_is_told_apart(assessment.model)} {_grade(auc.value)}."
    return Verdict(headline, sentences)


def study_verdict(explanation: Explanation, model: Model) -> Verdict:
    """Say what is associated with the outcome, however well or badly it can be predicted."""
    return Verdict(*headline_and_sentences(explanation, model))


def _may_leak(assessment: Assessment) -> bool:
    return any(
        finding.check == "leakage" and finding.severity != "ok" for finding in assessment.findings
    )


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
    return f"Its log-loss is {formats.percent(abs(gain))} {direction} than with no predictors."


def _decision_sentence(assessment: Assessment) -> str:
    """Say how often the predicted class is right."""
    model = assessment.model
    scores = assessment.scores
    if assessment.predictions.is_binary:
        recall = formats.percent(scores.metric("recall").value)
        false_alarm_rate = formats.percent(1 - scores.metric("specificity").value)
        return (
            f"At a threshold of {formats.threshold(model.threshold)} it finds {recall} of the "
            f"“{model.data.classes[1]}” rows, and raises a false alarm on {false_alarm_rate} "
            "of the others."
        )
    _, commonest_share = commonest_class(assessment)
    return (
        f"It names the right class in {formats.percent(scores.metric('accuracy').value)} of rows, "
        f"where always naming the commonest would in {formats.percent(commonest_share)}."
    )


def _calibration_sentence(assessment: Assessment) -> str:
    """Describe a calibration in which no fault was found."""
    if any(math.isnan(number) for number in assessment.scores.metric("calibration_slope")):
        return "The rows do not show whether its probabilities can be taken at face value."
    return "There is no clear sign that its probabilities are off."
