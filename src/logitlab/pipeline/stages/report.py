"""Score the predictions, and gather everything into a results folder."""

import shutil

import pandas as pd

from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.evaluation.metrics import metrics
from logitlab.evaluation.resampling import Validation
from logitlab.files import md5, read_json, settled, write_json, write_text
from logitlab.model.training import Status
from logitlab.pipeline.stages import Build
from logitlab.recipe.model import Model


def run(settings: Settings, build: Build) -> None:
    """A fit that diverged leaves its curves and its reason, and no model."""
    table, folder = Table.load(build["prepare"]), build["report"]
    fit, validation = read_json(build["train"] / "fit.json"), Validation.load(build["validate"])
    reference = read_json(build["reference"] / "reference.json")
    if validation.failure and fit["status"] != Status.DIVERGED:
        fit |= {"status": Status.DIVERGED, "message": validation.failure}
    about = {
        "status": fit["status"],
        "message": fit["message"],
        "source": table.source,
        "rows": len(table),
        "target": table.schema.target,
        "classes": table.schema.classes,
        "penalty": read_json(build["tune"] / "penalty.json"),
        "reference": reference,
        "data_md5": md5(build.source),
        "settings": settings.flat(),
    }
    write_json(folder / "run.json", about)
    shutil.copy(build["check"] / "checks.json", folder)
    curves = {"train_log_loss": fit["curve"], "val_log_loss": validation.curve}
    frame = pd.DataFrame({key: pd.Series(curve, dtype=float) for key, curve in curves.items()})
    write_text(folder / "curves.csv", frame.ffill().to_csv(index_label="step", lineterminator="\n"))
    if fit["status"] == Status.DIVERGED:
        return

    threshold = settings.decision.threshold
    model = Model.load(build["train"] / "model.json").model_copy(update={"threshold": threshold})
    model.save(folder / "model.json")
    shutil.copy(build["train"] / "coefficients.csv", folder)
    in_sample = metrics(model.log_probabilities(table.features), table.y, table.weight, threshold)
    scores = validation.metrics(table, threshold)
    scores |= {f"train_{key}": value for key, value in in_sample.items()}
    scores |= {f"reference_{key}": reference[key] for key in ("objective_gap", "probability_gap")}
    write_json(folder / "metrics.json", settled(scores))
