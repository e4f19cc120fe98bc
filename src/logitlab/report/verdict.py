"""How good the model is, in plain words. Each claim rests on an interval, not a point."""

from logitlab.evaluation.metrics import Scores
from logitlab.scoring.model import Model

GRADES = {0.9: "very well", 0.8: "well", 0.7: "fairly well", 0.0: "only weakly"}


def plain_words(scores: Scores, baseline: Scores, model: Model) -> list[str]:
    """A headline, and the sentences that support it."""
    table, base, classes = scores.table, baseline.table["value"], model.data.classes
    value, auc, loss = table["value"], table.loc["roc_auc"], table.loc["log_loss"]
    if auc.isna().any():
        return ["These rows hold one class only, so most scores cannot be computed."]
    what = (
        f"“{classes[1]}” from “{classes[0]}”"
        if len(classes) == 2
        else f"the {len(classes)} classes apart"
    )
    if len(classes) == 2 and classes[1].lower() in ("1", "true", "yes"):
        what = f"the rows where {model.data.target} is “{classes[1]}” from the rest"
    if auc["low"] <= 0.5:
        headline = "The model does not clearly beat guessing."
    else:
        headline = (
            f"The model tells {what} {next(w for g, w in GRADES.items() if auc['value'] >= g)}."
        )
    gain = 1 - loss["value"] / base["log_loss"]
    side = "lower" if gain > 0 else "higher"
    sentences = [f"Its log-loss is {abs(gain):.0%} {side} than with no predictors."]
    if len(classes) == 2:
        sentences.append(
            f"At a threshold of {model.threshold:.3g} it finds {value['recall']:.0%} of the "
            f"“{classes[1]}” rows, and raises a false alarm on {1 - value['specificity']:.0%} "
            "of the others."
        )
    else:
        sentences.append(
            f"It names the right class in {value['accuracy']:.0%} of rows, where always naming the "
            f"commonest would in {base['accuracy']:.0%}."
        )
    return [headline, *sentences, _calibration(scores)]


def _calibration(scores: Scores) -> str:
    slope, intercept = (scores.table.loc[f"calibration_{name}"] for name in ("slope", "intercept"))
    faults = {
        "too extreme": slope["high"] < 1 and slope["value"] < 0.9,
        "too cautious": slope["low"] > 1 and slope["value"] > 1.1,
        "too low on the whole": intercept["low"] > 0 and intercept["value"] > 0.1,
        "too high on the whole": intercept["high"] < 0 and intercept["value"] < -0.1,
    }
    if found := [fault for fault, holds in faults.items() if holds]:
        return f"Its probabilities are {' and '.join(found)}."
    if slope.isna().any():
        return "The rows do not show whether its probabilities can be taken at face value."
    return "There is no clear sign that its probabilities are off."
