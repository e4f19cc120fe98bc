"""The checks name the real cause of a fault, and their remedies lead to the right model."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from case_files import CASES
from scipy.special import expit
from support import SAMPLES, coefficients, defaults, findings, load, patients, table_of

from logitlab.analysis.fitting.design import Design
from logitlab.checks import linearity, target
from logitlab.checks.data_quality import missing_codes
from logitlab.checks.study import Study

ROWS = 600
RNG = np.random.default_rng(3)
SOUND = patients(ROWS).rename(columns={"ill": "y"})


def mixed(values, codes, share=0.05):
    return np.where(RNG.random(ROWS) < share, RNG.choice(codes, ROWS), values)


def scale(low, high):
    return RNG.integers(low, high + 1, ROWS)


def bell(mean, deviation):
    return RNG.normal(mean, deviation, ROWS).round().clip(mean / 4)


def gives(case, model):
    return coefficients().estimate.to_dict() == pytest.approx(case[model]["coef"], rel=1e-5)


def target_problems(frame, name, **data):
    table = table_of(frame, name, **data)
    return [f for f in target.check(Study(table, defaults())) if f.severity != "ok"]


def test_zero_stands_for_missing(case, cli):
    printed = case.fit(status=2)
    assert '"glucose" has 0 in 32 rows' in printed
    case.fit(cli.paste(printed, "data.missing_in.glucose"), "features.missing=drop")
    assert gives(case, "complete_case")


def test_numbered_categories(case, cli):
    case.fit()
    (finding,) = findings("linearity", "warning")
    assert "spline" not in finding["remedy"]
    chi2 = finding["values"]["category_test"]["race"]["chi2"]
    assert chi2 == pytest.approx(case["lr_chi2_3df"], rel=1e-4)
    case.fit(cli.paste(finding["remedy"], "data.categorical"))
    assert gives(case, "as_category")


def test_gaps_that_predict(case, cli):
    case.fit()
    (finding,) = findings("linearity", "warning")
    case.fit(cli.paste(finding["remedy"], "features.missing_indicators"))
    assert not findings("linearity", "warning")
    loss = load("results/metrics.json")["train_log_loss"]
    assert loss == pytest.approx(case["log_loss_with_indicator"], abs=1e-4)
    rows = pd.read_csv(case.folder / "train.csv")
    risk = cli.predict(rows).probability_1[rows.lactate.isna()]
    assert risk.mean() == pytest.approx(case["observed_rate_with_gap"], abs=1e-4)


def test_an_indicator_of_a_column_without_gaps_is_left_out():
    settings = defaults().features.model_copy(update={"missing_indicators": ["age", "ward"]})
    recipe = Design.learn(table_of(SOUND), settings).recipe
    assert [recipe.all_terms[i].name for i in recipe.dropped] == ["age=(missing)"]


def test_a_bend_in_a_few_ordered_values_is_offered_both_remedies():
    level = scale(1, 5)
    frame = SOUND.assign(level=level, y=RNG.random(ROWS) < expit((level - 3) ** 2 / 2 - 1))
    (finding,) = linearity.check(Study(table_of(frame), defaults()))
    assert "features.splines=[level]" in finding.remedy
    assert "data.categorical=[ward,level]" in finding.remedy


@pytest.mark.parametrize(
    ("name", "values", "codes"),
    [
        ("SkinThickness", mixed(bell(29, 10), [0], 0.3), [0]),
        ("Cholesterol", mixed(bell(244, 59), [0], 0.19), [0]),
        ("x", mixed(bell(72, 12), [0], 0.02), [0]),
        ("x", mixed(scale(1, 5), [7, 8, 9]), [7, 8, 9]),
        ("x", mixed(scale(0, 1), [9]), [9]),
        ("x", mixed(scale(1, 2), [9]), [9]),
        ("x", mixed(scale(0, 10), [77, 88, 99]), [77, 88, 99]),
        ("x", mixed(scale(1, 7), [-9, -2, -1]), [-9, -2, -1]),
        ("x", mixed(scale(0, 1), [-9, -8, -1]), [-9, -8, -1]),
        ("x", mixed(scale(0, 500), [-9, -8, -7]), [-9, -8, -7]),
        ("x", mixed(RNG.uniform(0, 100, ROWS).round(1), [-2]), [-2]),
        ("x", bell(12, 5) - 4, []),
        ("x", RNG.choice([0, 9, 19, 29, 99], ROWS), []),
        ("mass_mailings", mixed(bell(500, 90), [0], 0.15), []),
        ("skincare", mixed(bell(29, 10), [0], 0.3), []),
        ("dose", mixed(bell(50, 5), [0]), []),
        ("LoanAmount", mixed(bell(9000, 900), [0], 0.5), []),
        ("x", mixed(RNG.lognormal(8, 1, ROWS).round(), [0], 0.9), []),
        ("age", scale(0, 90), []),
        ("x", np.repeat([0, 1, 2, 3, 4, 5, 8], [410, 140, 19, 11, 12, 3, 5]), []),
        ("x", scale(-2, 8), []),
        ("x", scale(-1, 1), []),
        ("x", RNG.choice([-2, -1, 1, 2], ROWS), []),
        ("x", mixed(scale(0, 27), [999], 0.96), []),
    ],
)
def test_only_codes_for_missing_stop_the_run(name, values, codes):
    suspects = missing_codes(table_of(SOUND.assign(**{name: values}))).values()
    assert [code for s in suspects if s.severity == "error" for code in s.codes] == codes


@pytest.mark.parametrize("name", ["q2", "größe q.2"])
def test_remedies_combine_and_keep_what_is_set(cli, name):
    columns = {"q1": mixed(scale(1, 5), [8, 9]), name: mixed(scale(1, 2), [9])}
    frame = SOUND.assign(**columns)
    earlier = "data.missing_in.q1=[8]"
    printed = cli.fit(frame, "y", earlier, status=2)
    remedies = re.findall(r"means missing, set (.*?')\.", printed)
    assert len(remedies) == 1
    cli.fit(frame, "y", earlier, *shlex.split(" ".join(remedies)))
    assert not findings("data_quality", "warning")


@pytest.mark.parametrize("role", ["none", "group", "categorical", "exclude"])
def test_matched_pairs(role):
    frame = pd.read_csv(CASES / "matched-pairs" / "train.csv")
    data = {"none": {}, "group": {"group": "pair_id"}}.get(role, {role: ["pair_id"]})
    (finding,) = target_problems(frame, "case", **data)
    assert (finding.severity, finding.columns) == ("error", ["pair_id"])
    assert "conditional" in finding.remedy
    assert "data.matched=pair_id" in finding.remedy


def test_sets_of_four_are_matched_but_visits_and_tables_of_counts_are_not():
    sets = SOUND.assign(stratum=np.arange(ROWS) // 4)
    assert target_problems(sets.assign(y=np.arange(ROWS) % 4 == 0), "y")[0].columns == ["stratum"]
    assert not target_problems(sets, "y")
    counts = pd.DataFrame({"dose": np.arange(40) // 2, "y": np.arange(40) % 2, "n": 7})
    assert not target_problems(counts, "y", weight="n")


def test_successes_out_of_trials():
    frame = pd.read_csv(CASES / "successes-out-of-trials" / "train.csv")
    (finding,) = target_problems(frame, "dead")
    assert finding.severity == "error"
    assert "data.trials=trials" in finding.remedy
    assert "data.weight" in finding.remedy
    eggs = scale(2, 30)
    (finding,) = target_problems(SOUND.assign(eggs=eggs, y=RNG.binomial(eggs, 0.6)), "y")
    assert finding.columns == ["y", "eggs"]


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], ["none", "mild", "moderate", "severe"]])
def test_an_ordered_scale_gets_a_warning(labels):
    y = pd.qcut(SOUND.age + RNG.normal(0, 15, ROWS), 4, labels)
    (finding,) = target_problems(SOUND.assign(y=y), "y")
    assert finding.severity == "warning"
    assert "ordinal" in finding.remedy


def test_digits_are_no_scale():
    frame = pd.read_csv(next(SAMPLES.glob("digits.csv*")), nrows=400)
    (name,) = (column for column in frame if not column.startswith("pixel"))
    assert not target_problems(frame, name, pixels=False)


def test_filled_gaps_do_not_hide_a_level_with_no_events(cli):
    frame = patients()
    frame.loc[:7, ["ward", "ill"]] = ["annex", "no"]
    frame.loc[340:, "ward"] = None
    assert "the data are separated" in cli.fit(frame, "ill")
    assert 'ward=annex has no "yes" in 8 rows' in findings("separation", "warning")[0]["message"]
