"""Checked, validated, tracked and reproducible logistic regression."""

from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logitlab.model.estimator import LogisticRegression
    from logitlab.scoring.predictor import Predictor

__all__ = ["LogisticRegression", "load"]


def load(model: str | PathLike[str] | None = None) -> "Predictor":
    """Open a results folder, a `model.json` or an MLflow URI, or else the pipeline's model.

    The result scores raw rows, as in `logitlab.load("results").predict(frame, reasons=3)`.
    """
    from logitlab.pipeline.workspace.models import find_model
    from logitlab.pipeline.workspace.project import Project
    from logitlab.scoring.predictor import Predictor  # pandas is slow to import

    name = None if model is None else fspath(model)
    return Predictor(find_model(Project.find(), name))


def __getattr__(name: str) -> Any:
    """Import the estimator on first use, so that the command line's help is instant."""
    if name != "LogisticRegression":
        raise AttributeError(f"module 'logitlab' has no attribute '{name}'")
    from logitlab.model.estimator import LogisticRegression

    return LogisticRegression
