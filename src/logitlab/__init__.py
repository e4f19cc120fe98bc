"""Checked, validated, tracked and reproducible logistic regression."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logitlab.model.estimator import LogisticRegression

__all__ = ["LogisticRegression"]


def __getattr__(name: str) -> Any:
    """Import the estimator on first use, so that the command line's help is instant."""
    if name != "LogisticRegression":
        raise AttributeError(f"module 'logitlab' has no attribute '{name}'")
    from logitlab.model.estimator import LogisticRegression

    return LogisticRegression
