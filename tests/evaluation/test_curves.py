"""Gains, the smooth calibration curve and the scores beside them, against independent answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import linear_model, metrics

from logitlab.analysis.evaluation.calibration import smooth_calibration
from logitlab.analysis.evaluation.metrics import mean_scores, score
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.ranking import Ranking, gains_table

CLASSES = ["no", "yes"]


def predictions_of(p, y, weight=1.0, unit=None):
    rows = pd.DataFrame({"y": np.asarray(y, int), "weight": weight, "repeat": 0, "fold": 0})
    rows["unit"] = np.arange(len(rows)) if unit is None else unit
    rows["whole"] = rows["weight"] < 2
    return Predictions(np.log([1 - p, p]), rows)


def simulated(rows, seed=0, true_log_odds=lambda z: z):
    rng = np.random.default_rng(seed)
    z = rng.normal(-0.5, 1.2, rows)
    return special.expit(z), rng.random(rows) < special.expit(true_log_odds(z))


def test_ks_gini_npv_and_observed_over_expected():
    p, y = simulated(300)
    p = p.round(2).clip(0.01, 0.99)
    ours = score(predictions_of(p, y), CLASSES, 0.4)
    expected = {
        "ks": stats.ks_2samp(p[y], p[~y]).statistic,
        "gini": stats.somersd(y, p).statistic,
        "npv": metrics.precision_score(y, p >= 0.4, pos_label=0),
        "observed_expected": y.sum() / p.sum(),
        "flagged": (p >= 0.4).mean(),
    }
    assert {name: ours.metric(name).value for name in expected} == pytest.approx(expected)
    assert np.isnan(ours.metric("ks").low)
    ratio = ours.metric("observed_expected")
    jackknife = np.log((y.sum() - y) / (p.sum() - p))
    margin = 1.96 * np.sqrt(len(y) - 1) * jackknife.std()
    assert np.log(ratio.high / ratio.value) == pytest.approx(margin, rel=0.02)


def test_precision_is_undefined_if_nothing_is_flagged():
    ours = score(predictions_of(*simulated(50)), CLASSES, 1.0)
    assert np.isnan(ours.metric("precision")).all()
    assert ours.metric("recall").value == 0


def test_repeats_give_whole_counts_from_which_the_scores_follow():
    y = [0, 0, 0, 1, 1, 1]
    repeats = [[0.1, 0.2, 0.7, 0.8, 0.9, 0.6], [0.1, 0.2, 0.3, 0.8, 0.9, 0.4]]
    by_repeat = [score(predictions_of(np.array(p), y), CLASSES, 0.5) for p in repeats]
    ours = mean_scores(by_repeat, CLASSES, has_whole_counts=True)
    assert ours.confusion.tolist() == [[2, 1], [1, 2]]  # Half a row counts against the model.
    for name in ("precision", "recall", "npv", "accuracy", "f1"):
        assert ours.metric(name).value == pytest.approx(2 / 3)


def test_gains_are_those_of_the_sorted_rows():
    p, y = simulated(200)
    gains = gains_table(Ranking(p, y, np.ones(200)), rows=200)
    order = np.argsort(-p)
    events = y[order].reshape(10, 20).sum(axis=1)
    assert gains["events"].tolist() == pytest.approx(events)
    assert gains["gain"].tolist() == pytest.approx(events.cumsum() / y.sum())
    assert gains["lift"].tolist() == pytest.approx(events / 20 / y.mean())
    assert gains["mean_probability"].tolist() == pytest.approx(
        p[order].reshape(10, 20).mean(axis=1)
    )


def test_tied_rows_share_their_events_by_weight():
    ranking = Ranking(
        np.array([0.9, 0.9, 0.1]), np.array([True, False, False]), np.r_[10, 15, 75.0]
    )
    assert gains_table(ranking, rows=100)["events"].tolist() == pytest.approx([4, 4, 2] + [0] * 7)


def test_the_smooth_curve_follows_a_bend():
    def bent(z):
        return np.where(z > 0, z / 3, z)

    curve = smooth_calibration([predictions_of(*simulated(20_000, true_log_odds=bent))])
    truth = special.expit(bent(special.logit(curve.predicted)))
    assert curve.observed == pytest.approx(truth, abs=0.04)
    assert curve.high[-1] < curve.predicted[-1] - 0.1


def test_with_two_predicted_values_the_curve_is_a_logistic_regression():
    p = np.repeat([0.2, 0.6], 100)
    y = np.r_[np.arange(100) < 30, np.arange(100) < 50]
    curve = smooth_calibration([predictions_of(p, y)])
    line = linear_model.LogisticRegression(C=np.inf, tol=1e-12).fit(special.logit(p)[:, None], y)
    expected = line.predict_proba(special.logit(curve.predicted)[:, None])[:, 1]
    assert curve.observed == pytest.approx(expected, abs=1e-6)
    assert special.logit(curve.high[-1]) == pytest.approx(1.96 * np.sqrt(2 / 50), abs=1e-4)


def test_copies_and_repeats_do_not_narrow_the_band():
    p, y = simulated(150)
    once = smooth_calibration([predictions_of(p, y)])
    assert smooth_calibration([predictions_of(p, y)] * 2).high == pytest.approx(once.high)
    copies = predictions_of(p.repeat(2), y.repeat(2), unit=np.arange(150).repeat(2))
    in_units = smooth_calibration([copies])
    width = np.median(in_units.high - in_units.low)
    assert width > 0.9 * np.median(once.high - once.low)


def test_there_is_no_smooth_curve_without_an_estimate():
    p, y = simulated(200)
    assert smooth_calibration([predictions_of(p, p > 0.4)]) is None
    assert smooth_calibration([predictions_of(p[:20], y[:20])]) is None
    assert smooth_calibration([predictions_of(np.full(200, 0.3), y)]) is None
