"""Fit the delivered model on all rows."""

from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.evaluation.curves import Curve
from logitlab.files import read_json, settled, write_json, write_text
from logitlab.model.strategies import strategy_for
from logitlab.model.training import train
from logitlab.pipeline.stages import Build
from logitlab.recipe.coefficients import coefficient_table
from logitlab.recipe.design import Design
from logitlab.recipe.fitting import model_from, training_from
from logitlab.recipe.penalty import Choice


def run(settings: Settings, build: Build) -> None:
    design = Design.learn(Table.load(build["prepare"]))
    penalty = Choice(**read_json(build["tune"] / "penalty.json")).penalty
    strategy = strategy_for(settings.strategy.name, len(design.table.schema.classes))
    curve = Curve(strategy, design.X, design.table)
    fit = train(design.objective(strategy, penalty), training_from(settings.optimizer), curve)
    model, folder = model_from(design, fit, settings.strategy.name), build["train"]
    model.save(folder / "model.json")
    table = coefficient_table(model, penalty)
    write_text(folder / "coefficients.csv", table.to_csv(index=False, lineterminator="\n"))
    about = {"status": fit.status, "message": fit.message, "curve": curve.losses}
    write_json(folder / "fit.json", settled(about))
