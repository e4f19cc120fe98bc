"""Inference gives standard errors, tests and intervals for a maximum-likelihood or Firth fit."""

from logitlab.model.inference.coefficients import (
    Inference,
    NotValid,
    infer,
    profiled,
    separating_coefficients,
)

__all__ = ["Inference", "NotValid", "infer", "profiled", "separating_coefficients"]
