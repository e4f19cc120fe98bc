"""Small invented inputs that the usual tools get wrong. Each `case.json` says what is right."""

import pandas as pd
import pytest
from support import coefficients, findings, load


def metric(name):
    return load("results/metrics.json")[name]


def test_aliased_categories(case):
    case.fit("penalty=none")
    (finding,) = findings("multicollinearity", "warning")
    assert "line=offline" in finding["message"]
    assert "backup=unavailable" in finding["message"]
    assert case.gives()
    assert case.gives("se", "se")


def test_balanced_weights_inflate_risk(case, cli):
    assert "The event is rare" in case.fit()
    assert case.gives()
    risk = cli.predict(case.folder / "train.csv").probability_1
    assert risk.mean() == pytest.approx(case["event_rate"])
    assert any("decision.threshold" in finding["remedy"] for finding in findings("target"))


def test_class_missing_from_fold(case, cli):
    printed = case.fit(status=2)
    assert '"void" (1): a class needs 5' in printed
    stored_counts = findings("target", "error")[0]["values"]["class_counts"]
    assert stored_counts | {"void": 1} == case["class_counts"]
    assert "void" not in stored_counts
    case.fit(cli.paste(printed, "data.missing_in.[^=]+"))
    assert load("results/run.json")["rows"] == 149


def test_frequency_weights(case):
    case.fit("data.weight=count", "validation=cv")
    assert case.gives()
    assert case.gives("se", "se")
    size = findings("sample_size")[0]["values"]
    assert (size["observations"], size["events"]) == (case["observations"], case["events"])
    assert metric("log_loss") == pytest.approx(metric("train_log_loss"), abs=0.002)


def test_hidden_penalty(case, cli):
    case.fit("penalty=none")
    assert case.gives()
    assert case.gives("se", "se")
    frame = pd.read_csv(case.folder / "train.csv")
    risks = []
    for rows in (frame, frame.assign(fraction=frame.fraction * 100)):
        assert "ridge at" in cli.fit(rows, "event", "penalty=ridge")
        risks.append(cli.predict(rows).probability_1)
    assert list(risks[0]) == pytest.approx(list(risks[1]))


def test_integer_column_gains_blank(case):
    case.fit()
    scored = case.predict()
    assert list(scored.probability_1) == pytest.approx(case["new_probability"])
    assert list(scored["flags"]) == ["", "imputed: tickets", ""]


def test_label_variants(case):
    assert "merged" in case.fit()
    assert case.gives()
    spellings = {}
    for finding in findings("target"):
        spellings |= finding["values"].get("spellings", {})
    assert spellings == case["spellings"]


def test_level_with_no_events(case):
    printed = case.fit("penalty=none", status=2)
    assert 'ward=west has no "1" in 24 rows' in printed
    assert "penalty=firth" in printed
    assert findings("separation", "error")[0]["columns"] == ["ward"]
    case.fit()
    assert coefficients().p.isna().all()
    case.fit("penalty=firth")
    assert case.gives("firth_coef")
    assert load("results/run.json")["reference"]["verdict"] == "agrees"


def test_linearity_with_zero_and_negatives(case, cli):
    case.fit()
    (finding,) = findings("linearity", "warning")
    assert (finding["columns"], finding["values"]["rows"]) == (["change"], 400)
    for name, expected in case["spline_test"].items():
        for key, value in expected.items():
            assert finding["values"]["spline_test"][name][key] == pytest.approx(value, rel=1e-4)
    before = metric("train_log_loss")
    case.fit(cli.paste(finding["remedy"], "features.splines"))
    assert not findings("linearity", "warning")
    assert metric("train_log_loss") < before - 0.05


def test_one_vs_one_tie(case):
    case.fit("strategy=ovo", "penalty=none")
    scored = case.predict()
    assert list(scored.prediction) == case["new_label"]
    assert list(scored.filter(like="probability").sum(axis=1)) == pytest.approx([1, 1])


def test_positive_class(case):
    assert 'the event is "defaulted"' in case.fit()
    assert case.gives()
    assert list(case.predict().probability_defaulted) == pytest.approx(case["new_probability"])


def test_row_number_leaks_label(case):
    assert 'Set aside as a row number: "unnamed_1"' in case.fit()
    assert case.gives()
    assert metric("train_roc_auc") == pytest.approx(case["train_auc"])


def test_same_subject_across_split(case, cli):
    printed = case.fit(status=2)
    (finding,) = findings("independence", "error")
    assert (finding["columns"], finding["values"]["duplicate_rows"]) == (["subject"], 240)
    case.fit(cli.paste(printed, "data.group"), "validation=cv", "validation.repeats=1")
    assert 0.3 < metric("roc_auc") < 0.62
    size = findings("sample_size")[0]["values"]
    assert (size["observations"], size["events"]) == (case["subjects"], case["subject_events"])


def test_sentinel_for_missing(case, cli):
    printed = case.fit(status=2)
    assert '"albumin" has -999 in 24 rows' in printed
    case.fit(cli.paste(printed, "data.missing_in.[^=]+"), "features.missing=drop")
    assert case.gives("complete_case_coef")
    assert case.gives("complete_case_se", "se")
    case.fit(cli.paste(printed, "checks.accept"))
    assert findings("data_quality", "warning")


def test_sigmoid_overflow(case):
    case.fit("optimizer=gd", "optimizer.lr=1")
    assert coefficients().estimate.to_dict() == pytest.approx(case["coef"], rel=1e-4)
    case.fit()
    assert case.gives()
    scored = case.predict()
    assert list(scored.probability_1) == pytest.approx(case["new_probability"])
    assert list(scored["flags"]) == ["", *["outside the training range: balance"] * 2]


def test_stray_text_in_numbers(case, cli):
    printed = case.fit(status=2)
    assert '"pending" in row 202' in printed
    assert any('"?" (first in row 141)' in f["message"] for f in findings("data_quality"))
    case.fit(cli.paste(printed, "data.missing_in.[^=]+"), "features.missing=drop")
    assert case.gives("complete_case_coef")


def test_sweep_ranked_by_accuracy(case, cli):
    grid = ["penalty=ridge", "penalty.strength=25,0.25,0.0025", "tracking.enabled=false"]
    cli("sweep", case.folder / "train.csv", "--target", "event", *grid)
    best = pd.read_csv("outputs/sweep/leaderboard.csv").iloc[0]
    assert best["penalty.strength"] < 25
    assert best["log_loss"] < case["intercept_only_log_loss"]


def test_thousands_separators(case):
    assert "4,558 is read as 4558" in case.fit()
    assert case.gives()
    assert list(case.predict().probability_1) == pytest.approx(case["new_probability"])


def test_unseen_category(case, cli):
    case.fit()
    scored = case.predict()
    risk = list(scored.probability_1)
    assert risk[:2] == pytest.approx(case["new_probability_rows_1_2"])
    assert list(scored["flags"]) == ["", "", "unseen level: plan=daily", ""]
    assert risk[0] + 0.1 < risk[2] < risk[3] == risk[1]
    assert '"Weekly " in plan is read as "weekly"' in cli.printed


def test_vif_without_constant(case):
    case.fit()
    (finding,) = findings("multicollinearity", "warning")
    assert finding["values"]["vif"] == pytest.approx(case["vif"])
    assert finding["values"]["groups"] == [finding["columns"]] == [case["flagged"]]
