"""Kernels are the sums over blocks of rows that training spends its time in.

`beta` is (logits, 1 + columns) with the intercept first, for X in its own units.
"""

from logitlab.model.kernels.derivatives import hessian, loss_and_gradient
from logitlab.model.kernels.gram import SMALL, Gram

__all__ = ["SMALL", "Gram", "hessian", "loss_and_gradient"]
