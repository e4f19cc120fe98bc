"""Additive models and scorecards are tried on data whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from scipy.special import expit
from sklearn.metrics import log_loss
from support import findings, load

import logitlab
from logitlab.model.smoothing import least_forces

ADDITIVE = "preset=additive"
CARD = "preset=scorecard"


def bent(rows=3000, seed=0):
    """The truth has a U, a step, a level, telling gaps and a pair. `z` is its log-odds."""
    rng = np.random.default_rng(seed)
    u, step, a, b, noise = rng.uniform(-2, 2, (5, rows)).round(3)
    ward = rng.choice(list("abcd"), rows)
    is_gap = rng.random(rows) < 0.2
    z = 0.8 * u**2 + 1.5 * (step > 0.5) + (ward == "b") + 0.8 * a * b + 1.2 * is_gap - 2
    frame = pd.DataFrame({"u": u, "step": step, "a": a, "b": b, "ward": ward})
    frame = frame.assign(lab=np.where(is_gap, np.nan, noise), y=(rng.random(rows) < expit(z)) * 1)
    return frame, z


def risks(frame):
    return logitlab.load("results").predict(frame)["probability_1"].to_numpy()


def effects():
    return [
        step["axes"] for step in load("results/model.json")["recipe"]["steps"] if "axes" in step
    ]


def pairs():
    return [{axis["column"] for axis in axes} for axes in effects() if len(axes) == 2]


def assert_scikit_learn_agrees():
    assert load("results/run.json")["reference"]["verdict"] == "agrees"


def test_an_additive_model_comes_close_to_the_truth_and_finds_the_pair(cli):
    new, z = bent(20_000, seed=1)
    cli.fit(bent()[0], "y", ADDITIVE)
    assert log_loss(new.y, risks(new)) < log_loss(new.y, expit(z)) + 0.015
    assert {"a", "b"} in pairs()
    assert len(pairs()) <= 3
    assert_scikit_learn_agrees()

    far = new.head(200).assign(u=1e9)
    assert risks(far) == pytest.approx(risks(far.assign(u=2.0)), abs=1e-12)


def test_pairs_can_be_forbidden_or_named(cli):
    cli.fit(bent(1000)[0], "y", ADDITIVE, "features.pairs=0")
    assert pairs() == []
    cli.fit(bent(1000)[0], "y", ADDITIVE, "features.pairs=0", "features.interactions=[u:ward]")
    assert pairs() == [{"u", "ward"}]


@pytest.mark.parametrize("preset", [ADDITIVE, CARD])
def test_a_monotone_effect_holds_against_the_data_and_their_pair(cli, preset):
    frame, _ = bent()
    cli.fit(frame, "y", preset, "features.monotone=['u=up','a=down','step=up']")
    assert_scikit_learn_agrees()
    grid = np.linspace(-3, 3, 301)
    for column, sign in ("u", 1), ("a", -1), ("step", 1):
        for row in range(5):
            along = risks(frame.iloc[[row] * len(grid)].assign(**{column: grid}))
            assert (sign * np.diff(along) >= -1e-15).all()
    assert along[-1] > along[0] + 0.02


@pytest.mark.parametrize("preset", [ADDITIVE, CARD])
def test_noise_scores_as_noise(cli, preset):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 15)).round(3)).add_prefix("x")
    frame["shop"] = [f"shop {k}" for k in rng.integers(150, size=1500)]
    cli.fit(frame.assign(y=rng.integers(2, size=1500)), "y", preset, "validation=cv")
    metrics = load("results/metrics.json")
    assert metrics["roc_auc"] == pytest.approx(0.5, abs=0.045)
    assert metrics["log_loss"] == pytest.approx(np.log(2), abs=0.012)


def test_counts_give_the_model_of_the_rows_that_they_stand_for(cli):
    frame = bent(1200)[0].round(0)
    counts = np.random.default_rng(0).integers(1, 4, len(frame))
    cli.fit(frame.assign(n=counts), "y", ADDITIVE, "data.weight=n", "data.weight_kind=counts")
    by_counts = risks(frame)
    cli.fit(frame.loc[frame.index.repeat(counts)], "y", ADDITIVE, "checks.accept=[independence]")
    assert risks(frame) == pytest.approx(by_counts, abs=0.02)


def test_curves_do_not_memorise_the_subjects_of_repeated_rows(cli):
    rng = np.random.default_rng(0)
    subjects = pd.DataFrame(rng.normal(size=(150, 4)).round(3)).add_prefix("x")
    subjects["y"] = rng.integers(2, size=150)
    frame = subjects.loc[subjects.index.repeat(20)].reset_index(names="patient")
    frame["visit"] = rng.normal(size=len(frame)).round(3)
    cli.fit(frame, "y", ADDITIVE, "data.group=patient")
    assert risks(frame).std() < 0.12


def test_three_classes_get_curves_of_their_own(cli):
    rng = np.random.default_rng(0)
    x, other = rng.uniform(-2, 2, (2, 4000)).round(3)
    z = np.array([x**2, 2 * np.sin(2 * x), other + 1])
    y = (z + rng.gumbel(size=z.shape)).argmax(axis=0)
    frame = pd.DataFrame({"x": x, "other": other, "y": np.array(list("abc"))[y]})
    cli.fit(frame, "y", ADDITIVE)
    scored = logitlab.load("results").predict(frame).filter(like="probability_").to_numpy()
    assert np.abs(scored - (np.exp(z) / np.exp(z).sum(axis=0)).T).mean() < 0.02
    assert_scikit_learn_agrees()


def test_a_wide_category_is_shrunk_about_as_its_true_variance_asks(cli):
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 0.7, 400)
    shop = rng.integers(400, size=8000)
    names = np.array([f"shop {k}" for k in range(400)])
    y = (rng.random(8000) < expit(truth[shop])) * 1
    cli.fit(pd.DataFrame({"shop": names[shop], "x": rng.random(8000), "y": y}), "y", ADDITIVE)
    p = risks(pd.DataFrame({"shop": names, "x": 0.5}))
    slope, _ = np.polyfit(np.log(p / (1 - p)), truth, 1)
    assert slope == pytest.approx(1, abs=0.12)
    assert_scikit_learn_agrees()


def test_a_scorecard_has_few_round_bins_and_keeps_only_a_clear_turn(cli):
    frame, _ = bent(6000)
    cli.fit(frame, "y", CARD)
    assert_scikit_learn_agrees()
    axes = {axis["column"]: axis for (axis,) in effects()}
    for name in "u", "step":
        edges = axes[name]["knots"]
        assert 1 <= len(edges) <= 7
        assert edges == np.round(edges, 2).tolist()
        by_bin = frame.y.groupby(np.digitize(frame[name], edges)).agg(["size", "sum"])
        assert by_bin["size"].min() >= 0.02 * len(frame)
        assert by_bin["sum"].min() >= 5
    assert 0.5 in axes["step"]["knots"]
    typical = frame.iloc[[0] * 41]
    grid = np.linspace(-2, 2, 41)
    assert (np.diff(risks(typical.assign(step=grid))) >= 0).all()
    of_u = risks(typical.assign(u=grid))
    assert min(of_u[0], of_u[-1]) > of_u[20]
    p = risks(frame)
    scores = 600 + 20 * np.log2((1 - p) / p / 50)
    assert scores == pytest.approx(scores.round(), abs=1e-5)
    assert p.mean() == pytest.approx(frame.y.mean(), abs=0.005)


def test_the_linearity_check_measures_what_the_preset_gains(cli):
    cli.fit(bent()[0], "y")
    finding = findings("linearity", "warning")[-1]
    gain = finding["values"]["additive"]
    assert "preset=additive" in finding["remedy"]
    new, _ = bent(20_000, seed=1)
    linear = log_loss(new.y, risks(new))
    cli.fit(bent()[0], "y", ADDITIVE)
    measured = gain["linear_log_loss"] - gain["additive_log_loss"]
    assert measured == pytest.approx(linear - log_loss(new.y, risks(new)), abs=0.04)  # 3 errors
    assert findings("linearity", "warning") == []


@pytest.mark.parametrize(
    "words",
    [
        [ADDITIVE, "penalty=lasso"],
        [ADDITIVE, "optimizer=gd"],
        [ADDITIVE, "strategy=ovr"],
        [ADDITIVE, "features.splines=[u]"],
        [CARD, "features.interactions=[a:b]"],
        [ADDITIVE, "features.monotone=['ward=up']"],
        ["features.monotone=['u=up']"],
    ],
)
def test_a_setting_that_does_not_apply_is_refused_by_name(cli, words):
    assert words[-1].partition("=")[0] in cli.fit(bent(300)[0], "y", *words, status=2)


@pytest.mark.parametrize("preset", [ADDITIVE, CARD])
def test_odd_columns_and_few_rows_still_fit(cli, preset):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=40).round(2),
            "huge": np.append(rng.normal(size=39), 1e12).round(2),
            "rare": np.append(np.zeros(39), 1),
            "lonely": np.append(np.full(38, np.nan), [3, 4]),
            "day": pd.date_range("2020-01-01", periods=40, freq="17D").strftime("%Y-%m-%d"),
            "kind": ["a"] * 37 + ["b", "c", None],
            "y": rng.integers(2, size=40),
        }
    )
    cli.fit(frame, "y", preset, "validation=cv", "checks.accept=[data_quality,sample_size]")
    assert (np.abs(risks(frame) - 0.5) < 0.4).all()
    assert json.dumps(load("results/model.json"), allow_nan=False)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.integers(1, 12))
def test_the_forces_of_an_order_are_those_of_nonnegative_least_squares(seed, size):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(size + 3, size)), rng.normal(size=size + 3)
    assert least_forces(A.T @ A, -A.T @ b) == pytest.approx(nnls(A, b)[0], abs=1e-8)
