"""Inference gives standard errors, tests and intervals for a maximum-likelihood or Firth fit."""

from logitlab.model.inference.coefficients import (
    Inference,
    LongTails,
    NotValid,
    infer,
    profiled,
    with_long_tails,
)

__all__ = ["Inference", "LongTails", "NotValid", "infer", "profiled", "with_long_tails"]
