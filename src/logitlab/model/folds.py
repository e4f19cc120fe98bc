"""Folds are given as weights, so that a row which stands for many observations can be divided."""

import numpy as np

from logitlab.arrays import Floats, Ints

# The weight of each row in the fit, and its weight in the held-out part. Each is (rows,).
FoldWeights = tuple[Floats, Floats]


def share_among_folds(counts: Floats, folds: int) -> Floats:
    """Share each row's count among the folds. The result is the fractions, (folds, rows).

    The observations are taken in row order and go to the folds in turn. So a row with a count of
    one lies wholly in one fold, and the folds' sizes differ by one observation at most.
    """
    ends = counts.cumsum()
    starts = ends - counts
    offsets = np.arange(folds)[:, None]
    # NumPy's // takes ten times as long on floats.
    observations = np.floor((ends + offsets) / folds) - np.floor((starts + offsets) / folds)
    return observations / counts


def stratified_folds(y: Ints, weight: Floats | None, folds: int, seed: int) -> list[FoldWeights]:
    """Make random folds that each hold the same share of every class."""
    if weight is None:
        weight = np.ones(len(y))
    shuffled = np.random.default_rng(seed).permutation(len(y))
    by_class = np.lexsort((shuffled, y))
    counts = np.maximum(np.floor(weight[by_class]), 1.0)
    shares = share_among_folds(counts, folds)[:, np.argsort(by_class)]
    return [(np.maximum(weight - held_out, 0.0), held_out) for held_out in shares * weight]
