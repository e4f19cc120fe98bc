"""Imputations restore what the gaps hid. scikit-learn fits each completion."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import defaults, settings_for, table_of

from logitlab.explanation.imputations import imputations
from logitlab.fitting.design import Design


def slopes(X, y):
    return LogisticRegression(C=np.inf, solver="newton-cholesky").fit(X, y).coef_[0]


def completed_fits(design, y):
    fits = []
    for completion in imputations(design, seed=0, count=8):
        X = design.X.copy()
        X[completion.positions] = completion.X
        fits.append(slopes(X, y))
    return np.array(fits)


@pytest.mark.parametrize("kind", ["number", "flag", "category"])
def test_a_confounder_with_gaps_still_adjusts(kind):
    rng = np.random.default_rng(0)
    severity = rng.normal(size=4000).round(3)
    if kind != "number":
        severity = 2.0 * (severity > 0.3)
    treated = (rng.random(4000) < expit(1.2 * severity - 0.5)).astype(int)
    y = (rng.random(4000) < expit(severity - 0.7)).astype(int)
    frame = pd.DataFrame({"treated": treated, "severity": severity, "age": rng.normal(size=4000)})
    expected = slopes(frame.assign(severity=severity / (1 + (kind == "category"))), y)
    if kind == "category":
        frame["severity"] = np.where(severity > 0, "severe", "mild")
    frame["severity"] = frame.severity.mask(rng.random(4000) < np.where(y, 0.5, 0.2))
    frame["age"] = frame.age.mask(rng.random(4000) < 0.1)
    design = Design.learn(table_of(frame.assign(y=y)), defaults().features)

    fits = completed_fits(design, y)
    assert np.mean(fits, axis=0) == pytest.approx(expected, abs=0.12)
    assert np.std(fits, axis=0)[1] > 0.005


def test_a_curve_survives_when_half_of_its_column_is_missing():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=4000), "age": rng.normal(size=4000)})
    frame["y"] = y = rng.binomial(1, expit(frame.dose**2 + frame.age / 2 - 1.5))
    gappy = frame.assign(dose=frame.dose.mask(rng.random(4000) < np.where(y, 0.6, 0.4)))
    design = Design.learn(table_of(gappy), settings_for("features.splines=[dose]").features)

    points = design.recipe.matrix(pd.DataFrame({"dose": [0.0, -1.5, 1.5], "age": 0.0}))
    changes = points[1:] - points[0]
    without_gaps = changes @ slopes(design.recipe.matrix(frame), y)
    assert without_gaps == pytest.approx([2.25, 2.25], abs=0.25)
    assert changes @ completed_fits(design, y).mean(axis=0) == pytest.approx(without_gaps, abs=0.25)


@pytest.mark.parametrize("kind", ["number", "category"])
def test_an_interaction_survives_gaps_in_both_columns(kind):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=4000)
    is_old = rng.random(4000) < 0.5
    age = rng.normal(size=4000) if kind == "number" else 2.0 * is_old - 1
    y = rng.binomial(1, expit(dose * age - 0.5))
    frame = pd.DataFrame({"dose": dose, "age": age if kind == "number" else is_old.astype(str)})
    frame["age"] = frame.age.replace({"True": "old", "False": "young"})
    gappy = frame.mask(rng.random(frame.shape) < 0.3).assign(y=y)
    design = Design.learn(
        table_of(gappy), settings_for("features.interactions=[dose:age]").features
    )

    without_gaps = slopes(design.recipe.matrix(table_of(frame.assign(y=y)).features), y)
    of_product = completed_fits(design, y)[:, -1].mean()
    assert of_product == pytest.approx(without_gaps[-1], rel=0.1)
