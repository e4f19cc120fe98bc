"""Decide between 1.048 and 1048 for a version 1 model, which did not store its decimal mark.

Such a model did store each column's ends and deciles. They settle most cells, and no other row of
the scored file has a say.
"""

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Mask

# One mark before the last three digits may start the decimals, or may group the thousands.
HAS_TWO_READINGS = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}([^0-9.,eE][^.,]*|[eE][^0-9+-]*)?$"
# A reading is ruled out if it is this many times smaller or larger than every training value.
IMPLAUSIBLE_FACTOR = 10


def has_two_readings(text: pd.Series) -> Mask:
    """Mark the cells, such as 1,048 and $1.048, whose value depends on the decimal mark."""
    return text.str.fullmatch(HAS_TWO_READINGS).to_numpy(bool)


def likely_values(by_point: Floats, by_comma: Floats, training_quantiles: Floats) -> Floats:
    """Choose each cell's value from its two readings. It is NaN if the choice stays open.

    `training_quantiles` are the lowest training value, the deciles, and the highest.
    """
    has_point = np.abs(by_point) < np.abs(by_comma)
    fraction = np.where(has_point, by_point, by_comma)
    thousands = np.where(has_point, by_comma, by_point)

    sizes = np.abs(training_quantiles)
    spans_zero = training_quantiles[0] < 0 < training_quantiles[-1]
    least = 0.0 if spans_zero else sizes.min() / IMPLAUSIBLE_FACTOR
    most = sizes.max() * IMPLAUSIBLE_FACTOR
    may_be_fraction = np.abs(fraction) >= least
    may_be_thousands = (np.abs(thousands) >= least) & (np.abs(thousands) <= most)

    if _had_three_decimals(training_quantiles):
        may_be_thousands &= ~may_be_fraction
    else:
        # Programs write 1.048 for a fraction, so it takes more evidence to read that as 1048.
        is_new_record = np.abs(thousands) > sizes.max()
        may_be_thousands &= ~(may_be_fraction & has_point & is_new_record)
        is_unusually_small = np.abs(fraction) < sizes[1:-1].min()
        if _fit_decimals(training_quantiles, 2):
            may_be_fraction &= ~(may_be_thousands & (is_unusually_small | ~has_point))

    values = np.where(may_be_fraction, fraction, thousands)
    return np.where(may_be_fraction != may_be_thousands, values, np.nan)


def _had_three_decimals(quantiles: Floats) -> bool:
    """The ends are training values. A decile lies between two, and may have one decimal more."""
    return not (_fit_decimals(quantiles[[0, -1]], 2) and _fit_decimals(quantiles, 3))


def _fit_decimals(values: Floats, decimals: int) -> bool:
    return bool(np.allclose(values, values.round(decimals), rtol=1e-12, atol=1e-9))
