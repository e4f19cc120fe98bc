"""This module names the kinds of array that the package uses, and has small operations on them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # (rows, columns): a float64 array or a SciPy CSR array


def dense(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()


def significant(values: Floats, digits: int) -> Floats:
    """Round each value to this many significant digits."""
    return np.reshape([float(f"{value:.{digits}g}") for value in values.flat], values.shape)
