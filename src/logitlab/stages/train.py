"""Fit the delivered model on all rows."""

from logitlab.config import Settings
from logitlab.evaluation.curves import Curve
from logitlab.files import read_json, round_for_hashing, write_json
from logitlab.fitting.coefficients import coefficients
from logitlab.fitting.design import Design
from logitlab.fitting.fit import fit_objective, model_from
from logitlab.fitting.penalty import PenaltyChoice
from logitlab.io.writing import write_csv
from logitlab.model.firth import objective_for
from logitlab.progress import Progress
from logitlab.stages import Build
from logitlab.stages.sources import source_of


def run(settings: Settings, build: Build) -> None:
    penalty, folder = (
        PenaltyChoice(**read_json(build["tune"] / "penalty.json")).penalty,
        build["train"],
    )
    with source_of(settings, build).opened() as source, Progress("Training") as progress:
        design = Design.learn(source.table, settings.features)
        objective = objective_for(source.training_rows(design), penalty, design.scaling)
        curve = Curve(objective, progress)
        fit = fit_objective(design, objective, settings, curve)
        model, losses = model_from(design, fit, settings.strategy.name), curve.losses()
        found = coefficients(model, design.table, objective, fit, settings.inference)
    model.save(folder / "model.json")
    write_csv(found.table, folder / "coefficients.csv")
    about = {
        "status": fit.status,
        "message": fit.message,
        "inference": found.method,
        "statistics": found.statistics,
        "curve": losses,
    }
    write_json(folder / "fit.json", round_for_hashing(about))
