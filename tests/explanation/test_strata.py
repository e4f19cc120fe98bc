"""A stratified survey gets the errors and the degrees of freedom of R's svyglm."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import t
from support import coefficients, load, reference

from logitlab.data.formats.raw_table import RawTable
from logitlab.pipeline.promotion.decision import _predictions
from logitlab.scoring.model import Model

DESIGN = ["data.weight=w", "data.strata=stratum"]


def survey():
    """Eight strata have three units each. One unit has no outcome at all, and so no row to fit."""
    rng = np.random.default_rng(0)
    unit = np.arange(24).repeat(25)
    x = rng.normal(size=600).round(3)
    g = rng.choice(["a", "b"], 600)
    z = x + (g == "b") + rng.normal(size=24)[unit] / 2 + (unit // 3 - 4) / 4
    y = np.where(unit == 4, np.nan, rng.random(600) < expit(z))
    design = {"stratum": unit // 3, "psu": unit % 3 + 1, "w": rng.integers(50, 200, 600)}
    return pd.DataFrame({"y": y, "x": x, "g": g} | design)


def test_nhanes_matches_r(cli):
    expected = load(reference("designs.json"))["nhanes_strata"]
    words = ["data.weight=weight", "data.strata=stratum", "data.group=psu", "validation=cv"]
    cli.fit(reference("nhanes_strata.csv"), "high_cholesterol", *words, page=True)
    ours = coefficients()
    assert len(ours) == len(expected["coefficients"])
    for term, of_r in expected["coefficients"].items():
        assert ours.estimate[term] == pytest.approx(of_r["estimate"], abs=1e-4 * of_r["se"])
        assert ours.se[term] == pytest.approx(of_r["se"], rel=1e-4)
    assert f"{expected['design_df']} degrees of freedom" in load("results/run.json")["inference"]


# These are svyglm's error, p-value and lower limit for g=b, with survey 4.5.
@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("data.group=psu", [0.1648019933, 4.179864086e-05, 0.6390347457]),
        ("data.exclude=[psu]", [0.1987918595, 7.452170601e-07, 0.6046064916]),
    ],
)
def test_units_without_an_outcome_stay_in_the_design(cli, word, expected):
    cli.fit(survey(), "y", *DESIGN, word)
    ours = coefficients().loc["g=b"]
    assert [ours.se, ours.p, ours.ci_low] == pytest.approx(expected, rel=1e-4)
    ratios = pd.read_csv("results/odds_ratios.csv")
    assert np.log(ratios["low"].dropna().iloc[-1]) == pytest.approx(expected[2], rel=1e-4)


def test_gaps_are_imputed_under_the_design(cli):
    frame = survey()
    cli.fit(frame, "y", *DESIGN, "data.group=psu")
    complete = pd.read_csv("results/odds_ratios.csv")
    cli.fit(frame.assign(x=frame.x.mask(frame.index % 40 == 0)), "y", *DESIGN, "data.group=psu")
    imputed = pd.read_csv("results/odds_ratios.csv")
    assert imputed["low"].to_numpy() == pytest.approx(complete["low"], rel=0.08, nan_ok=True)


def test_a_stratum_with_one_unit_is_named(cli):
    frame = survey()
    frame.loc[frame.stratum == 6, "psu"] = 1
    printed = cli.fit(frame, "y", *DESIGN, "data.group=psu", status=2)
    assert '"6"' in printed
    assert "only one sampling unit" in printed


@pytest.mark.parametrize("word", ["compute=dask", "inference.errors=model"])
def test_a_setting_that_would_ignore_the_strata_is_refused(cli, word):
    assert f"data.strata cannot be used with {word}" in cli.fit(
        survey(), "y", *DESIGN, word, status=2
    )


def test_models_are_compared_on_the_same_sampling_units(cli):
    frame = survey().dropna()
    models = []
    for word in "data.strata=stratum", "data.exclude=[stratum]":
        cli.fit(frame, "y", "data.weight=w", "data.weight_kind=sampling", "data.group=psu", word)
        models.append(Model.load(Path("results/model.json")))
    cells = RawTable(frame.astype(str), "new.csv")
    for pair in models, models[::-1]:
        units = [scored.rows["unit"].nunique() for scored in _predictions(pair, [cells, cells])]
        assert units == [23, 23]


def new_survey():
    """The strata differ much in risk, which the model does not know and the design takes out."""
    rng = np.random.default_rng(1)
    unit = np.arange(24).repeat(20)
    x = rng.normal(size=480).round(3)
    g = rng.choice(["a", "b"], 480)
    y = rng.random(480) < expit(x + (g == "b") + (unit // 3 - 4) / 1.5)
    design = {"stratum": unit // 3, "psu": unit % 3 + 1, "w": rng.integers(50, 200, 480)}
    return pd.DataFrame({"y": y.astype(float), "x": x, "g": g} | design)


def standard_error(metrics, name, df=16):
    return (metrics[f"{name}_high"] - metrics[name]) / t.ppf(0.975, df)


# These are the errors of svymean and svyglm on the model's predictions, with survey 4.5.
def test_a_frozen_model_is_judged_under_the_design_of_the_new_file(cli):
    cli.fit(survey(), "y", *DESIGN, "data.group=psu")
    new_survey().to_csv("new.csv", index=False)
    cli("evaluate", "new.csv", "--out", "judged")
    metrics = load("judged/metrics.json")
    assert standard_error(metrics, "calibration_slope") == pytest.approx(0.153663964, rel=1e-4)
    assert standard_error(metrics, "calibration_intercept") == pytest.approx(0.07862352, rel=1e-4)
    margin = metrics["log_loss"] * np.log(metrics["log_loss_high"] / metrics["log_loss"])
    assert margin / t.ppf(0.975, 16) == pytest.approx(0.023189235, rel=1e-4)
    printed = cli("recalibrate", "new.csv", "--out", "again", "tracking.enabled=false")
    assert "0.843 (95% interval 0.517 to 1.169)" in printed


def test_held_out_intervals_of_training_follow_the_design(cli):
    """Units that are numbered throughout give the same folds with and without the strata."""
    frame = new_survey().assign(psu=np.arange(24).repeat(20))
    words = ["data.weight=w", "data.weight_kind=sampling", "data.group=psu", "validation=cv"]
    errors = []
    for word in "data.strata=stratum", "data.exclude=[stratum]":
        cli.fit(frame, "y", *words, word)
        errors.append(standard_error(load("results/metrics.json"), "calibration_intercept"))
    assert errors[0] < errors[1] / 2


def test_a_new_file_cannot_name_units_without_their_strata(cli):
    cli.fit(survey(), "y", *DESIGN, "data.group=psu")
    frame = new_survey()
    frame.drop(columns="stratum").to_csv("new.csv", index=False)
    for command in "evaluate", "recalibrate":
        assert 'no column "stratum"' in cli(command, "new.csv", "--out", "judged", status=2)
    frame.drop(columns=["stratum", "psu"]).to_csv("new.csv", index=False)
    cli("evaluate", "new.csv", "--out", "judged")
    assert "taken as independent" in Path("judged/report.html").read_text("utf-8")


def test_a_lone_unit_of_a_new_file_is_compared_with_the_mean_of_all(cli):
    cli.fit(survey(), "y", *DESIGN, "data.group=psu")
    frame = new_survey()
    frame[(frame.stratum > 0) | (frame.psu == 1)].to_csv("new.csv", index=False)
    cli("evaluate", "new.csv", "--out", "judged")
    ours = standard_error(load("judged/metrics.json"), "calibration_intercept", df=15)
    assert ours == pytest.approx(0.1015080796, rel=1e-4)


def test_one_sampling_unit_gives_no_interval_of_zero_width(cli):
    cli.fit(survey(), "y", *DESIGN, "data.group=psu")
    new_survey().query("stratum == 4 and psu == 1").to_csv("new.csv", index=False)
    cli("evaluate", "new.csv", "--out", "judged")
    metrics = load("judged/metrics.json")
    assert metrics.get("log_loss_low") is metrics.get("roc_auc_high") is None
    assert metrics["accuracy_high"] - metrics["accuracy_low"] > 0.2


def test_a_risk_group_without_events_is_as_unsure_as_its_units_are_few(cli):
    cli.fit(survey(), "y", *DESIGN, "data.group=psu")
    frame = new_survey().assign(w=1, g="a", x=np.tile([-2.0, 2.0], 240))
    frame.assign(y=frame["y"].where(frame["x"] > 0, 0)).to_csv("new.csv", index=False)
    cli("evaluate", "new.csv", "--out", "judged")
    groups = pd.read_csv("judged/calibration.csv").query("observed == 0")
    # This is Wilson's limit for no event in 24 trials.
    assert groups["high"].tolist() == pytest.approx([0.137976], abs=1e-5)
