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


def deal(counts: Floats, folds: int) -> Floats:
    """Share each row's count of observations among the folds, as evenly as whole numbers allow.

    The observations are lined up row after row, and go to the folds in turn. The result has the
    shape (folds, rows), and holds the share of each row's count that each fold gets.
    """
    ends = counts.cumsum()
    starts = ends - counts
    offsets = np.arange(folds)[:, None]
    received = (ends + offsets) // folds - (starts + offsets) // folds
    return received / counts


def significant(values: Floats, digits: int) -> Floats:
    """Round each value to this many significant digits."""
    return np.reshape([float(f"{value:.{digits}g}") for value in values.flat], values.shape)
