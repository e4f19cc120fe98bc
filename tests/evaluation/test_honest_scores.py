"""No kind of validation flatters a model, or a threshold that was searched for."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import defaults, patients, settings_for, table_of

from logitlab.analysis.evaluation.assessment import TrainingRun, assess
from logitlab.analysis.evaluation.metrics import score
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.resampling import (
    Validation,
    describe,
    fit_resamples,
    out_of_bag_repeats,
)
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.evaluation.thresholds import choose_threshold, unseen_thresholds
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.fit import fit_model
from logitlab.analysis.fitting.result import TrainingResult
from logitlab.model.penalties import Penalty

CLASSES = ["0", "1"]
TINY_RIDGE = Penalty("ridge", 1e-6)


def validated(table, settings, penalty):
    """Return the in-sample scores, the validated scores and the validation."""
    dataset = MemoryDataset(table, settings.features)
    splits = dataset.splits(settings.validation, settings.seed)
    validation = fit_resamples(dataset, settings, [penalty] * len(splits))
    model = fit_model(dataset, settings, penalty).model(with_profiles=False)
    threshold = choose_threshold(validation.held_out(), settings.decision).value
    in_sample = Predictions.of(model.log_probabilities(table.features), table)
    apparent = score(in_sample, CLASSES, threshold)
    return apparent, validation.scores(apparent, CLASSES, settings.decision, threshold), validation


def guesses(rng, y, **columns):
    p = rng.random(len(y))
    usual = {"weight": 1.0, "unit": np.arange(len(y)), "whole": True, "fold": 0}
    rows = pd.DataFrame({"y": y, "repeat": 0, "drawn": 0.0, **usual, **columns})
    return Predictions(np.log([1 - p, p]), rows)


def goal(**target):
    return defaults().decision.model_copy(update=target)


@pytest.fixture(scope="module", params=[(100, 200), (300, 15)], ids=str)
def noise(request):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=request.param).round(3)).add_prefix("x")
    return table_of(frame.assign(y=np.arange(len(frame)) % 2))


@pytest.mark.parametrize("kind", ["cv", "holdout", "bootstrap", "one later period"])
def test_noise_scores_as_noise(noise, kind):
    if kind == "one later period":
        noise = replace(noise, rows=noise.rows.assign(time=np.arange(len(noise))))
        kind = "holdout"
    sizes = ["validation.resamples=8", "validation.repeats=1", "validation.share=0.5"]
    settings = settings_for(
        f"validation={kind}", "decision.recall=0.8", *sizes, path="x", target="y"
    )
    apparent, scores, validation = validated(noise, settings, TINY_RIDGE)
    auc = scores.metric("roc_auc")
    assert auc.low < 0.5 < auc.high
    assert auc.value < apparent.metric("roc_auc").value
    assert scores.metric("log_loss").value > np.log(2)
    both_rates = scores.metric("recall").value + scores.metric("specificity").value
    assert both_rates == pytest.approx(1, abs=0.2)
    if kind == "bootstrap":
        assert "since the model overfits" in describe(validation, kind, noise)
        # Under chance, the variance of the AUC of two equal classes is 1 / (3 rows).
        chance_width = 2 * 1.96 / np.sqrt(3 * len(noise))
        assert auc.high - auc.low == pytest.approx(chance_width, rel=0.1)


def test_a_sound_model_is_corrected_by_its_optimism():
    table = table_of(patients(400), "ill")
    settings = settings_for("validation=bootstrap", "validation.resamples=30", path="x", target="y")
    apparent, scores, validation = validated(table, settings, Penalty())
    assert "corrected for optimism" in describe(validation, "bootstrap", table)
    # Akaike: the optimism of log-loss is the number of parameters over the number of rows.
    optimism = scores.metric("log_loss").value - apparent.metric("log_loss").value
    assert optimism == pytest.approx(5 / 400, abs=0.008)
    assert scores.confusion.sum() == pytest.approx(400)


def bootstrapped(frame, penalty, resamples):
    overrides = ["validation=bootstrap", f"validation.resamples={resamples}"]
    return validated(table_of(frame), settings_for(*overrides, path="x", target="y"), penalty)


def test_a_small_study_gets_harrells_estimate():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(150, 5)).round(3)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=(X[:, 0] > rng.logistic(size=150)).astype(int))
    apparent, scores, _ = bootstrapped(frame, Penalty(), 60)
    metrics = scores.flat()
    # These are the values of rms::validate, with 2,000 resamples.
    assert metrics["roc_auc"] == pytest.approx(0.711, abs=0.01)
    assert metrics["calibration_slope"] == pytest.approx(0.854, abs=0.06)
    for name in "roc_auc", "calibration_slope", "log_loss":
        corrected = apparent.metric(name).value - metrics[f"optimism_{name}"]
        assert metrics[name] == pytest.approx(corrected)
    assert "optimism_recall" not in metrics


@pytest.mark.parametrize("strength", [0.3, 100])
def test_a_ridge_does_not_hide_noise_from_the_bootstrap(strength):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 60)).round(3)).add_prefix("x")
    _, scores, _ = bootstrapped(frame.assign(y=np.arange(120) % 2), Penalty("ridge", strength), 8)
    assert scores.optimism is None
    assert scores.metric("roc_auc").low < 0.5


def test_a_holdout_reports_the_recall_that_new_rows_get():
    rng = np.random.default_rng(0)
    decision = goal(recall=0.9)
    reported = []
    on_new_rows = []
    for rows in range(10, 110):
        predictions = guesses(rng, np.arange(rows) % 2)
        threshold = choose_threshold(predictions, decision).value
        scored, thresholds = unseen_thresholds(predictions, decision, threshold)
        is_flagged = np.exp(scored.log_p[1]) >= thresholds
        reported.append(is_flagged[scored.y == 1].mean())
        on_new_rows.append(1 - threshold)  # The guesses are uniform.
    assert np.mean(reported) == pytest.approx(np.mean(on_new_rows), abs=0.02)
    assert min(reported) < 0.9  # The rows that chose a threshold always reach its goal.


@pytest.mark.parametrize("target", [{"recall": 0.8}, {"precision": 0.5}])
def test_a_unit_has_no_say_in_its_threshold(target):
    unit = np.arange(60) // 3
    predictions = guesses(np.random.default_rng(0), unit % 2, unit=unit)
    _, before = unseen_thresholds(predictions, goal(**target), 0.5)
    for changed in range(20):
        log_p = predictions.log_p.copy()
        log_p[:, unit == changed] = np.log([[0.999], [0.001]])
        _, after = unseen_thresholds(replace(predictions, log_p=log_p), goal(**target), 0.5)
        assert list(after[unit == changed]) == list(before[unit == changed])


def test_dividing_counts_changes_no_score_of_the_probabilities():
    predictions = guesses(np.random.default_rng(0), np.arange(8) % 2, weight=25.0, whole=False)
    plain = score(predictions, CLASSES, 0.5)
    scores = Validation(predictions, [], "").scores(plain, CLASSES, goal(recall=0.8), 0.5)
    for name in ("log_loss", "roc_auc"):
        assert scores.metric(name) == pytest.approx(plain.metric(name))


def test_part_of_each_count_is_out_of_bag():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [300, 100, 100, 300]})
    settings = settings_for("validation=bootstrap", "validation.resamples=5", path="x", target="y")
    dataset = MemoryDataset(table_of(frame, weight="n", weight_kind="counts"), settings.features)
    validation = fit_resamples(dataset, settings, [Penalty()] * 5)
    weights = [repeat.weight for repeat in out_of_bag_repeats(validation.predictions)]
    assert np.mean(weights, axis=0) == pytest.approx(frame.n, rel=0.1)
    assert validation.held_out().weight.sum() == pytest.approx(5 * 800 / np.e, rel=0.02)


@pytest.mark.parametrize("kind", ["cv", "holdout"])
def test_the_threshold_in_use_has_the_scores_of_metrics_json(kind):
    settings = settings_for(f"validation={kind}", "decision.precision=0.7", path="x", target="y")
    table = table_of(patients(300), "ill")
    _, _, validation = validated(table, settings, TINY_RIDGE)
    fitted = fit_model(MemoryDataset(table, settings.features), settings, TINY_RIDGE)
    result = TrainingResult(fitted.model(), pd.DataFrame(), fitted.fit.status, "", "", {}, [0.5])
    facts = RunFacts(
        status="", message="", source="", rows=300, target="ill", classes=CLASSES, data_md5=""
    )
    training = TrainingRun(result, validation, settings.decision)
    assessment = assess(result.model, table, None, facts, training)
    scores = assessment.metrics()
    threshold = assessment.model.threshold
    (row,) = [row for row in assessment.threshold_table if row.threshold == threshold]
    for name in "precision", "recall", "specificity":
        assert getattr(row, name) == pytest.approx(scores[name])
    flagged = scores["true_positives"] + scores["false_positives"]
    unflagged = scores["true_negatives"] + scores["false_negatives"]
    assert row.flagged == pytest.approx(flagged / (flagged + unflagged))
