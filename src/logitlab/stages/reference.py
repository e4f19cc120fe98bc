"""Fit scikit-learn to the same objective, and fail if a converged fit disagrees with it."""

from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.evaluation.reference import ReferenceComparison, compare
from logitlab.files import round_for_hashing
from logitlab.fitting.penalty import PenaltyChoice
from logitlab.fitting.result import TrainingResult
from logitlab.stages import Build
from logitlab.stages.prepared import prepared_rows

GAP_DIGITS = 3  # The gaps are mostly rounding error, so their later digits vary by processor.


def run(settings: Settings, build: Build) -> None:
    design = prepared_rows(settings, build).design
    model = build.read("train", TrainingResult).model
    penalty = build.read("tune", PenaltyChoice).penalty
    unrounded = compare(design, model, penalty, settings).model_dump()
    comparison = ReferenceComparison(**round_for_hashing(unrounded, GAP_DIGITS))
    build.write("reference", comparison)
    if comparison.verdict == "disagrees":
        raise UserError(
            "The fit claims to have converged, but it disagrees with scikit-learn: by "
            f"{comparison.objective_gap:.2g} of the objective and up to "
            f"{comparison.probability_gap:.2g} in probability. Try optimizer=newton."
        )
