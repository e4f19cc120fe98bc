"""Score the predictions, and gather everything into a results folder."""

import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from logitlab.config import Settings
from logitlab.errors import override, shell_word
from logitlab.evaluation.metrics import baseline, score
from logitlab.evaluation.predictions import Predictions
from logitlab.evaluation.resampling import Validation, describe
from logitlab.evaluation.thresholds import choose_threshold
from logitlab.files import fingerprint, md5, read_json, round_for_hashing, write_json, write_text
from logitlab.io.writing import write_csv
from logitlab.model.training import Status
from logitlab.scoring.model import Model
from logitlab.stages import Build
from logitlab.table.table import Table

SAMPLED = (
    "Types, imputation, scaling, checks, the penalty and in-sample scores come from a seeded "
    "sample of {:,} rows, drawn from every file. Counts, the fit and the holdout use all rows."
)


def run(settings: Settings, build: Build) -> None:
    """A fit that failed leaves its curves and its reason, and no model."""
    table, folder = Table.load(build["prepare"]), build["report"]
    fit, validation = read_json(build["train"] / "fit.json"), Validation.load(build["validate"])
    if validation.failure and fit["status"] != Status.DIVERGED:
        fit |= {"status": Status.DIVERGED, "message": validation.failure}
    about = _about(settings, build, table, fit)
    shutil.copy(build["check"] / "checks.json", folder)
    by_key = {"train_log_loss": fit["curve"], "val_log_loss": validation.curve}
    curves = pd.DataFrame({key: pd.Series(own, dtype=float) for key, own in by_key.items()}).ffill()
    write_csv(curves.reset_index(names="step"), folder / "curves.csv")
    if fit["status"] in (Status.DIVERGED, Status.SEPARATED):
        write_json(folder / "run.json", about)
        return

    model, classes = Model.load(build["train"] / "model.json"), table.schema.classes
    fitted = Predictions.of(model.log_probabilities(table.features), table)
    shown = validation.predictions.held_out() if validation.predictions else fitted
    threshold, about["threshold"] = choose_threshold(shown, settings.decision)
    model = model.model_copy(update={"threshold": threshold})
    model.save(folder / "model.json")
    shutil.copy(build["train"] / "coefficients.csv", folder)

    scores = apparent = score(fitted, classes, threshold)
    scored, metrics = fitted, {}
    if validation.predictions:
        scores = validation.scores(apparent, classes, settings.decision, threshold)
        scored, metrics = next(validation.predictions.repeats()), scores.flat()
        about["folds"] = _hash(shown.rows)
        about["block_losses"] = round_for_hashing(shown.block_losses())
    unaided = score(baseline(scored, model.class_counts), classes, threshold)
    metrics |= unaided.flat("baseline_", intervals=False) | apparent.flat("train_", intervals=False)
    metrics |= {f"train_{key}": value for key, value in fit["statistics"].items()}
    metrics |= {
        f"reference_{k}_gap": about["reference"][f"{k}_gap"] for k in ("objective", "probability")
    }
    metrics["train_log_loss"] = fit["curve"][-1]
    if len(classes) == 2:
        metrics["threshold"] = threshold
    about["validation"] = describe(validation, settings.validation.name, table)
    write_json(
        folder / "metrics.json",
        round_for_hashing({k: v for k, v in metrics.items() if pd.notna(v)}),
    )
    write_json(folder / "run.json", about)
    if build.with_page:
        from logitlab.report.page import Page  # Matplotlib is slow to import

        findings, command = read_json(folder / "checks.json")["findings"], _command(settings)
        coefficients = _read_coefficients(folder / "coefficients.csv")
        facts = table.read_log, findings, about, command, fit["statistics"], curves
        page = Page(model, coefficients, shown, scores, unaided, *facts)
        write_text(folder / "report.html", page.html())


def _about(settings: Settings, build: Build, table: Table, fit: dict[str, Any]) -> dict[str, Any]:
    data_md5 = md5(build.source)
    return {
        "status": fit["status"],
        "message": fit["message"],
        "source": table.source,
        "rows": table.read_log.rows_used,
        "sample": SAMPLED.format(len(table)) * (table.fraction < 1),
        "target": table.schema.target,
        "classes": table.schema.classes,
        "penalty": read_json(build["tune"] / "penalty.json"),
        "inference": fit["inference"],
        "reference": read_json(build["reference"] / "reference.json"),
        "data_md5": data_md5,
        # Scores compare only between runs that predict the same outcomes of the same rows.
        "dataset": fingerprint([data_md5, table.schema.target, _hash(table.rows[["y", "weight"]])]),
        "settings": settings.flat(),
    }


def _hash(rows: pd.DataFrame) -> str:
    rows = rows.assign(y=pd.factorize(rows["y"])[0])  # whichever class is the event
    return f"{pd.util.hash_pandas_object(rows).sum():x}"


def _read_coefficients(path: Path) -> pd.DataFrame:
    table = pd.read_csv(
        path, dtype={"class": str, "term": str}, keep_default_na=False, na_values=[""]
    )
    for name in ("class", "term"):  # without the apostrophe that guards a spreadsheet
        table[name] = table[name].str.replace(r"^'([=+@-])", r"\1", regex=True)
    return table


def _command(settings: Settings) -> str:
    """Every setting is spelt out, so that it does not matter what `conf/` holds by then."""
    flat = settings.flat()
    path, target = Path(flat.pop("data.path")).name, flat.pop("data.target")
    words = ["logitlab run", shell_word(path), "--target", shell_word(target)]
    if reference := flat.pop("data.reference"):
        flat["data.reference"] = [f"{column}={level}" for column, level in reference.items()]
    said = (k for k, v in flat.items() if v not in (None, []) or k == "optimizer.batch_size")
    return " ".join(words + [override(key, flat[key]) for key in said])
