"""Fit scikit-learn to the same objective, and fail if a converged fit disagrees with it."""

from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.evaluation.reference import compare
from logitlab.files import read_json, settled, write_json
from logitlab.pipeline.stages import Build
from logitlab.recipe.design import Design
from logitlab.recipe.model import Model
from logitlab.recipe.penalty import Choice


def run(settings: Settings, build: Build) -> None:
    comparison = compare(
        Design.learn(Table.load(build["prepare"]), settings.features),
        Model.load(build["train"] / "model.json"),
        Choice(**read_json(build["tune"] / "penalty.json")).penalty,
        settings,
    )
    write_json(build["reference"] / "reference.json", settled(comparison, digits=3))
    if comparison["verdict"] == "disagrees":
        raise UserError(
            "The fit claims to have converged, but it disagrees with scikit-learn: by "
            f"{comparison['objective_gap']:.2g} of the objective and up to "
            f"{comparison['probability_gap']:.2g} in probability. Try optimizer=newton."
        )
