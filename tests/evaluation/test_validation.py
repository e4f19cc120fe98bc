"""Scores that can be trusted, from the whole pipeline."""

import numpy as np
import pandas as pd
import pytest
from fills import ridge_fill
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from support import coefficients, defaults, load, patients, settings_for, table_of

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.fit import fit_resample
from logitlab.analysis.fitting.penalty import choose_penalty
from logitlab.analysis.fitting.splits import cross_validation


def noise(rows, columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, columns)).round(3)).add_prefix("x")
    return frame.assign(y=rng.integers(0, 2, rows))


def test_noise_scores_as_noise(cli):
    cli.fit(noise(300, 200), "y", "validation=cv")
    scores = load("results/metrics.json")
    assert scores["roc_auc_low"] < 0.5 < scores["roc_auc_high"]
    assert scores["log_loss"] == pytest.approx(scores["baseline_log_loss"], abs=0.015)


def test_cross_validation_repeats_the_recipe_in_each_fold(cli):
    frame = patients(600)[["age", "dose", "ill"]]
    frame.loc[::4, "dose"] = None
    cli.fit(frame, "ill", "validation=cv", "penalty=ridge", "penalty.strength=0.2")
    X, risk = frame[["age", "dose"]], np.empty(600)
    for split in cross_validation(table_of(frame, "ill"), 5, 0):
        train = split.train > 0
        filled = X.fillna({"dose": ridge_fill(frame, "dose", train)})
        Z = (filled - filled[train].mean()) / filled[train].std(ddof=0)
        peer = LogisticRegression(C=1 / (0.2 * train.sum()), tol=1e-12).fit(
            Z[train], frame.ill[train]
        )
        risk[~train] = peer.predict_proba(Z[~train])[:, 1]
    assert load("results/metrics.json")["log_loss"] == pytest.approx(
        metrics.log_loss(frame.ill, risk)
    )


def test_a_fold_that_is_separated_falls_back_to_ridge():
    frame = patients(600).assign(flag=0)
    frame.loc[[*frame.index[frame.ill == "yes"][:8], frame.index[frame.ill == "no"][0]], "flag"] = 1
    table, settings = table_of(frame, "ill"), defaults()
    dataset = MemoryDataset(table, settings.features)
    choice = choose_penalty(dataset, settings, list)
    names = []
    for split in cross_validation(table, 5, 0):
        fold = dataset.training_part(split)
        held_out = dataset.held_out_rows(split, fold.design, settings.strategy.name)
        fitted = fit_resample(fold, settings, choice.penalty, held_out, list)
        names.append(fitted.objective.penalty.name)
    assert (choice.name, sorted(names)) == ("none", ["none"] * 4 + ["ridge"])


def test_the_strength_does_not_depend_on_the_optimiser():
    dataset = MemoryDataset(table_of(noise(200, 30)), defaults().features)
    slow = settings_for("optimizer=gd", "optimizer.lr=1e-9")
    assert choose_penalty(dataset, slow, list) == choose_penalty(dataset, defaults(), list)


@pytest.mark.parametrize(
    ("setting", "metric", "value"),
    [
        ("decision.costs=[1,4]", "threshold", 0.2),
        ("decision.recall=0.9", "recall", 0.9),
        ("decision.precision=0.7", "precision", 0.7),
    ],
)
def test_the_threshold_is_chosen_stored_and_used(cli, setting, metric, value):
    cli.fit(patients(2000), "ill", "validation=cv", setting)
    assert load("results/metrics.json")[metric] == pytest.approx(value, abs=0.02)
    scored, threshold = cli.predict(patients(200, 1)), load("results/model.json")["threshold"]
    assert list(scored.prediction == "yes") == list(scored.probability_yes >= threshold)


@pytest.mark.parametrize(
    "settings",
    [
        ["penalty=lasso"],
        ["penalty=elasticnet", "strategy=ovr"],
        ["optimizer=lbfgs", "strategy=ovo"],
        ["optimizer=adam", "optimizer.patience=3"],
        ["optimizer=sgd", "optimizer.epochs=5"],
    ],
    ids=" ".join,
)
def test_each_kind_of_fit_goes_through_the_pipeline(cli, settings):
    cli.fit(patients(), "ward", "validation=holdout", *settings)
    run_info = load("results/run.json")
    expected = "agrees" if run_info["status"] == "converged" else "stopped early"
    assert run_info["reference"]["verdict"] == expected
    assert coefficients().p.isna().all()


def test_a_class_called_low_is_not_taken_for_an_interval(cli):
    cli.fit(patients().replace({"east": "low", "west": "high"}), "ward", "validation=holdout")
    scores = load("results/metrics.json")
    by_class = [scores[f"recall_of_{label}"] for label in ("low", "north", "high")]
    assert scores["recall_low"] < scores["recall"] == pytest.approx(np.mean(by_class))


def test_a_group_clusters_the_errors(cli):
    cli.fit(patients(), "ill", "inference.errors=robust")
    single = coefficients().se
    cli.fit(pd.concat([patients().reset_index(names="who")] * 3), "ill", "data.group=who")
    # The correction is at least that for 400 equal clusters, and a term rests on over 50 of them.
    assert (coefficients().se / single).between(np.sqrt(400 / 399), np.sqrt(50 / 49)).all()


def test_evaluate_scores_a_frozen_model(cli, tmp_path):
    cli.fit(patients(), "ill")
    new = patients(300, seed=1)
    risk = cli.predict(new).probability_yes
    cli("evaluate", "new.csv", "--out", "later")
    scores = load("later/metrics.json")
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(new.ill, risk))
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(new.ill, risk))
    assert "ROC curve" in (tmp_path / "later/report.html").read_text(encoding="utf-8")
    new[new.ill == "no"].to_csv("one.csv", index=False)
    assert "log-loss" in cli("evaluate", "one.csv")
    new.replace("yes", "maybe").to_csv("odd.csv", index=False)
    assert '"maybe"' in cli("evaluate", "odd.csv", status=2)
    assert "own results" in cli("evaluate", "new.csv", "--out", "results", status=2)
