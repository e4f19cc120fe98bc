"""Which models become the champion, with a real MLflow store."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import load, patients

from logitlab.analysis.evaluation.estimates import on_rows
from logitlab.analysis.evaluation.leaderboard import Entry, heading, ranked
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.run_record import RunRecord
from logitlab.pipeline.promotion.rules import contest_on_rows, skill_in_validation

TRACKED = ["tracking.enabled=true", "validation=cv", "validation.repeats=1", "penalty=none"]


def fit(cli, frame, name, *overrides):
    """Train on a file of this name, and return the run's id."""
    frame.to_csv(name, index=False)
    return cli.fit(name, "ill", *TRACKED, *overrides).partition("MLflow: run ")[2][:32]


def champion_run(client):
    return client.get_model_version_by_alias("logitlab", "champion").run_id


def test_a_first_champion_must_beat_no_predictors(cli, mlflow_client):
    shuffled = patients().assign(ill=patients(seed=5).ill)
    patients(seed=9).to_csv("new.csv", index=False)
    fit(cli, shuffled, "shuffled.csv")
    assert "does not beat a model with no predictors" in cli("promote", status=2)
    assert "does not beat" in cli("promote", "--on", "new.csv", status=2)
    assert not mlflow_client.search_registered_models()

    unvalidated = fit(cli, patients(), "train.csv", "validation=none")
    assert "--on FILE" in cli("promote", status=2)
    assert "logitlab serve --model" in cli("promote", "--on", "new.csv")
    assert champion_run(mlflow_client) == unvalidated


@pytest.mark.parametrize(("auc", "passes"), [(0.53, False), (0.57, False), (0.62, True)])
def test_a_log_loss_that_is_lower_by_luck_is_not_enough(auc, passes):
    metrics = {"log_loss": 0.690, "baseline_log_loss": 0.693}
    metrics |= {"roc_auc": auc, "roc_auc_low": auc - 0.06}
    entry = Entry({}, RunRecord("converged", settings={"validation": "cv"}), metrics)
    assert skill_in_validation(entry).passed == passes


def test_one_held_out_group_cannot_show_skill(cli):
    rows = patients().assign(clinic=lambda rows: rows.index % 3)
    fit(cli, rows, "clinics.csv", "data.group=clinic", "validation=holdout")
    assert "a single group was scored" in cli("promote", status=2)


def test_next_months_model_is_compared_on_rows_that_are_new_to_both(cli, mlflow_client):
    january, february, march = patients(), patients(seed=1), patients(seed=2)
    old = fit(cli, january, "export.csv", "data.exclude=[dose]")
    cli("promote")
    shutil.copytree("results", "old")
    both_months = pd.concat([january, february])
    new = fit(cli, both_months, "export.csv", "data.positive=no")
    refusal = cli("promote", status=2)
    assert all(words in refusal for words in ("other data", "--on FILE", "--force"))
    assert "was trained on" in cli("promote", "--on", "export.csv", status=2)
    january.sample(frac=0.5, random_state=0).to_parquet("part.parquet")
    assert "Every row" in cli("promote", "--on", "part.parquet", status=2)
    assert champion_run(mlflow_client) == old

    pd.concat([march, both_months]).to_csv("cumulative.csv", index=False, sep=";")
    printed = cli("promote", "--on", "cumulative.csv")
    assert champion_run(mlflow_client) == new
    assert "is gone" not in printed  # January is still the start of export.csv

    columns = ["age", "dose", "ward"]
    unseen = march[~march.set_index(columns).index.isin(both_months.set_index(columns).index)]
    assert f"on {len(unseen)} rows" in printed
    losses = []
    for folder in ("results", "old"):
        scored = cli.predict(unseen, "--model", folder)
        risk = scored.probability_yes
        losses.append(-np.log(np.where(scored.ill == "yes", risk, 1 - risk)))
    low, high = stats.ttest_rel(*losses).confidence_interval()
    assert f"{low:+.4f} to {high:+.4f}" in printed
    assert "worse than the champion" in cli("promote", old, "--on", "cumulative.csv", status=2)

    Path("export.csv").unlink()
    assert "Put it back" in cli("promote", old, "--on", "cumulative.csv", status=2)


def test_other_kinds_of_validation_are_neither_compared_nor_ranked_together(cli, mlflow_client):
    frame = patients().assign(day=range(400))
    fit(cli, frame, "train.csv", "data.exclude=[day]")
    cli("promote")
    fit(cli, frame, "train.csv", "data.exclude=[day]", "seed=1")
    assert "different folds" in cli("promote", status=2)
    fit(cli, frame, "train.csv", "data.time=day")
    assert re.search("out of time.*random folds.*--on FILE", cli("promote", status=2))
    assert "not ranked together" in cli("compare")
    assert list(pd.read_csv("outputs/compare/leaderboard.csv")["rank"]) == [1, 1, 2]


def test_seeds_and_numbers_of_folds_share_a_leaderboard():
    def entry(**settings):
        settings = {"validation": "cv"} | settings
        return Entry({}, RunRecord("converged", settings=settings, source="a.csv", dataset="a"))

    entries = [entry(), entry(seed=1), entry(**{"validation.folds": 10})]
    entries += [entry(**{"data.time": "day"}), entry(**{"data.group": "id"})]
    entries += [entry(validation=name) for name in ("holdout", "bootstrap", "none")]
    groups = ranked(entries)
    assert [len(group) for group in groups] == [3, 1, 1, 1, 1, 1]
    assert len({heading(group) for group in groups}) == 6


def test_a_crowded_registry_a_deleted_run_and_a_foreign_champion(cli, mlflow_client):
    for number in range(101):
        mlflow_client.create_registered_model(f"a{number}")
    first = fit(cli, patients(), "train.csv", "data.exclude=[dose]")
    cli("promote")
    mlflow_client.delete_run(first)
    second = fit(cli, patients(), "train.csv", "data.exclude=[ward]")
    assert "on the same folds" in cli("promote")

    mlflow_client.delete_run(second)
    mlflow_client._tracking_client.store._hard_delete_run(second)  # as `mlflow gc` does
    third = fit(cli, patients(3000, seed=1), "more.csv")
    assert "run was deleted" in cli("promote", status=2)
    assert "the champion was trained on" in cli("promote", "--on", "train.csv", status=2)
    patients(2000, seed=2).to_csv("new.csv", index=False)
    assert "the champion on the same rows" in cli("promote", "--on", "new.csv")

    foreign_run = mlflow_client.create_run("0").info.run_id
    for run_id in (None, foreign_run):
        version = mlflow_client.create_model_version("logitlab", "elsewhere", run_id).version
        mlflow_client.set_registered_model_alias("logitlab", "champion", version)
        assert "not logged by logitlab" in cli("promote", "--on", "new.csv", status=2)
        cli("promote", "--force")
        assert champion_run(mlflow_client) == third
    assert (
        load("results/run.json")["data_md5"]
        == (mlflow_client.get_model_version_by_alias("logitlab", "champion").tags["data.md5"])
    )


def predictions_of(risk, y, weight=1.0, unit=None, whole=True):
    unit = np.arange(len(y)) if unit is None else unit
    rows = pd.DataFrame({"y": y, "weight": weight, "unit": unit, "whole": whole})
    return Predictions(np.log([1 - risk, risk]), rows)


def test_the_paired_interval_respects_counts_and_groups():
    rng = np.random.default_rng(0)
    risk, other_losses = rng.uniform(0.1, 0.9, (2, 30))
    y, counts = rng.integers(2, size=30), rng.integers(2, 6, 30)
    plain = predictions_of(risk, y)

    counted = on_rows(predictions_of(risk, y, counts * 1.0, whole=False), other_losses)
    repeated = stats.ttest_rel(plain.losses.repeat(counts), other_losses.repeat(counts))
    assert (counted.low, counted.high) == pytest.approx(repeated.confidence_interval())

    copies = predictions_of(risk.repeat(4), y.repeat(4), unit=np.arange(30).repeat(4))
    grouped = on_rows(copies, other_losses.repeat(4))
    once = stats.ttest_rel(plain.losses, other_losses)
    assert (grouped.low, grouped.high) == pytest.approx(once.confidence_interval())


def test_models_of_different_events_are_not_compared():
    risk = np.full(3, 0.4)
    first, second = predictions_of(risk, [1, 0, 0]), predictions_of(risk, [0, 1, 0])
    assert "classes differ" in contest_on_rows(first, second).reason
