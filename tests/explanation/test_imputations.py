"""Imputations restore what the gaps hid. scikit-learn fits each completion."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import defaults, table_of

from logitlab.explanation.imputations import imputations
from logitlab.fitting.design import Design


def slopes(X, y):
    return LogisticRegression(C=np.inf, solver="newton-cholesky").fit(X, y).coef_[0]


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

    fits = []
    for completion in imputations(design, seed=0, count=8):
        X = design.X.copy()
        X[completion.positions] = completion.X
        fits.append(slopes(X, y))
    assert np.mean(fits, axis=0) == pytest.approx(expected, abs=0.12)
    assert np.std(fits, axis=0)[1] > 0.005
