"""Fit scikit-learn to the same objective, and fail if a converged fit disagrees with it."""

from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.evaluation.reference import compare
from logitlab.files import read_json
from logitlab.fitting.design import Design
from logitlab.fitting.penalty import PenaltyChoice
from logitlab.scoring.model import Model
from logitlab.stages import Build
from logitlab.table.table import Table


def run(settings: Settings, build: Build) -> None:
    comparison = compare(
        Design.learn(Table.load(build["prepare"]), settings.features),
        Model.load(build["train"] / "model.json"),
        PenaltyChoice(**read_json(build["tune"] / "penalty.json")).penalty,
        settings,
    )
    comparison.save(build["reference"])
    if comparison.verdict == "disagrees":
        raise UserError(
            "The fit claims to have converged, but it disagrees with scikit-learn: by "
            f"{comparison.objective_gap:.2g} of the objective and up to "
            f"{comparison.probability_gap:.2g} in probability. Try optimizer=newton."
        )
