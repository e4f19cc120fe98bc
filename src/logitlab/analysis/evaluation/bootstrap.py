"""The bootstrap's predictions are turned into scores here.

Harrell's estimate is the in-sample score less its optimism. That correction is too small for a
model that overfits badly, because each resample's model has seen 63% of the rows on which it is
tested. Such a model is scored out of bag: on the rows that a resample did not draw.
"""

from collections.abc import Iterator

import numpy as np

from logitlab.analysis.evaluation.metrics import (
    CLASS_METRICS,
    NAMES,
    UNBOUNDED,
    Scores,
    mean_table,
    score,
)
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.ranking import Ranking
from logitlab.analysis.evaluation.thresholds import EVEN_ODDS, observation_counts
from logitlab.arrays import Floats

OUT_OF_BAG_SHARE = float(np.exp(-1))  # the chance that a resample misses an observation
# More predictions of each row take longer to score, and hardly change the mean.
MOST_REPEATS = 30
# These limits come from simulated models whose scores on new rows were known. Within them,
# Harrell's ROC AUC is about 0.01 too high. Beyond them, it is 0.06 too high on average.
MOST_SHARE_OF_GAIN = 0.5  # The optimism of noise is about all of its gain in log-loss.
MOST_SHARE_OF_LOSS = 0.25  # A model that memorises its rows has hardly any loss on them.
# A strong penalty keeps every loss near the baseline, but the ranking can still overfit.
MOST_SHARE_OF_AUC_GAIN = 0.25
MOST_AUC_OPTIMISM = 0.065


def is_bootstrap(predictions: Predictions) -> bool:
    return bool(predictions.rows["drawn"].any())


def overfits_badly(predictions: Predictions) -> bool:
    """Say whether the optimism is so large that Harrell's estimate would flatter the model."""
    drawn = predictions.rows["drawn"].to_numpy()
    loss = np.average(predictions.losses, weights=drawn)
    loss_optimism = np.average(predictions.losses, weights=predictions.weight) - loss
    class_shares = np.bincount(predictions.y, drawn) / drawn.sum()
    gain = np.average(-np.log(class_shares[predictions.y]), weights=drawn) - loss
    if loss_optimism > min(MOST_SHARE_OF_GAIN * gain, MOST_SHARE_OF_LOSS * loss):
        return True
    aucs = [(_roc_auc(each.as_drawn()), _roc_auc(each)) for each in predictions.repeats()]
    auc, auc_on_all_rows = np.mean(aucs, axis=0)
    most_optimism = min(MOST_SHARE_OF_AUC_GAIN * (auc - 0.5), MOST_AUC_OPTIMISM)
    return bool(auc - auc_on_all_rows > most_optimism)


def _roc_auc(predictions: Predictions) -> float:
    rankings = (Ranking.of_class(predictions, k) for k in predictions.scored_classes)
    return float(np.nanmean([ranking.roc_auc().value for ranking in rankings]))


def out_of_bag(predictions: Predictions) -> Predictions:
    """Return the predictions of all observations that their resample did not draw."""
    weights = _out_of_bag_weights(predictions)
    reweighted = Predictions(predictions.log_p, predictions.rows.assign(weight=weights))
    return reweighted.where(weights > 0)


def out_of_bag_repeats(predictions: Predictions) -> Iterator[Predictions]:
    """Regroup the out-of-bag predictions into sets that, as in cross-validation, hold a row once.

    The first set has each row's first such prediction, the second its second, and so on. A row
    that has no more starts again. Each set thus gives intervals for the true number of rows.
    """
    resamples = predictions.rows["repeat"].nunique()
    weights = _out_of_bag_weights(predictions)
    is_out_of_bag = weights.reshape(resamples, -1) > 0  # Every resample predicts all rows.
    row_count = is_out_of_bag.shape[1]
    times_out_of_bag = is_out_of_bag.sum(axis=0)
    rows = np.flatnonzero(times_out_of_bag)
    out_of_bag_first = np.argsort(~is_out_of_bag, axis=0, kind="stable")
    for repeat in range(min(MOST_REPEATS, times_out_of_bag.max())):
        resample = out_of_bag_first[repeat % times_out_of_bag[rows], rows]
        positions = resample * row_count + rows
        chosen = predictions.rows.iloc[positions]
        # Only part of a count is out of bag, so that part is scaled up to stand for all of it.
        weight = weights[positions] / np.where(chosen["whole"], 1.0, OUT_OF_BAG_SHARE)
        yield Predictions(predictions.log_p[:, positions], chosen.assign(weight=weight, fold=0))


def less_optimism(
    apparent: Scores, held_out: Scores, predictions: Predictions, classes: list[str]
) -> Scores:
    """Correct the in-sample scores of the probabilities for their optimism, as Harrell does.

    The optimism is how much better the resamples' models score on the rows that they were trained
    on than on all rows. Scores of the predicted class stay out of bag, since the threshold may
    have been searched for. In-sample intervals are too narrow, so all have the out-of-bag width.
    """
    resamples = list(predictions.repeats())
    on_drawn_rows = mean_table([score(each.as_drawn(), classes, EVEN_ODDS) for each in resamples])
    on_all_rows = mean_table([score(each, classes, EVEN_ODDS) for each in resamples])
    optimism = on_drawn_rows["value"] - on_all_rows["value"]
    shift = apparent.table["value"] - optimism - held_out.table["value"]
    shift[shift.index.str.startswith(CLASS_METRICS)] = 0.0
    table = held_out.table.add(shift, axis=0)
    is_bounded = ~table.index.str.startswith(UNBOUNDED)
    table[is_bounded] = table[is_bounded].clip(0, 1)
    table.loc["gini"] = 2 * table.loc["roc_auc"] - 1
    corrected = [name for name in NAMES if name not in CLASS_METRICS]
    taken_off = apparent.table["value"] - table["value"]
    return Scores(table, held_out.confusion, taken_off[corrected])


def _out_of_bag_weights(predictions: Predictions) -> Floats:
    """Return the weight of each row's observations that its resample did not draw.

    Each draw from a row of c observations misses a given one with a chance of 1 - 1/c.
    """
    weight = predictions.weight
    observations = observation_counts(predictions)
    draws = predictions.rows["drawn"].to_numpy() / weight * observations
    return weight * (1 - 1 / observations) ** draws
