"""This module names the kinds of array that the package uses, and has small operations on them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # (rows, columns): a float64 array or a SciPy CSR array

EXACT_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # 1e23 is not a float
SHIFT_ERROR = 1e-14  # a generous bound on the relative error of a logarithm and a product


def dense(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()


def significant(values: Floats, digits: int) -> Floats:
    """Round each value to this many significant digits, as printing and reading it would.

    A whole number over an exact power of ten is the nearest float to that decimal. Only the few
    values for which that does not settle the matter are really printed.
    """
    rounded = np.array(values, float, order="C").ravel()
    positions = np.flatnonzero(np.isfinite(rounded) & (rounded != 0))
    numbers = rounded[positions]
    decimals = digits - 1 - np.floor(np.log10(np.abs(numbers))).astype(int)
    has_exact_power = (decimals >= 0) & (decimals < len(EXACT_POWERS_OF_TEN))
    powers = EXACT_POWERS_OF_TEN[decimals * has_exact_power]
    shifted = numbers * powers
    whole = np.rint(shifted)
    rounded[positions] = whole / powers
    is_near_tie = 0.5 - np.abs(shifted - whole) <= SHIFT_ERROR * 10.0**digits
    is_unsettled = is_near_tie | ~has_exact_power
    rounded[positions[is_unsettled]] = [
        float(f"{number:.{digits}g}") for number in numbers[is_unsettled]
    ]
    return rounded.reshape(values.shape)
