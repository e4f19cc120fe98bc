"""What the estimator accepts as X, y and weights. Nothing that it is given is modified."""

import sys
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.errors import UserError


def conventional(name: str, otherwise: type) -> Any:
    """scikit-learn's class of this name, for a caller who has loaded it and may catch it."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


def as_matrix(X: Any) -> Matrix:
    """float64, dense or CSR. NaN is found by the first pass, and costs none of its own."""
    X = X if sparse.issparse(X) else np.asarray(X)
    if X.dtype.kind == "c":
        raise UserError("Complex data not supported.")
    if X.ndim != 2:
        raise UserError(f"X has shape {X.shape}. Reshape your data to (rows, columns).")
    for size, what in zip(X.shape, ("sample", "feature"), strict=True):
        if not size:
            raise UserError(
                f"X has 0 {what}(s) (shape={X.shape}) while a minimum of 1 is required."
            )
    if sparse.issparse(X):
        return sparse.csr_array(X.tocsr() if X.dtype == float else X.tocsr(copy=True), dtype=float)
    X = X.astype(float, copy=False)
    return X if X.itemsize in X.strides else X.copy()


def as_classes(y: Any, rows: int) -> tuple[np.ndarray, Ints]:
    """The sorted labels, and each row's position among them."""
    if y is None:
        raise UserError("LogisticRegression requires y to be passed, but the target y is None.")
    y = np.asarray(y)
    if y.shape == (rows, 1):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, conventional("DataConversionWarning", UserWarning), stacklevel=3)
        y = y.ravel()
    if y.shape != (rows,):
        raise UserError(f"X has {rows} rows, but y has shape {y.shape}.")
    small = y.dtype.kind == "i" and y.min() == 0 and (top := int(y.max())) < 1000
    if small and (top == 1 or np.bincount(y).all()):  # numbered already, so nothing needs sorting
        return np.arange(top + 1, dtype=y.dtype), y.astype(np.intp, copy=False)
    if y.dtype.kind in "fO" and ((y != y) | np.equal(y, None)).any():  # type: ignore[call-overload]
        raise UserError("y contains NaN or None.")
    classes, positions = np.unique(y, return_inverse=True)
    if y.dtype.kind == "f" and not (np.isfinite(classes) & (classes == classes.round())).all():
        raise UserError("Unknown label type: y is continuous or infinite, and must hold classes.")
    return classes, positions


def as_weights(weight: Any, rows: int) -> Floats | None:
    if weight is None:
        return None
    weight = np.asarray(weight, dtype=float)
    if weight.shape != (rows,):
        raise UserError(f"X has {rows} rows, but sample_weight has shape {weight.shape}.")
    if not (np.isfinite(weight).all() and weight.min() >= 0 and weight.any()):
        raise UserError("Sample weights must be finite, not negative, and not all zero.")
    return weight
