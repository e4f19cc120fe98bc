import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression as Peer
from support import R_MODELS, r_model

from logitlab import LogisticRegression
from logitlab.evaluation.metrics import score
from logitlab.evaluation.predictions import Predictions
from logitlab.evaluation.ranking import Ranking


def scored(log_p, y, weight=1.0, unit=None, threshold=0.5):
    rows = pd.DataFrame({"y": y, "weight": weight, "unit": np.arange(len(y))})
    rows = rows.assign(whole=rows.weight < 2, **({} if unit is None else {"unit": unit}))
    return score(Predictions(log_p, rows), list("abcd"[: len(log_p)]), threshold)


def guesses(seed, classes, rows=120):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(classes, rows)).round(0 if classes == 2 else 9)  # with ties
    z[0] = 0
    y = (z + rng.gumbel(size=z.shape)).argmax(axis=0)
    return special.log_softmax(z, axis=0), y, rng.integers(1, 4, rows)


@given(st.integers(0, 1000), st.integers(2, 4))
def test_values_are_scikit_learns(seed, classes):
    log_p, y, w = guesses(seed, classes)
    ours, p = scored(log_p, y, w * 1.0, threshold=0.4), np.exp(log_p).T
    called = (p[:, 1] >= 0.4) * 1 if classes == 2 else p.argmax(axis=1)
    truth, risk = (y, p[:, 1]) if classes == 2 else (np.eye(classes)[y], p)
    how = {"average": "binary" if classes == 2 else "macro", "sample_weight": w, "zero_division": 0}
    expected = {
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "brier": metrics.brier_score_loss(y, risk, sample_weight=w),
        "roc_auc": metrics.roc_auc_score(truth, risk, sample_weight=w),
        "average_precision": metrics.average_precision_score(truth, risk, sample_weight=w),
        "accuracy": metrics.accuracy_score(y, called, sample_weight=w),
        "precision": metrics.precision_score(y, called, **how),
        "recall": metrics.recall_score(y, called, **how),
        "f1": metrics.f1_score(y, called, **how),
    }
    if classes == 2:
        expected["specificity"] = metrics.recall_score(y, called, pos_label=0, **how)
        line = Peer(C=np.inf, tol=1e-12, solver="newton-cholesky").fit(
            special.logit(p[:, 1:]), y, w
        )
        expected["calibration_slope"] = line.coef_[0, 0]
        shift = ours.table["value"]["calibration_intercept"]
        assert w @ special.expit(special.logit(risk) + shift) == pytest.approx(w @ y)
    assert ours.table["value"][list(expected)].to_dict() == pytest.approx(expected)
    assert (ours.confusion == metrics.confusion_matrix(y, called, sample_weight=w)).all()


@given(st.integers(0, 1000), st.integers(2, 3))
def test_counts_act_as_repeated_rows_and_copies_in_a_unit_as_one(seed, classes):
    log_p, y, w = guesses(seed, classes)
    repeated = scored(log_p.repeat(w, axis=1), y.repeat(w)).table.to_numpy()
    assert scored(log_p, y, w * 1.0).table.to_numpy() == pytest.approx(repeated, abs=1e-6)
    tripled = scored(log_p.repeat(3, axis=1), y.repeat(3), unit=np.arange(len(y)).repeat(3))
    for name in ("log_loss", "accuracy"):
        assert list(tripled.table.loc[name]) == pytest.approx(
            list(scored(log_p, y).table.loc[name])
        )


def test_a_share_has_wilsons_interval():
    log_p, y, _ = guesses(0, 2)
    ours = scored(log_p, y)
    wilson = stats.binomtest(int(ours.confusion[1, 1]), y.sum()).proportion_ci(method="wilson")
    assert list(ours.table.loc["recall"][1:]) == pytest.approx(list(wilson))


def test_the_influence_on_average_precision_is_its_derivative():
    log_p, y, w = guesses(0, 2)
    base = Ranking(log_p[1], y == 1, w).average_precision()
    moved = [Ranking(log_p[1], y == 1, w + e).average_precision().value for e in 1e-6 * np.eye(120)]
    assert base.influence == pytest.approx((np.array(moved) - base.value) / 1e-6, abs=1e-7)


@pytest.mark.parametrize("name", R_MODELS)
def test_values_are_rs(name):
    r, X, y = r_model(name)
    if not r["mle"]:
        assert not r["metrics"]
        return
    model = LogisticRegression("none").fit(X, y)
    ours = scored(model.predict_log_proba(X).T, model.classes_.searchsorted(y)).table
    for key in ("brier", "accuracy"):
        assert ours["value"][key] == pytest.approx(r["metrics"][key])
    if r["kind"] == "binary":
        expected = [r["metrics"]["auc"], *r["metrics"]["auc_delong_ci"]]
        assert list(ours.loc["roc_auc"]) == pytest.approx(expected, abs=1e-6)
