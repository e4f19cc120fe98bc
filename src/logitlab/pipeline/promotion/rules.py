"""These rules decide whether a challenger becomes the champion. They read no file or store."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from logitlab.analysis.evaluation.estimates import Difference, on_rows
from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.analysis.evaluation.metrics import baseline_of, score
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.scoring.model import Model

CHANCE_AUC = 0.5
ROUNDING = 1e-7  # logged losses have eight digits, so a smaller difference is a tie
# In cross-validation each pair of rows meets twice, since each row helps to predict the other.
# Without a real effect, that doubles the variance of a score (Bengio and Grandvalet, 2004).
RESAMPLING_WIDENING = float(np.sqrt(2))
FEWEST_OBSERVATIONS = 10  # with fewer, the intervals' normal approximation means nothing

USE_A_FILE = "Give labelled rows that are new to both models, with --on FILE."


@dataclass(frozen=True)
class Ruling:
    """A ruling says whether one rule lets the challenger pass, and why, in whole sentences."""

    passed: bool
    reason: str


def convergence(challenger: Entry) -> list[Ruling]:
    """Object to a fit that has not converged."""
    status = challenger.record.status
    if status == "converged":
        return []
    return [Ruling(False, f'It has not converged: it ended as "{status}".')]


def skill_in_validation(challenger: Entry) -> Ruling:
    """Judge by the run's own validation whether it beats a model with no predictors."""
    if not challenger.is_scored:
        return Ruling(
            False,
            "It has no out-of-sample score to show that it beats a model with no predictors. "
            "Train it with validation, or give new labelled rows with --on FILE.",
        )
    metrics = dict(challenger.metrics)
    if challenger.method == "bootstrap":
        # The correction for optimism is too small for a model of noise, so rows left out decide.
        metrics["log_loss"] = sum(challenger.record.block_losses)
    widening = 1.0 if challenger.method == "holdout" else RESAMPLING_WIDENING
    return _skill(metrics, widening, "In validation")


def skill_on_rows(challenger: Entry, model: Model, predictions: Predictions) -> Ruling:
    """Judge on new rows whether the model beats one with no predictors.

    If the rows favour the model but are too few to be sure, the run's validation may settle it.
    """
    if predictions.independent_observations < FEWEST_OBSERVATIONS:
        reason = f"Fewer than {FEWEST_OBSERVATIONS} independent rows or groups cannot show much."
        return Ruling(False, f"{reason} Give a larger file with --on FILE.")
    metrics = score(predictions, model.data.classes, model.threshold).flat()
    unaided = baseline_of(model, predictions)
    metrics["baseline_log_loss"] = float(np.average(unaided.losses, weights=unaided.weight))
    ruling = _skill(metrics, 1.0, "On these rows")
    if not ruling.passed and metrics["log_loss"] < metrics["baseline_log_loss"]:
        validated = skill_in_validation(challenger)
        if validated.passed:
            return validated
    return ruling


def contest_on_folds(challenger: Entry, champion: Entry) -> Ruling:
    """Compare two runs by their validation, which is fair only if they had the same folds."""
    if challenger.has_folds_of(champion):
        return _contest(challenger.log_loss, challenger.minus(champion), "on the same folds")
    if challenger.record.dataset != champion.record.dataset:
        obstacle = "the champion was trained on other data"
    elif challenger.validation != champion.validation:
        obstacle = f"it had {challenger.validation}, and the champion had {champion.validation}"
    elif challenger.method == "none":
        obstacle = "neither was validated"
    else:
        obstacle = "they were validated on different folds"
    return Ruling(False, f"It cannot be compared with the champion: {obstacle}. {USE_A_FILE}")


def contest_with_old_model(challenger: Entry) -> Ruling:
    """Compare a recalibration with the model that it was made from, which scored the same rows."""
    change = challenger.record.log_loss_change
    assert change
    difference = Difference(change["value"], change["se"], change["degrees_of_freedom"])
    return _contest(challenger.log_loss, difference, "on the rows of its recalibration")


def contest_on_rows(challenger: Predictions, champion: Predictions) -> Ruling:
    """Compare two models' predictions of the same rows. Their classes may be in any order."""
    pairs = set(zip(challenger.y.tolist(), champion.y.tolist(), strict=True))
    classes_pair_off = len(pairs) == len(set(challenger.y)) == len(set(champion.y))
    if len(challenger.log_p) != len(champion.log_p) or not classes_pair_off:
        return Ruling(False, "It cannot be compared with the champion: their classes differ.")
    log_loss = float(np.average(challenger.losses, weights=challenger.weight))
    return _contest(log_loss, on_rows(challenger, champion.losses), "on the same rows")


def decisions_on_rows(
    challenger: Model, champion: Model, new: Predictions, old: Predictions
) -> list[Ruling]:
    """Say how the decisions change on the same rows. The log-loss does not show that."""
    if not _both_have_thresholds(challenger, champion):
        return []
    shares = []
    for model, predictions in (challenger, new), (champion, old):
        is_flagged = np.exp(predictions.log_p[1]) >= model.threshold
        shares.append(f"{np.average(is_flagged, weights=predictions.weight):.1%}")
    return _change_of_decisions(challenger, champion, shares, "these rows")


def decisions_in_training(challenger: Model, champion: Model) -> list[Ruling]:
    """Say how the decisions change, by the rows that each model last learnt from."""
    if not _both_have_thresholds(challenger, champion):
        return []
    shares = [_share_flagged(challenger), _share_flagged(champion)]
    return _change_of_decisions(challenger, champion, shares, "each model's own rows")


def _both_have_thresholds(challenger: Model, champion: Model) -> bool:
    return len(challenger.data.classes) == len(champion.data.classes) == 2


def _share_flagged(model: Model) -> str:
    """After an edit of the threshold, the stored deciles of the score still bound the share."""
    scores = model.score_profile
    if scores is None or scores.profile.spread is None:
        return "an unknown share"
    if scores.threshold == model.threshold:
        return f"{scores.share_flagged:.1%}"
    shares = scores.profile.shares
    position = int(np.searchsorted(scores.profile.spread.deciles, model.threshold))
    return f"between {sum(shares[position + 1 :]):.0%} and {sum(shares[position:]):.0%}"


def _change_of_decisions(
    challenger: Model, champion: Model, shares: list[str], rows: str
) -> list[Ruling]:
    new_share, old_share = shares
    new_event, old_event = challenger.data.classes[1], champion.data.classes[1]
    sentences = []
    if new_event != old_event:
        sentences.append(f'The class that is flagged changes from "{old_event}" to "{new_event}".')
    if challenger.threshold != champion.threshold:
        change = f"from {champion.threshold:.4g} to {challenger.threshold:.4g}"
        sentences.append(f"The threshold changes {change}.")
    if new_share != old_share:
        sentences.append(f"Of {rows}, the share flagged goes from {old_share} to {new_share}.")
    return [Ruling(True, " ".join(sentences))] if sentences else []


def _skill(metrics: Mapping[str, float], widening: float, where: str) -> Ruling:
    """Require a lower log-loss than the classes' shares give, and a ranking beyond chance.

    The log-loss of a model of noise is often lower by a hair. The ROC AUC has a known value under
    chance and an interval that respects weights and groups, so it tells luck from skill.
    """
    log_loss = metrics["log_loss"]
    unaided_loss = metrics["baseline_log_loss"]
    losses = f"its log-loss is {log_loss:.4f} against {unaided_loss:.4f}"
    failure = f"{where} it does not beat a model with no predictors"
    if log_loss >= unaided_loss:
        return Ruling(False, f"{failure}: {losses}.")
    auc = metrics.get("roc_auc", np.nan)
    if np.isnan(auc):
        return Ruling(False, f"{failure} for certain, since the scored rows have only one class.")
    lowest_auc = auc - widening * (auc - metrics.get("roc_auc_low", np.nan))
    if np.isnan(lowest_auc):
        advice = "Give rows of more groups with --on FILE."
        return Ruling(False, f"{failure} for certain, since a single group was scored. {advice}")
    if lowest_auc <= CHANCE_AUC:
        luck = f"its ROC AUC of {auc:.3f} is within noise of {CHANCE_AUC}"
        return Ruling(False, f"{failure} by more than luck: {losses}, and {luck}.")
    return Ruling(True, f"{where} it beats a model with no predictors: {losses}.")


def _contest(log_loss: float, difference: Difference, where: str) -> Ruling:
    """Keep the champion unless the challenger is at least as good."""
    is_worse = difference.value > ROUNDING
    standing = "worse than" if is_worse else "no worse than"
    if difference.high < -ROUNDING:
        standing = "better than"
    reason = (
        f"It is {standing} the champion {where}: its log-loss is {log_loss:.4f} against "
        f"{log_loss - difference.value:.4f}, a difference of {difference.value:+.4f} "
        f"(paired 95% interval {difference.low:+.4f} to {difference.high:+.4f})."
    )
    if difference.low <= 0 <= difference.high:
        reason += " That is within noise."
    return Ruling(not is_worse, reason)
