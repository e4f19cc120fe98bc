"""Kernels are the sums over blocks of rows that training spends its time in.

`beta` is (logits, 1 + columns) with the intercept first, for X in its own units.
"""

from logitlab.model.kernels.derivatives import hessian, loss_and_gradient
from logitlab.model.kernels.gram import SMALL, gram_of

__all__ = ["SMALL", "gram_of", "hessian", "loss_and_gradient"]
