"""These scores respect the order of the classes, so a near miss costs less than a far one."""

import numpy as np

from logitlab.analysis.evaluation.estimates import Estimate, mean, undefined
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.arrays import Floats, Ints

ORDER_NAMES = {
    "ranked_probability_score": "Ranked probability score",
    "concordance": "Concordance",
    "mean_absolute_error": "Mean absolute error, in classes",
}
TIE_DECIMALS = 12  # Equal rows must tie, whatever their last bits.


def order_scores(predictions: Predictions) -> dict[str, Estimate]:
    """Score the cumulative probabilities, the expected class and the median class."""
    y, weight = predictions.y, predictions.weight
    at_most = predictions.p.cumsum(axis=0)[:-1]
    is_at_most = y <= np.arange(len(at_most))[:, None]
    expected_class = (1 - at_most).sum(axis=0).round(TIE_DECIMALS)
    median_class = (at_most < 0.5).sum(axis=0)
    return {
        "ranked_probability_score": mean(((at_most - is_at_most) ** 2).mean(axis=0), weight),
        "concordance": _concordance(expected_class, y, weight),
        "mean_absolute_error": mean(np.abs(median_class - y), weight),
    }


def _concordance(score: Floats, y: Ints, weight: Floats) -> Estimate:
    """Estimate the chance that, of two rows in different classes, the higher has the higher score.

    A tie counts as half. Of two classes, this is the ROC AUC.
    """
    _, ranks = np.unique(score, return_inverse=True)
    agreeing, partners = np.zeros((2, len(y)))
    for k in np.unique(y):
        at_rank = np.bincount(ranks, weight * (y == k))
        below = (at_rank.cumsum() - at_rank / 2)[ranks]
        agreeing += (y > k) * below + (y < k) * (at_rank.sum() - below)
        partners += (y != k) * at_rank.sum()
    pairs = weight @ partners / 2
    if not pairs:
        return undefined(len(y))
    value = float(weight @ agreeing / 2 / pairs)
    return Estimate(value, (agreeing - value * partners) / pairs, "area")
