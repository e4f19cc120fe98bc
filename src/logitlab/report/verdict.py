"""The verdict says in plain words how good the model is. Its main caution follows it.

A study is headlined by its associations, allowing for the number of columns that were tested.
"""

import math
from dataclasses import dataclass

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.explanation.result import Explanation
from logitlab.errors import listing
from logitlab.report import formats
from logitlab.report.cautions import AUC_OF_GUESSING, Caution, commonest_class
from logitlab.report.follow_up import has_fallen
from logitlab.report.odds_ratios import comparison, main_effects
from logitlab.scoring.model import Model

# The grades begin at the ROC AUCs that Hosmer and Lemeshow (2000) suggest.
GRADES = {0.9: "very well", 0.8: "well", 0.7: "fairly well"}
# These labels say nothing without the name of their column.
BARE_LABELS = ("1", "true", "yes")

SIGNIFICANCE = 0.05
# The strongest of many columns is overestimated because it was picked, so a headline names columns
# only in a small study, and only if it can name all that are clear.
MOST_COLUMNS_TO_PICK_FROM = 10
MOST_COLUMNS_NAMED = 3


@dataclass(frozen=True)
class Verdict:
    headline: str
    sentences: list[str]  # these support the headline


def plain_words(assessment: Assessment, cautions: list[Caution]) -> Verdict:
    """Grade the model by its ROC AUC. A model that may be guessing gets no better grade."""
    auc = assessment.scores.metric("roc_auc")
    if math.isnan(auc.value):
        return Verdict("These rows hold one class only, so most scores cannot be computed.", [])
    sentences = [_log_loss_sentence(assessment), _decision_sentence(assessment)]
    explanation = assessment.explanation
    if auc.low <= AUC_OF_GUESSING and explanation and (columns := _clear_columns(explanation)):
        sentences.append(
            f"Single rows are hard to predict, yet the outcome is associated with "
            f"{listing(columns)}: see the odds ratios."
        )
    if auc.low <= AUC_OF_GUESSING:
        return Verdict("The model does not clearly beat guessing.", sentences)
    headline = f"The model tells {_what_is_told_apart(assessment.model)} {_grade(auc.value)}"
    if _may_leak(assessment):
        headline += ", but the scores may be too good, because of possible leakage"
    elif assessment.out_of_sample is None:
        headline += ", on the rows that it was fitted to"
    elif not cautions:
        sentences.append(_calibration_sentence(assessment))
    if has_fallen(assessment):
        headline += ", but clearly worse than in training"
    return Verdict(f"{headline}.", sentences)


def needs_attention(assessment: Assessment, cautions: list[Caution]) -> list[Caution]:
    """List the cautions and warnings, the gravest first. A failed fit or a leak spoils all."""
    first = []
    last: list[Caution] = []
    if assessment.model.status != "converged":
        remedy = "Train with optimizer=newton, or allow the optimiser more steps."
        first.append(Caution("Training", assessment.facts.message, remedy))
    for finding in assessment.findings:
        if finding.severity != "ok":
            topic = finding.check.replace("_", " ").capitalize()
            place = first if finding.check == "leakage" else last
            place.append(Caution(topic, finding.message, finding.remedy))
    return [*first, *cautions, *last]


def study_verdict(explanation: Explanation, model: Model) -> Verdict:
    """Say what is associated with the outcome, however well or badly it can be predicted."""
    return Verdict(*_headline_and_sentences(explanation, model))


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


def _clear_columns(explanation: Explanation) -> list[str]:
    """Return the columns whose tests pass Holm's correction, the smallest p-value first."""
    p_values = _p_values(explanation)
    clear = []
    for rank, column in enumerate(sorted(p_values, key=p_values.__getitem__)):
        if p_values[column] * (len(p_values) - rank) >= SIGNIFICANCE:
            break
        clear.append(column)
    return clear


def _headline_and_sentences(explanation: Explanation, model: Model) -> tuple[str, list[str]]:
    p_values = _p_values(explanation)
    if explanation.effects.empty:
        return "These data give no odds ratios.", [explanation.method]
    if not p_values:
        return "The odds ratios have no valid tests.", [explanation.method]

    clear = _clear_columns(explanation)
    tested = len(p_values)
    outcome = _outcome(model)
    sentences = ["An association need not be a cause, and every interval is a 95% interval."]
    if tested == 1 and not clear:
        (column,) = p_values
        evidence = _evidence(column, explanation, model)
        headline = f"{column} is not clearly associated with {outcome}: {evidence}."
    elif not clear:
        headline = f"None of the {tested:,} columns is clearly associated with {outcome}."
    elif tested <= MOST_COLUMNS_TO_PICK_FROM and len(clear) <= MOST_COLUMNS_NAMED:
        headline = " ".join(
            f"{column} is associated with {outcome}: {_evidence(column, explanation, model)}."
            for column in clear
        )
    else:
        verb = "is" if len(clear) == 1 else "are"
        headline = f"{len(clear):,} of the {tested:,} columns {verb} associated with {outcome}."
        sentences.append(f"The evidence is clear for {listing(clear)}.")

    if tested == 1 or clear:
        methods = sorted({explanation.column_tests[column].method for column in p_values})
        sentences.append(f"Each column is judged by a {' or '.join(methods)} test of its terms.")
    if tested > 1:
        sentences.append(
            f"The headline allows for testing {tested:,} columns, by Holm's method at 5%."
        )
    if doubtful := [name for name, p in p_values.items() if p < SIGNIFICANCE and name not in clear]:
        sentences.append(f"Without that allowance, p is also below 0.05 for {listing(doubtful)}.")
    if not clear:
        sentences.append("The intervals show how large an association could have been missed.")
    return headline, sentences


def _p_values(explanation: Explanation) -> dict[str, float]:
    columns = main_effects(explanation)["column"].unique()
    tests = explanation.column_tests
    return {column: tests[column].p for column in columns if column in tests}


def _outcome(model: Model) -> str:
    if len(model.data.classes) == 2:
        return f"{model.data.target} = “{model.data.classes[1]}”"
    return model.data.target


def _evidence(column: str, explanation: Explanation, model: Model) -> str:
    """State the p-value by which a column was judged, after its odds ratio if it has just one."""
    p = formats.p_statement(explanation.column_tests[column].p)
    effects = explanation.effects[explanation.effects["column"] == column].to_dict("records")
    interacts = any(column in interaction.columns for interaction in explanation.interactions)
    effect = effects[0]
    if len(effects) > 1 or interacts or not formats.is_known(effect["p"]):
        return f"{p} over all its terms"
    change = comparison(model, column, effect["term"], effect["per"])
    if effect["term"] != column:
        change = f"{effect['term'].removeprefix(f'{column}=')} {change}"
    if not change.startswith("per "):
        change = f"for {change}"
    ratio = formats.odds_ratio(effect["odds_ratio"], effect["low"], effect["high"])
    return f"odds ratio {ratio} {change}, {p}"
