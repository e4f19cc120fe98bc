"""A model in use is judged against its own training scores, and given one next step.

A recalibration mends probabilities, but leaves the order of the rows as it is. So a fall in
ROC AUC calls for a new model, and probabilities that are off call only for a recalibration.
"""

import math
from dataclasses import dataclass

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.metrics import NAMES, Metric
from logitlab.analysis.evaluation.run_facts import Recalibration
from logitlab.analysis.recalibration.results import FEWEST_EVENTS
from logitlab.report import formats
from logitlab.report.cautions import (
    AUC_OF_GUESSING,
    WIDEST_INTERVALS,
    faults_of_curve,
    faults_of_line,
    margin,
)
from logitlab.report.formats import Lines
from logitlab.report.tables import TextTable
from logitlab.scoring.model import RECORDED_SCORES

SMALLEST_FALL = 0.02  # of ROC AUC; a smaller fall is not worth a new model, even if proved
LARGE_FALL = 0.05  # If the rows cannot rule this out, "keep" says so.


@dataclass(frozen=True)
class FollowUp:
    subject: str  # says what was done, and to which model
    step: str
    reason: str
    changes: str  # the decisions that a recalibration changes
    table: TextTable

    def lines(self) -> Lines:
        """Return the same for a terminal. A table's cell has its interval on a second line."""
        lines = [("Model", self.subject), ("Next step", f"{self.step} {self.reason}")]
        lines.append(("Decisions", self.changes))
        for title, *cells in [self.table.header, *self.table.rows]:
            values = "".join(f"{cell.splitlines()[0]:>15}" for cell in cells)
            lines.append(("", f"{title:<22}{values}"))
        return lines + [("Note", note) for note in self.table.notes]


def follow_up(assessment: Assessment) -> FollowUp | None:
    """A training run judges no earlier model, and so has no follow-up."""
    if not assessment.judged_model:
        return None
    recalibration = assessment.facts.recalibration
    if recalibration:
        kind, changes = "Recalibration", _changes(recalibration)
        step, reason = _after_recalibration(assessment, recalibration)
    else:
        kind, changes = "Evaluation", ""
        step, reason = _after_evaluation(assessment)
    subject = f"{kind} of the model {assessment.judged_model}"
    return FollowUp(subject, step, reason, changes, _table(assessment))


def has_fallen(assessment: Assessment) -> bool:
    """Say whether ROC AUC is lower than in training, by more than the errors of both."""
    fall, error = _fall(assessment)
    return bool(assessment.judged_model) and fall > error and fall >= SMALLEST_FALL


def _fall(assessment: Assessment) -> tuple[float, float]:
    then = _in_training(assessment, "roc_auc")
    now = assessment.scores.metric("roc_auc")
    if math.isnan(then.low):  # An earlier run stored no interval for a score in sample.
        then = Metric(then.value, then.value, then.value)
    return then.value - now.value, margin(then, now)


def _in_training(assessment: Assessment, name: str) -> Metric:
    record = assessment.model.training
    scores = record.scores if record else {}
    return Metric(*(scores.get(name + end, math.nan) for end in ("", "_low", "_high")))


def _reason_to_retrain(assessment: Assessment) -> str:
    now = assessment.scores.metric("roc_auc")
    if has_fallen(assessment):
        then = _in_training(assessment, "roc_auc")
        return (
            f"ROC AUC fell from {then.value:.3f} to {now.value:.3f}, which is more than chance "
            "explains. A recalibration cannot restore it."
        )
    if now.low <= AUC_OF_GUESSING and now.high - now.low <= WIDEST_INTERVALS["roc_auc"]:
        return "The model ranks these rows little better than guessing, if at all."
    return ""


def _after_evaluation(assessment: Assessment) -> tuple[str, str]:
    if math.isnan(assessment.scores.metric("roc_auc").value):
        return "Keep the model for now.", "Evaluate it again when there are rows of each class."
    if reason := _reason_to_retrain(assessment):
        return "Retrain.", f"{reason} Run `logitlab run` on recent rows."
    ranking = _how_it_ranks(assessment)
    if faults := " and ".join(faults_of_line(assessment)):
        reason = f"{ranking} Its probabilities are {faults}."
        rows = assessment.predictions
        sizes = [rows.observations[rows.y == k].sum() for k in range(len(rows.log_p))]
        if min(sizes) < FEWEST_EVENTS:
            return "Recalibrate.", f"{reason} First gather more rows of the rarest class."
        return "Recalibrate.", f"{reason} Run `logitlab recalibrate` on this file."
    if faults_of_curve(assessment):
        reason = "Its probabilities are off in places, which a recalibration cannot mend."
        return "Retrain.", f"{ranking} {reason} Try preset=additive on recent rows."
    return "Keep the model.", f"{ranking} Its probabilities are not clearly off."


def _how_it_ranks(assessment: Assessment) -> str:
    fall, error = _fall(assessment)
    if math.isnan(fall):
        return "Its ROC AUC in training is unknown, so a fall cannot be seen."
    if fall > error:
        return f"ROC AUC fell by only {fall:.3f}."
    lowest = assessment.scores.metric("roc_auc").low
    if not _in_training(assessment, "roc_auc").value - lowest <= LARGE_FALL:
        return "ROC AUC has not clearly fallen, but the rows are too few to rule that out."
    return "ROC AUC has not clearly fallen."


def _after_recalibration(assessment: Assessment, recalibration: Recalibration) -> tuple[str, str]:
    change = recalibration.log_loss_change
    has_helped = change.high is not None and change.high < 0
    if reason := _reason_to_retrain(assessment):
        if has_helped:
            reason += " Until then, the new model's probabilities are better than the old one's."
        return "Retrain.", reason
    if has_helped:
        return "Promote the new model.", (
            f"{_how_it_ranks(assessment)} Out of sample, the new model's log-loss is clearly "
            f"lower than the old one's, by {-change.value:.4f}. Give its folder to "
            "`logitlab promote`."
        )
    return "Keep the old model.", "Out of sample, the new one's log-loss is not clearly lower."


def _changes(recalibration: Recalibration) -> str:
    changed, decisions = recalibration.decisions_changed, recalibration.decisions
    assert changed is not None
    assert decisions
    text = (
        f"The new model changes {changed:,} of the {decisions:,} decisions on these rows "
        f"({formats.percent(changed / decisions, 1)})."
    )
    if changed and (newly := recalibration.newly_flagged) is not None:
        text += f" It flags {newly:,} that the old one did not, and clears {changed - newly:,}."
    return text


def _table(assessment: Assessment) -> TextTable:
    recalibration = assessment.facts.recalibration
    rows = []
    for name in RECORDED_SCORES:
        if math.isnan(assessment.scores.metric(name).value):
            continue
        cells = [formats.score_cell(*_in_training(assessment, name))]
        if recalibration:
            cells.append(formats.number(recalibration.old_scores.get(name)))
        rows.append([NAMES[name], *cells, formats.score_cell(*assessment.scores.metric(name))])
    now = ["Old model now", "New model now"] if recalibration else ["Now"]
    notes = []
    if assessment.model.training is None:
        notes.append("The training scores are unknown: neither the model nor its folder has them.")
    elif assessment.model.training.in_sample:
        notes.append("The training scores were in sample, so some fall is to be expected.")
    header = ["Score", "In training", *now]
    return TextTable("Scores in training and now, with 95% intervals", header, rows, notes)
