"""The shortcuts for large data give the answers of the plain computations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from support import settings_for, table_of

from logitlab.analysis.explanation import completed
from logitlab.analysis.explanation.binning import condensed
from logitlab.analysis.explanation.explain import explain
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.checks import refits, run_checks
from logitlab.model.estimator import LogisticRegression
from logitlab.model.rows import Rows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Binary, strategy_for


def shoppers(rows=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["bent", "straight", "idle"])
    frame["shop"] = rng.choice(list("abcde"), rows)
    frame["y"] = rng.binomial(1, expit(frame.bent**2 + frame.straight - 1))
    frame["person"] = np.arange(rows) // 2
    for name in ("straight", "idle", "shop"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.02)
    return frame


def dataset_of(frame, **data):
    return MemoryDataset(table_of(frame, **data), settings_for().features)


UNSCALED = Scaling(np.zeros(1), np.ones(1))


@pytest.mark.parametrize(
    ("rows", "classes", "digits"), [(70_000, 2, 6), (8000, 4, 6), (8000, 2, 0)]
)
def test_bins_keep_the_estimates_and_errors_of_a_skewed_number(rows, classes, digits):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(rows, 1)).round(digits)
    y = rng.binomial(classes - 1, expit(X[:, 0] / 2 - 2))
    few, _ = condensed(Rows(X, y, None, strategy_for("softmax", classes)), UNSCALED)
    assert few.count < len(y) / 10
    exact, binned = (
        LogisticRegression("none").fit(*data).inference(*data, profile=False)
        for data in [(X, y), (few.X, few.y, few.weight)]
    )
    assert binned.estimate == pytest.approx(exact.estimate, rel=1e-7)
    assert binned.se == pytest.approx(exact.se, rel=1e-7)


def test_bins_keep_the_estimates_and_errors_of_proportional_odds():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(8000, 1))
    y = np.digitize(X[:, 0] / 2 + rng.logistic(size=8000), [0, 1, 3])
    few, _ = condensed(Rows(X, y, None, strategy_for("ordinal", 4)), UNSCALED)
    assert few.count < len(y) / 10
    exact, binned = (
        LogisticRegression("none", strategy="ordinal").fit(*data).inference(*data, profile=False)
        for data in [(X, y), (few.X, few.y, few.weight)]
    )
    assert binned.estimate == pytest.approx(exact.estimate, rel=1e-7)
    assert binned.se == pytest.approx(exact.se, rel=1e-7)


def test_a_number_that_separates_is_not_binned():
    x = np.linspace(-1, 1, 6000)
    rows = Rows(x[:, None], (x > 0.1).astype(int), None, Binary(2))
    assert condensed(rows, UNSCALED) == (rows, None)


def test_screening_on_a_sparse_design_finds_what_refits_find(monkeypatch):
    dataset = dataset_of(shoppers().drop(columns="person"))
    exact = run_checks(dataset.table, settings_for(), dataset=dataset)
    monkeypatch.setattr(refits, "MOST_WORK_TO_REFIT_ALL", 0)
    dataset.design = replace(dataset.design, X=sparse.csr_array(dataset.design.X))
    screened = run_checks(dataset.table, settings_for(), dataset=dataset)

    methods = set()
    for ours, theirs in zip(screened, exact, strict=True):
        assert (ours.severity, ours.columns) == (theirs.severity, theirs.columns)
        if ours.check == "influence":
            assert ours.message == theirs.message
        for key in ("spline_test", "gap_test", "lr_test"):
            for name, test in ours.values.get(key, {}).items():
                methods.add(test["method"])
                assert test["p"] == pytest.approx(theirs.values[key][name]["p"], abs=0.03)
    assert methods == {"score", "Wald", "likelihood ratio"}


def test_imputations_need_no_copy_of_a_sparse_design(monkeypatch):
    dataset = dataset_of(shoppers().fillna({"shop": "a"}), group="person")
    copied = explain(dataset, settings_for()).effects
    monkeypatch.setattr(completed, "BLOCK_CELLS", 0)
    dataset.design = replace(dataset.design, X=sparse.csr_array(dataset.design.X))
    joined = explain(dataset, settings_for()).effects
    pd.testing.assert_frame_equal(joined, copied, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("reference", ["a", "tiny"])
def test_a_rare_level_in_large_data_gets_the_exact_profile(cli, monkeypatch, reference):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=3000), "site": rng.choice(["a", "b"], 3000)})
    frame["y"] = rng.binomial(1, expit(frame.dose - 1))
    frame.loc[:19, ["site", "y"]] = "tiny", 0
    tables = []
    monkeypatch.setattr("logitlab.model.inference.tails.MOST_WORK_TO_REFIT", 0)
    for kind in ("profile", "wald"):
        words = ["penalty=firth", f"inference.intervals={kind}", f"data.reference.site={reference}"]
        cli.fit(frame, "y", *words)
        ratios = pd.read_csv("results/odds_ratios.csv").iloc[-1]
        limits = pd.read_csv("results/coefficients.csv").iloc[-1][["ci_low", "ci_high"]]
        logs = np.log(ratios[["low", "high", "p", "crude_low", "crude_high"]].astype(float))
        tables.append([*logs, *limits])
    assert tables[1] == pytest.approx(tables[0], abs=0.03)
