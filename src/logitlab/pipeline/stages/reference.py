"""Fit scikit-learn to the same objective, and fail if a converged fit disagrees with it."""

from logitlab.analysis.evaluation.reference import compare
from logitlab.analysis.fitting.penalty import PenaltyChoice
from logitlab.analysis.fitting.result import TrainingResult
from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.model.threads import one_blas_thread
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.prepared import prepared_rows


def run(settings: Settings, build: Build) -> None:
    design = prepared_rows(settings, build).design
    model = build.read("train", TrainingResult).model
    penalty = build.read("tune", PenaltyChoice).penalty
    with one_blas_thread():  # these problems are small, and a busy core would stall a second thread
        comparison = compare(design, model, penalty, settings)
    build.write("reference", comparison)
    if comparison.verdict == "disagrees":
        raise UserError(
            "The fit claims to have converged, but it disagrees with scikit-learn: by "
            f"{comparison.objective_gap:.2g} of the objective and up to "
            f"{comparison.probability_gap:.2g} in probability. Try optimizer=newton."
        )
