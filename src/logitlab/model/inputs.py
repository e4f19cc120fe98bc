"""These functions check and convert the estimator's X, y and weights, and never modify them.

Several messages use scikit-learn's wording, because its estimator checks look for it.
"""

import sys
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.errors import UserError

# Labels up to this value can be counted in a small table, which is faster than sorting them.
LARGEST_CLASS_NUMBER = 999


def sklearn_class(name: str, otherwise: type) -> Any:
    """Return scikit-learn's exception or warning of this name, if the caller has loaded it.

    Such a caller may want to catch it. Nobody else should pay for importing scikit-learn.
    """
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


def column_names(X: Any) -> np.ndarray | None:
    """Return the column names of a data frame, or None unless all of them are text."""
    if not hasattr(X, "columns"):
        return None
    names = np.asarray(X.columns, dtype=object)
    return names if all(isinstance(name, str) for name in names) else None


def as_matrix(X: Any) -> Matrix:
    """Return X in float64, as a dense or a CSR array.

    NaN is not looked for here. The first pass over the rows finds it at no extra cost.
    """
    if not sparse.issparse(X):
        X = np.asarray(X)
    if X.dtype.kind == "c":
        raise UserError("Complex data not supported.")
    if X.ndim != 2:
        raise UserError(f"X has shape {X.shape}. Reshape your data to (rows, columns).")
    for size, unit in zip(X.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise UserError(
                f"X has 0 {unit}(s) (shape={X.shape}) while a minimum of 1 is required."
            )
    if sparse.issparse(X):
        # A change of type may sort the indices in place, so it must work on a copy.
        return sparse.csr_array(X.tocsr(copy=X.dtype != float), dtype=float)
    X = X.astype(float, copy=False)
    has_contiguous_axis = X.itemsize in X.strides  # Fast matrix products need one.
    return X if has_contiguous_axis else X.copy()


def as_classes(y: Any, rows: int) -> tuple[np.ndarray, Ints]:
    """Return the sorted labels, and each row's position among them."""
    if y is None:
        raise UserError("LogisticRegression requires y to be passed, but the target y is None.")
    y = np.asarray(y)
    if y.shape == (rows, 1):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, sklearn_class("DataConversionWarning", UserWarning), stacklevel=3)
        y = y.ravel()
    if y.shape != (rows,):
        raise UserError(f"X has {rows} rows, but y has shape {y.shape}.")
    class_count = _count_if_numbered(y)
    if class_count:
        return np.arange(class_count, dtype=y.dtype), y.astype(np.intp, copy=False)
    if y.dtype.kind in "fO":
        is_nan = y != y
        is_none = np.equal(y, None)  # type: ignore[call-overload]
        if (is_nan | is_none).any():
            raise UserError("y contains NaN or None.")
    classes, positions = np.unique(y, return_inverse=True)
    if y.dtype.kind == "f" and not (np.isfinite(classes) & (classes == classes.round())).all():
        raise UserError("Unknown label type: y is continuous or infinite, and must hold classes.")
    return classes, positions


def _count_if_numbered(y: np.ndarray) -> int | None:
    """Return the number of classes if the labels are 0, 1, 2 and so on, with none left out."""
    if y.dtype.kind != "i" or y.min() != 0:
        return None
    largest = int(y.max())
    if largest > LARGEST_CLASS_NUMBER:
        return None
    if largest == 1 or np.bincount(y).all():
        return largest + 1
    return None


def as_weights(weight: Any, rows: int) -> Floats | None:
    """Return the weights in float64, or None if there are none."""
    if weight is None:
        return None
    weight = np.asarray(weight, dtype=float)
    if weight.shape != (rows,):
        raise UserError(f"X has {rows} rows, but sample_weight has shape {weight.shape}.")
    if not (np.isfinite(weight).all() and weight.min() >= 0 and weight.any()):
        raise UserError("Sample weights must be finite, not negative, and not all zero.")
    return weight
