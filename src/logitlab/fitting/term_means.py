"""A model stores the training mean of each term. Its reasons are measured from these means."""

import numpy as np

from logitlab.arrays import Floats
from logitlab.fitting.design import Design
from logitlab.model.rows import AnyRows
from logitlab.model.scaling import Moments

# A mean keeps this many digits of its term's range. Later ones differ between processors. Its own
# size is no guide, because the mean of a centred column is nothing but rounding error.
DIGITS_OF_RANGE = 9
# The mean of 512 prices can lie exactly between two rounded values, where its last bit would
# choose. So it is first rounded to this many more digits, which removes that bit.
GUARD_DIGITS = 3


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
