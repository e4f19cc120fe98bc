"""Names for the kinds of array that the package passes around, and small operations on them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # (rows, columns): a float64 array or a SciPy CSR array


def dense(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()


def deal(cards: Floats, hands: int) -> Floats:
    """Deal out piles of cards in turn. Returns the share of each pile in each hand."""
    last, hand = cards.cumsum(), np.arange(hands)[:, None]
    return ((last + hand) // hands - (last - cards + hand) // hands) / cards


def significant(values: Floats, digits: int) -> Floats:
    return np.reshape([float(f"{value:.{digits}g}") for value in values.flat], values.shape)
