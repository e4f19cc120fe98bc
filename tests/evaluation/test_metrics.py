"""The metrics and their intervals are compared with those of scikit-learn, SciPy and R."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn import linear_model, metrics
from statsmodels.stats.proportion import proportion_confint
from support import R_MODELS, r_model

from logitlab import LogisticRegression
from logitlab.analysis.evaluation.calibration import calibration_curve
from logitlab.analysis.evaluation.metrics import baseline, score
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.ranking import Ranking
from logitlab.analysis.evaluation.thresholds import decision_curve, threshold_table

ROWS = 120
SEEDS = st.integers(0, 1000)


def predictions_of(log_p, y, counts=1.0, unit=None):
    """Each row is a unit of its own, unless `unit` says otherwise."""
    if unit is None:
        unit = np.arange(len(y))
    rows = pd.DataFrame({"y": y, "weight": counts, "unit": unit, "repeat": 0})
    return Predictions(log_p, rows.assign(whole=rows["weight"] < 2))


def scores_of(log_p, y, counts=1.0, unit=None, threshold=0.5):
    classes = list("abcd"[: len(log_p)])
    return score(predictions_of(log_p, y, counts, unit), classes, threshold)


def simulated_predictions(seed, classes):
    """Return log-probabilities, classes that are drawn from them, and a count for each row."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(classes, ROWS))
    if classes == 2:
        logits = logits.round()  # makes ties
    logits[0] = 0
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
    counts = rng.integers(1, 4, ROWS).astype(float)
    return special.log_softmax(logits, axis=0), y, counts


@given(SEEDS, st.integers(2, 4))
def test_values_are_scikit_learns(seed, classes):
    log_p, y, counts = simulated_predictions(seed, classes)
    p = np.exp(log_p).T
    if classes == 2:
        truth, risk = y, p[:, 1]
        predicted = (risk >= 0.4).astype(int)
        average = "binary"
    else:
        truth, risk = np.eye(classes)[y], p
        predicted = p.argmax(axis=1)
        average = "macro"
    options = {"average": average, "sample_weight": counts, "zero_division": np.nan}
    expected = {
        "log_loss": metrics.log_loss(y, p, sample_weight=counts),
        "brier": metrics.brier_score_loss(y, risk, sample_weight=counts),
        "roc_auc": metrics.roc_auc_score(truth, risk, sample_weight=counts),
        "average_precision": metrics.average_precision_score(truth, risk, sample_weight=counts),
        "accuracy": metrics.accuracy_score(y, predicted, sample_weight=counts),
        "precision": metrics.precision_score(y, predicted, **options),
        "recall": metrics.recall_score(y, predicted, **options),
        "f1": metrics.f1_score(y, predicted, **options),
    }
    if classes == 2:
        expected["specificity"] = metrics.recall_score(y, predicted, pos_label=0, **options)

    ours = scores_of(log_p, y, counts, threshold=0.4)
    assert {name: ours.metric(name).value for name in expected} == pytest.approx(expected)
    assert (ours.confusion == metrics.confusion_matrix(y, predicted, sample_weight=counts)).all()


@given(SEEDS)
def test_the_calibration_slope_and_intercept_meet_their_definitions(seed):
    log_p, y, counts = simulated_predictions(seed, 2)
    log_odds = log_p[1] - log_p[0]
    ours = scores_of(log_p, y, counts)

    line = linear_model.LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cholesky")
    line.fit(log_odds[:, None], y, counts)
    assert ours.metric("calibration_slope").value == pytest.approx(line.coef_[0, 0])
    shifted = special.expit(log_odds + ours.metric("calibration_intercept").value)
    assert counts @ shifted == pytest.approx(counts @ y)


@pytest.mark.parametrize("factor", [-1, 0.05, 1, 20])
def test_several_classes_share_the_slope_of_greatest_likelihood(factor):
    log_p, y, counts = simulated_predictions(0, 4)

    def loss(theta):
        log_q = special.log_softmax(np.append(0, theta[1:])[:, None] + theta[0] * log_p, axis=0)
        return -counts @ log_q[y, np.arange(ROWS)]

    expected = optimize.minimize(loss, np.zeros(4)).x[0] / factor
    ours = scores_of(special.log_softmax(factor * log_p, axis=0), y, counts)
    assert ours.metric("calibration_slope").value == pytest.approx(expected, rel=1e-4)


def test_the_common_slope_of_two_classes_is_the_usual_one():
    log_p, y, counts = simulated_predictions(0, 2)
    with_absent_class = np.vstack([log_p, np.full(ROWS, -40.0)])
    ours = scores_of(with_absent_class, y, counts).metric("calibration_slope")
    assert ours == pytest.approx(scores_of(log_p, y, counts).metric("calibration_slope"))


def test_separated_or_constant_predictions_have_no_common_slope():
    y = np.arange(30) % 3
    for logits in 3 * np.eye(3)[:, y], np.arange(3.0)[:, None] + np.zeros(30):
        scores = scores_of(special.log_softmax(logits, axis=0), y)
        assert np.isnan(scores.metric("calibration_slope").value)


@given(SEEDS, st.integers(2, 3))
def test_counts_act_as_repeated_rows(seed, classes):
    log_p, y, counts = simulated_predictions(seed, classes)
    times = counts.astype(int)
    counted = scores_of(log_p, y, counts)
    repeated = scores_of(log_p.repeat(times, axis=1), y.repeat(times))
    expected = pytest.approx(repeated.table.to_numpy(), abs=1e-6, nan_ok=True)
    assert counted.table.to_numpy() == expected


@given(SEEDS, st.integers(2, 3))
def test_copies_within_a_unit_act_as_one_row(seed, classes):
    log_p, y, _ = simulated_predictions(seed, classes)
    single = scores_of(log_p, y)
    tripled = scores_of(log_p.repeat(3, axis=1), y.repeat(3), unit=np.arange(ROWS).repeat(3))
    assert tripled.table["value"].to_numpy() == pytest.approx(single.table["value"], nan_ok=True)
    # Subjects get the t interval of the mean of their losses, on the scale of its logarithm.
    losses = -log_p[y, np.arange(ROWS)]
    margin = stats.ttest_1samp(losses, 0).confidence_interval().high / losses.mean() - 1
    expected = losses.mean() * np.exp([0, -margin, margin])
    assert tuple(tripled.metric("log_loss")) == pytest.approx(expected)


def clinics(rng, count, patients):
    """Each clinic has its own mix of patients, and its own risk beyond what the model knows."""
    unit = np.arange(count).repeat(patients)
    z = rng.normal(size=len(unit)) + 0.5 * rng.normal(size=count)[unit] - 0.7
    y = z + 0.7 * rng.normal(size=count)[unit] + rng.logistic(size=len(unit)) > 0
    return scores_of(special.log_expit(np.array([-z, z])), y.astype(int), unit=unit).table


def test_the_intervals_of_six_clinics_hold_the_truth():
    rng = np.random.default_rng(0)
    names = ["log_loss", "roc_auc", "calibration_intercept", "accuracy"]
    truth = clinics(rng, 20_000, 10).loc[names, "value"]
    tables = [clinics(rng, 6, 60).loc[names] for _ in range(150)]
    coverage = np.mean([truth.between(table.low, table.high) for table in tables])
    assert 0.92 < coverage < 0.98  # The normal quantile gives 0.85.


def test_one_subject_gives_a_loss_no_interval():
    loss = clinics(np.random.default_rng(0), 1, 60).loc["log_loss"]
    assert loss.isna().to_dict() == {"value": False, "low": True, "high": True}


def test_one_subject_counts_as_one_trial_in_a_share():
    accuracy = clinics(np.random.default_rng(0), 1, 60).loc["accuracy"]
    expected = proportion_confint(accuracy.value, 1, method="wilson")
    assert (accuracy.low, accuracy.high) == pytest.approx(expected)


def scipys_wilson_interval(hits, trials):
    return tuple(stats.binomtest(int(hits), int(trials)).proportion_ci(method="wilson"))


def test_a_share_has_wilsons_interval():
    log_p, y, _ = simulated_predictions(0, 2)
    ours = scores_of(log_p, y)
    recall = ours.metric("recall")
    expected = scipys_wilson_interval(ours.confusion[1, 1], y.sum())
    assert (recall.low, recall.high) == pytest.approx(expected)


def test_the_influence_on_average_precision_is_its_derivative():
    log_p, y, counts = simulated_predictions(0, 2)
    step = 1e-6

    def average_precision(weight):
        return Ranking(log_p[1], y == 1, weight).average_precision()

    estimate = average_precision(counts)
    moved = np.array([average_precision(counts + nudge).value for nudge in step * np.eye(ROWS)])
    assert estimate.influence == pytest.approx((moved - estimate.value) / step, abs=1e-7)


def test_the_threshold_table_is_scikit_learns():
    log_p, y, counts = simulated_predictions(0, 2)
    predictions = predictions_of(log_p, y, counts)
    scores = score(predictions, ["no", "yes"], 0.33)
    table = threshold_table(Ranking.of_class(predictions, 1), 0.33, scores)
    assert 0.33 in [row.threshold for row in table]
    options = {"sample_weight": counts, "zero_division": np.nan}
    for row in table:
        flagged = (np.exp(log_p[1]) >= row.threshold).astype(int)
        precision = metrics.precision_score(y, flagged, **options)
        specificity = metrics.recall_score(y, flagged, pos_label=0, **options)
        assert row.flagged == pytest.approx(np.average(flagged, weights=counts))
        assert row.recall == pytest.approx(metrics.recall_score(y, flagged, **options))
        assert row.precision == pytest.approx(precision, nan_ok=True)
        assert row.specificity == pytest.approx(specificity)


def test_a_usual_threshold_that_looks_like_the_models_is_left_out():
    predictions = predictions_of(*simulated_predictions(0, 2))
    scores = score(predictions, ["no", "yes"], 0.3002)
    table = threshold_table(Ranking.of_class(predictions, 1), 0.3002, scores)
    assert [row.threshold for row in table[2:5]] == [0.2, 0.3002, 0.4]


def test_net_benefit_by_hand():
    risk = np.array([0.9, 0.6, 0.3, 0.1, 0.1])
    is_event = np.array([True, False, True, False, False])
    curve = decision_curve(Ranking(risk, is_event, np.ones(5)))
    # At 0.2, a false alarm costs a quarter of a hit. The model has two hits and one false alarm.
    at_one_fifth = np.isclose(curve.thresholds, 0.2)
    assert curve.of_model[at_one_fifth] == pytest.approx([(2 - 1 / 4) / 5])
    assert curve.of_acting_on_all[at_one_fifth] == pytest.approx([(2 - 3 / 4) / 5])


def test_the_calibration_curve_keeps_equal_risks_together():
    risk = np.repeat([0.2, 0.7], 50)
    y = np.repeat([1, 0, 1, 0], [15, 35, 30, 20])
    curve = calibration_curve(predictions_of(np.log([1 - risk, risk]), y))
    assert curve.predicted == pytest.approx([0.2, 0.7])
    assert curve.observed == pytest.approx([0.3, 0.6])
    assert (curve.low[0], curve.high[0]) == pytest.approx(scipys_wilson_interval(15, 50))


@pytest.mark.parametrize("name", R_MODELS)
def test_values_are_rs(name):
    from_r, X, y = r_model(name)
    expected = from_r["metrics"]
    if not from_r["mle"]:
        assert not expected
        return
    model = LogisticRegression("none").fit(X, y)
    ours = scores_of(model.predict_log_proba(X).T, model.classes_.searchsorted(y))
    for key in ("brier", "accuracy"):
        assert ours.metric(key).value == pytest.approx(expected[key])
    if from_r["kind"] == "binary":
        auc_with_interval = (expected["auc"], *expected["auc_delong_ci"])
        assert tuple(ours.metric("roc_auc")) == pytest.approx(auc_with_interval, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_baseline_scores_as_its_rows_would_one_by_one(classes):
    log_p, y, counts = simulated_predictions(0, classes)
    names = [str(k) for k in range(classes)]
    shares = np.arange(1, classes + 1) / np.arange(1, classes + 1).sum()
    constant = np.log(shares)[:, None] * np.ones(len(y))
    expected = score(predictions_of(constant, y, counts), names, 0.5).overall_values("")
    ours = score(baseline(predictions_of(log_p, y, counts), list(shares)), names, 0.5)
    assert ours.overall_values("") == pytest.approx(expected, nan_ok=True)
