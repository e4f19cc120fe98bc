"""A code in `data.special` has an effect of its own, and is never taken for an amount."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support import coefficients, findings, settings_for, table_of

import logitlab
from logitlab.cli import main
from logitlab.errors import UserError

RUN = ["run", "a.csv", "--target", "y", "penalty=none", "validation=none", "tracking.enabled=false"]


def accounts(code=-999, rows=500):
    rng = np.random.default_rng(0)
    age = rng.normal(50, 10, rows).round()
    months = (age / 2 + rng.gamma(3, 4, rows)).round(1)
    has_code = rng.random(rows) < 0.15
    z = np.where(has_code, 1.5, (37 - months) / 10) + rng.logistic(size=rows)
    return pd.DataFrame({"age": age, "months": np.where(has_code, code, months), "y": 1 * (z > 0)})


def run(frame, *words):
    frame.to_csv("a.csv", index=False)
    assert main([*RUN, *words]) == 0
    return pd.read_csv("results/odds_ratios.csv", index_col="term")


def test_the_fit_is_that_of_an_indicator(cli):
    frame = accounts()
    ratios = run(frame, "data.special.months=[-999]")
    is_code = frame.months == -999
    amounts = frame.months[~is_code]
    X = np.column_stack([frame.age, frame.months.mask(is_code, amounts.median()), is_code])
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    slopes = coefficients().loc[["age", "months", "months=-999"], "estimate"]
    np.testing.assert_allclose(slopes, peer.fit(X, frame.y).coef_[0], atol=1e-6)
    crude = np.exp(peer.fit(X[:, 1:], frame.y).coef_[0] * [10, 1])
    np.testing.assert_allclose(ratios["crude_odds_ratio"][1:], crude, rtol=1e-5)
    assert not findings("data_quality", "warning") + findings("data_quality", "error")
    assert set(logitlab.load("results").predict(frame)["flags"]) == {""}
    lines = pd.read_csv("results/table_one.csv").query("column == 'months' and `class` == '(all)'")
    assert lines["count"].tolist() == [len(amounts), is_code.sum()]
    assert lines["mean"].iloc[0] == pytest.approx(amounts.mean())


def test_the_value_of_a_code_changes_nothing(cli):
    results = []
    for code in -1, 9999:
        frame = accounts(code)
        frame.loc[::11, "age"] = frame.loc[::13, "months"] = np.nan
        shapes = "features.splines=[months]", "features.interactions=[age:months]"
        ratios = run(frame, f"data.special.months={code}", "inference.imputations=5", *shapes)
        scores = logitlab.load("results").predict(frame, reasons=2)
        results.append((ratios.select_dtypes("number").reset_index(drop=True), scores))
    for first, second in zip(*results, strict=True):
        pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"special": {"ward": [1.0]}}, "is for numbers"),
        ({"special": {"y": [1.0]}}, "is the target"),
        ({"special": {"months": [-999.0]}, "missing_in": {"months": ["-999.0"]}}, "in both"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(UserError, match=message):
        table_of(accounts().assign(ward=["east", "west"] * 250), **data)


def test_settings_by_column_need_no_plus():
    words = "preset=additive", "features.monotone.age=up", 'data.special=["âge=-1","âge=-9"]'
    settings = settings_for(*words, path="none", target="y")
    assert settings.features.monotone == {"age": "up"}
    assert settings.data.special == {"âge": [-1, -9]}
