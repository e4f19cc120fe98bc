"""A model stores what its reasons need: each term's training mean, and how aliases share."""

import numpy as np
from scipy import sparse

from logitlab.analysis.fitting.aliases import correlations
from logitlab.analysis.fitting.design import JOINT_STRATEGY, Design, rows_of
from logitlab.arrays import Floats, significant
from logitlab.model.rows import AnyRows
from logitlab.model.scaling import Moments
from logitlab.scoring.model import Model
from logitlab.scoring.reasons import TermPushes

# A mean keeps this many digits of its term's range. Later ones differ between processors. Its own
# size is no guide, because the mean of a centred column is nothing but rounding error.
DIGITS_OF_RANGE = 9
# The mean of 512 prices can lie exactly between two rounded values, where its last bit would
# choose. So it is first rounded to this many more digits, which removes that bit.
GUARD_DIGITS = 3


def with_reasons(model: Model, design: Design, rows: AnyRows) -> Model:
    """Return the model with all that it needs to give reasons."""
    means = term_means(design, rows)
    shared = _shared_coefficients(model, design, means) if design.aliases else None
    return model.model_copy(update={"term_means": means, "shared_coefficients": shared})


def _shared_coefficients(model: Model, design: Design, means: list[float]) -> list[list[float]]:
    """Of all coefficients that give the model's scores, return those whose pushes vary least.

    Adding an aliased term, and taking away the combination that equals it, changes no score.
    The sum of the pushes' variances is quadratic in such moves, so least squares finds its minimum.
    That minimum does not depend on units, on reference levels or on which term was dropped.
    """
    terms = design.recipe.all_terms
    pushes = TermPushes(design.recipe, [column.name for column in model.data.columns], means)
    tied = {
        name
        for term, others in design.aliases.items()
        for t in (term, *others)
        for name in t.columns
    }
    linked = tied.union(*(term.columns for term in terms if tied.intersection(term.columns)))
    linked = linked.union(*(term.columns for term in terms if linked.intersection(term.columns)))
    used = [i for i, term in enumerate(terms) if linked.issuperset(term.columns)]
    X = pushes.recipe.matrix(design.table.features)[:, used]
    deviation = np.sqrt(design.moments.variance[used])
    R = correlations(rows_of(X, design.table, JOINT_STRATEGY))
    covariance = R * np.outer(deviation, deviation)

    place = {terms[i]: j for j, i in enumerate(used)}
    moves = np.zeros((len(design.aliases), len(terms)))
    for move, (aliased, others) in zip(moves, design.aliases.items(), strict=True):
        one, rest = place[aliased], [place[other] for other in others]
        move[used[one]] = 1 / deviation[one]
        move[np.take(used, rest)] = (
            -np.linalg.solve(R[np.ix_(rest, rest)], R[rest, one]) / deviation[rest]
        )

    def slopes(coefficients: Floats) -> sparse.csr_array:
        return pushes.slope_matrix(coefficients).tocsr()[used]

    fitted = design.recipe.with_dropped(np.array(model.coefficients)[:, 1:])
    of_all = sparse.vstack([slopes(row).reshape(1, -1) for row in (*moves, *fitted)], "csr")
    products = np.array([of_all @ (covariance @ slopes(move)).ravel() for move in moves])
    steps = np.linalg.lstsq(products[:, : len(moves)], products[:, len(moves) :])[0]
    shared = fitted - steps.T @ moves
    # The last digits differ between processors. Adding zero turns -0.0 into 0.0.
    scale = design.moments.standard_scale()
    rounded = (shared * scale).round(DIGITS_OF_RANGE) / scale
    return (significant(rounded, DIGITS_OF_RANGE) + 0.0).tolist()


def term_means(design: Design, rows: AnyRows) -> list[float]:
    """Return the weighted mean of each of the recipe's `all_terms`, over all training rows.

    Under Dask the design has seen only a sample, so `rows` are read once more. They lack the
    dropped terms, which keep the sample's means.
    """
    means = _portable_means(design.moments)
    if design.table.all_rows is not None:
        kept = np.delete(np.arange(len(means)), design.recipe.dropped)
        means[kept] = _portable_means(Moments.of(rows))
    return means.tolist()


def _portable_means(moments: Moments) -> Floats:
    """Round the means, so that they have the same digits on every processor."""
    varies = moments.low < moments.high
    ranges = np.where(varies, moments.high - moments.low, 1.0)
    decimals = DIGITS_OF_RANGE - np.log10(ranges).round().astype(int)
    rounded = [
        round(round(mean, places + GUARD_DIGITS), places)
        for mean, places in zip(moments.mean.tolist(), decimals.tolist(), strict=True)
    ]
    return np.where(varies, rounded, moments.low) + 0.0  # Adding zero turns -0.0 into 0.0.
