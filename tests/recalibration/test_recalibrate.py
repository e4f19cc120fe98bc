"""`logitlab recalibrate` is used as a user would, and its model is then scored and promoted."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import coefficients, load, patients, table_of

from logitlab.analysis.recalibration.refit import logits_of, refit
from logitlab.cli import main
from logitlab.errors import UserError
from logitlab.report.page import Page
from logitlab.scoring.model import Model

UNTRACKED = "tracking.enabled=false"
REAL_PAGE = Page.html


def elsewhere(rows=500, seed=1):
    """In this hospital the illness is rarer, and the predictors matter less."""
    frame = patients(rows, seed)
    z = 0.03 * (frame.age - 50) - 0.2 * (frame.dose - 5) + 0.4 * (frame.ward == "west") - 1.3
    is_ill = np.random.default_rng(seed + 100).random(rows) < expit(z)
    return frame.assign(ill=np.where(is_ill, "yes", "no"))


@pytest.fixture(autouse=True)
def without_the_page():
    with patch.object(Page, "html", lambda _: ""):
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """This folder holds train.csv, and in results/ a model that is set to find 80% of the ill."""
    folder = tmp_path_factory.mktemp("trained")
    patients().to_csv(folder / "train.csv", index=False)
    words = ["train.csv", "--target", "ill", "penalty=none", "validation=none", UNTRACKED]
    with pytest.MonkeyPatch.context() as monkeypatch, patch.object(Page, "html", lambda _: ""):
        monkeypatch.chdir(folder)
        assert main(["run", *words, "decision.recall=0.8"]) == 0
    return folder


@pytest.fixture
def project(cli, trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)


def recalibrate(cli, frame, *words, out="local", status=0):
    frame.to_csv("local.csv", index=False)
    return cli("recalibrate", "local.csv", "--out", out, UNTRACKED, *words, status=status)


def assert_line_is_scikit_learns(cli, frame, weight, clusters):
    """Compare the line with scikit-learn's, and its interval with the textbook sandwich."""
    z = logit(cli.predict(frame).filter(like="probability_").iloc[:, -1].to_numpy())
    y = (frame.ill == "yes").to_numpy()
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    reference.fit(z[:, None], y, weight)
    X = np.c_[np.ones(len(z)), z]
    p = reference.predict_proba(z[:, None])[:, 1]
    bread = np.linalg.inv(X.T * (weight * p * (1 - p)) @ X)
    sums = pd.DataFrame(X * (weight * (y - p))[:, None]).groupby(clusters).sum().to_numpy()
    variances = (bread @ sums.T @ sums @ bread).diagonal() * len(sums) / (len(sums) - 1)
    estimates = np.append(reference.intercept_, reference.coef_)
    highs = estimates + stats.t.ppf(0.975, len(sums) - 1) * np.sqrt(variances)

    metrics = load("local/metrics.json")
    keys = ["recalibration_intercept", "recalibration_slope"]
    assert [metrics[key] for key in keys] == pytest.approx(estimates, abs=1e-6)
    assert [metrics[f"{key}_high"] for key in keys] == pytest.approx(highs, abs=1e-6)
    assert metrics["old_log_loss"] == pytest.approx(log_loss(y, expit(z), sample_weight=weight))
    return p


def test_new_model_is_the_independent_fit_folded_into_the_equation(cli, project):
    frame = elsewhere()
    with patch.object(Page, "html", REAL_PAGE):
        printed = recalibrate(cli, frame)
    expected = assert_line_is_scikit_learns(cli, frame, np.ones(500), np.arange(500))
    scored = cli.predict(frame, "--model", "local")
    assert scored.probability_yes.to_numpy() == pytest.approx(expected, abs=1e-7)

    metrics = load("local/metrics.json")
    assert metrics["train_log_loss"] < metrics["log_loss"] < metrics["old_log_loss"]
    page = Path("local/report.html").read_text(encoding="utf-8")
    for key in ("recalibration_slope_low", "old_log_loss"):
        assert f"{metrics[key]:.3f}" in page
    assert load("local/model.json")["class_counts"] == frame.ill.value_counts().tolist()
    equation = coefficients("local")
    assert equation.estimate.tolist() == pytest.approx(load("local/model.json")["coefficients"][0])
    assert equation[["se", "p", "ci_low"]].isna().all(axis=None)
    assert "for a recall of 0.8" in printed
    assert (scored.prediction[frame.ill == "yes"] == "yes").mean() == pytest.approx(0.8, abs=0.03)

    printed = recalibrate(cli, frame, "--model", "local", "decision.threshold=0.3", out="again")
    assert "was recalibrated on this file" in printed
    assert load("again/metrics.json")["recalibration_slope"] == pytest.approx(1)
    assert load("again/model.json")["threshold"] == 0.3


def test_sampling_weights_and_groups_are_respected(cli):
    def surveyed(frame):
        weight = np.random.default_rng(0).uniform(0.5, 3, len(frame)).round(2)
        return frame.assign(weight=weight, home=np.arange(len(frame)) // 10)

    roles = ["data.weight=weight", "data.weight_kind=sampling", "data.group=home"]
    cli.fit(surveyed(patients()), "ill", "penalty=none", *roles)
    frame = surveyed(elsewhere())
    recalibrate(cli, frame)
    assert_line_is_scikit_learns(cli, frame, frame.weight.to_numpy(), frame.home.to_numpy())
    assert "only 1 group" in recalibrate(cli, frame.assign(home=7))


def test_trials_count_as_their_rows(cli):
    doses = pd.DataFrame({"dose": range(6), "trials": 40})
    counts = ["data.trials=trials", "penalty=none"]
    cli.fit(doses.assign(ill=[3, 7, 14, 22, 30, 36]), "ill", *counts)
    events = [2, 3, 5, 9, 12, 19]
    recalibrate(cli, doses.assign(ill=events))
    outcomes = [np.where(np.arange(40) < count, "yes", "no") for count in events]
    rows = pd.DataFrame({"dose": np.repeat(range(6), 40), "ill": np.concatenate(outcomes)})
    assert_line_is_scikit_learns(cli, rows, np.ones(240), np.arange(240))


def test_rows_without_an_outcome_shift_no_other_cell(cli, project):
    frame = elsewhere().astype({"dose": object})
    frame.loc[[3, 10], "dose"] = "spilt"
    frame.loc[::5, "ill"] = None
    recalibrate(cli, frame)
    recalibrate(cli, frame.dropna(), out="labelled")
    with_blanks, without = (Model.load(Path(out, "model.json")) for out in ("local", "labelled"))
    assert with_blanks.coefficients == without.coefficients
    assert with_blanks.profiles == without.profiles


def test_noise_scores_as_noise(trained):
    """In sample a line always beats no predictors. Out of sample, on noise, it must not."""
    model = Model.load(trained / "results" / "model.json")
    table = table_of(patients(100, seed=1), "ill", positive="yes")
    no_predictors = stats.entropy(table.class_weights)
    rng = np.random.default_rng(0)
    losses = []
    for _ in range(30):
        noise = replace(table, rows=table.rows.assign(y=rng.permutation(table.y)))
        with suppress(UserError):  # About half have a slope below 0.
            refitted = refit(model, noise, logits_of(model, noise), folds=5, seed=0)
            assert refitted.curve[-1] < no_predictors
            losses.append(refitted.held_out.losses.mean())
    assert 8 < len(losses) < 22
    assert np.mean(losses) > no_predictors


def test_rows_that_cannot_bear_a_recalibration_are_refused(cli, project):
    frame = elsewhere()
    reversed_outcomes = frame.assign(ill=frame.ill.map({"yes": "no", "no": "yes"}))
    assert "no better than guessing" in recalibrate(cli, reversed_outcomes, status=2)
    assert 'no row has "yes"' in recalibrate(cli, frame.assign(ill="no"), status=2)
    assert "at least 10" in recalibrate(cli, frame[:20], status=2)
    assert "is the file that the model was trained on" in recalibrate(cli, patients(), status=2)
    assert "Every row" in recalibrate(cli, patients()[::-2], status=2)
    assert "penalty=ridge" in recalibrate(cli, frame, "penalty=ridge", status=2)
    two_rules = ["decision.recall=0.9", "decision.precision=0.5"]
    assert "Set only one" in recalibrate(cli, frame, *two_rules, status=2)
    assert not Path("local").exists()


def test_training_rows_are_left_out_and_separated_rows_keep_the_slope(cli, project):
    frame = elsewhere(200)
    frame["ill"] = np.where(cli.predict(frame).probability_yes > 0.6, "yes", "no")
    assert "held at 1" in recalibrate(cli, pd.concat([patients(), frame]))
    assert 190 < load("local/run.json")["rows"] <= 200
    assert load("local/metrics.json")["recalibration_slope"] == 1
    assert "recalibration_slope_low" not in load("local/metrics.json")


def test_no_model_and_no_file_of_the_users_is_replaced(cli, project):
    frame = elsewhere()
    assert "being recalibrated" in recalibrate(cli, frame, out="results", status=2)
    shutil.copy("results/model.json", "lone.json")
    Path("local").mkdir()
    Path("local/report.html").write_text("mine")
    assert "did not write" in recalibrate(cli, frame, status=2)
    Path("local/report.html").rename("local/mine.html")
    assert "taken to be new" in recalibrate(cli, frame, "--model", "lone.json")
    assert Path("local/mine.html").read_text() == "mine"
    assert "trained model" in recalibrate(cli, frame, "--model", "local", out="results", status=2)
    assert load("results/model.json") == load("lone.json")


def test_model_with_a_derived_column_is_recalibrated_promoted_and_scored(cli, mlflow_client):
    Path("features.py").write_text(
        'def dose_a_year(rows):\n    return rows["dose"] / rows["age"]\n'
    )
    derived = ["features.file=features.py", "features.derived=[dose_a_year]", "penalty=none"]
    cli.fit(patients(), "ill", "tracking.enabled=true", "validation=holdout", *derived)
    Path("features.py").unlink()
    cli("promote")
    champion = "models:/logitlab@champion"
    elsewhere().to_csv("local.csv", index=False)
    assert "MLflow: run" in cli("recalibrate", "local.csv", "--model", champion, "--out", "local")

    refusal = cli("promote", "local", "--on", "local.csv", status=2)
    assert "the challenger was recalibrated on" in refusal
    everything = pd.concat([elsewhere(seed=2), patients(), elsewhere()])
    everything.to_csv("all.csv", index=False)
    printed = cli("promote", "local", "--on", "all.csv", "--name", "second")
    assert 900 <= int(printed.partition("leaving out ")[2].split()[0]) < 910

    assert "better than the champion on the rows of its recalibration" in cli("promote", "local")
    frame = elsewhere(20, seed=3)
    assert cli.predict(frame, "--model", champion).equals(cli.predict(frame, "--model", "local"))
