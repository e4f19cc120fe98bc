"""The checks agree with R, find faults that are planted in sound data, and pass sound data."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import R_MODELS, defaults, load, patients, r_frame, reference, table_of

from logitlab import LogisticRegression
from logitlab.checks import CHECKS, influence, multicollinearity, run_checks, separation
from logitlab.checks.sample_size import riley
from logitlab.checks.study import Study

SOUND = patients(600).rename(columns={"ill": "y"})
EVENT = SOUND.y == "yes"
RNG = np.random.default_rng(5)


def raised(frame, **data):
    """Return the check, the severity and the columns of each warning and error."""
    findings = run_checks(table_of(frame, **data), defaults())
    return {(f.check, f.severity, *f.columns) for f in findings if f.severity != "ok"}


@pytest.mark.parametrize("name", R_MODELS)
def test_they_agree_with_r(name):
    r, frame = r_frame(name)
    levels = {column: str(spec["reference"]) for column, spec in (r["categorical"] or {}).items()}
    table = table_of(frame, r["target"], reference=levels, features=r["features"])
    study = Study(table, defaults())
    assert next(separation.check(study)).values["status"] == r["separation"]["status"]
    if r["vif"]:
        expected = {column: vif["gvif_design"] for column, vif in r["vif"].items()}
        assert next(multicollinearity.check(study)).values["vif"] == pytest.approx(expected)
    if r["cooks_top5"]:
        top = next(influence.check(study)).values["top"]
        for ours, theirs in zip(top, r["cooks_top5"], strict=True):
            assert frame.index[ours["row"] - 1] == theirs["row"]
            assert ours["cooks_d"] == pytest.approx(theirs["cooks_d"], rel=1e-4)
            assert ours["hat"] == pytest.approx(theirs["hat"], rel=1e-4)


@pytest.mark.parametrize(
    ("setting", "rows"),
    [  # from R's pmsampsize 1.1.3
        ((24, 0.174, 0.288), [623, 662, 221]),
        ((10, 0.5, 0.2), [398, 234, 385]),
        ((30, 0.05, 0.05), [5249, 1770, 73]),
        ((3, 0.3, 0.25), [93, 73, 323]),
        ((9, 0.312, 0.16), [460, 228, 330]),
        ((20, 0.1, 0.4), [341, 644, 139]),
    ],
)
def test_rileys_criteria(setting, rows):
    assert riley(*setting) == rows


def test_sound_data_raises_no_error_and_seldom_a_warning():
    severities = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        n = rng.integers(500, 2000)
        frame = pd.DataFrame(
            {
                "a": rng.normal(50, 10, n).round(),
                "b": rng.lognormal(0, 0.6, n).round(1),
                "c": rng.poisson(2, n),
                "d": rng.integers(0, 2, n),
                "e": rng.choice(["u", "v", "w"], n, p=[0.6, 0.3, 0.1]),
                "f": rng.normal(size=n).round(3),
            }
        ).iloc[:, : rng.integers(2, 7)]
        numbers = frame.select_dtypes("number")
        z = (numbers - numbers.mean()) / numbers.std() @ rng.normal(0, 0.5, numbers.shape[1])
        problems = raised(frame.assign(y=rng.random(n) < expit(z - rng.uniform(0, 1.2))))
        severities.append({severity for _, severity, *_ in problems})
    assert not any("error" in of_run for of_run in severities)
    assert sum(map(bool, severities)) <= 10


def nearly(values):
    """Spoil a few of the values, as slips in typing would."""
    return np.where(RNG.random(600) < 0.005, values[::-1], values)


@pytest.mark.parametrize(
    ("column", "finding"),
    [
        (nearly(np.where(EVENT, "closed", "open")), ("leakage", "error")),
        (nearly(EVENT * 10 + RNG.random(600)), ("leakage", "error")),
        (np.where(EVENT, RNG.random(600), np.nan), ("leakage", "error")),
        (
            np.where(RNG.random(600) < 0.03, -99, RNG.uniform(1e4, 9e4, 600)),
            ("data_quality", "error"),
        ),
        (
            np.where(RNG.random(600) < 0.03, 999, RNG.uniform(9, 90, 600)),
            ("data_quality", "warning"),
        ),
        (
            np.where(RNG.random(600) < 0.2, "refused", RNG.integers(5, 90, 600)),
            ("data_quality", "warning"),
        ),
        ([f"k{i % 100}" for i in range(600)], None),
        (np.where(RNG.random(600) < 0.8, -1, RNG.integers(1, 800, 600)), None),
        (RNG.integers(-99, 99, 600), None),
    ],
)
def test_a_planted_column(column, finding):
    problems = raised(SOUND.assign(x=column))
    relevant = {problem for problem in problems if problem[0] in ("leakage", "data_quality")}
    assert relevant == ({(*finding, "x")} if finding else set())


def test_subjects_are_found_whatever_their_column_is_called():
    visits = SOUND[:60].loc[np.arange(60).repeat(5)].assign(dose=RNG.normal(size=300))
    visits = visits.assign(ref=[f"AB-{i}" for i in visits.index])
    assert ("independence", "error", "ref") in raised(visits)
    assert "error" not in {severity for _, severity, *_ in raised(visits, group="ref")}


def test_copies_are_found_but_shared_discrete_values_are_not():
    frame = SOUND.assign(bmi=RNG.normal(25, 4, 600).round(2), pulse=RNG.integers(50, 100, 600))
    assert table_of(pd.concat([frame, frame[:3]])).read_log.copies == [601, 602, 603]
    trait = RNG.normal(size=(3000, 1))
    survey = pd.DataFrame(trait + 0.4 * RNG.normal(size=(3000, 25)) > 0).add_prefix("q")
    assert table_of(survey, "q0").read_log.copy_count == 0


def test_a_slip_is_named_by_its_row_in_the_file():
    frame = SOUND.copy()
    frame.loc[3, "y"], frame.loc[99, ["dose", "y"]] = None, [60, "yes"]
    (finding,) = influence.check(Study(table_of(frame), defaults()))
    assert (finding.severity, finding.values["top"][0]["row"]) == ("warning", 100)


def test_relevance_is_the_likelihood_ratio_test():
    frame = SOUND.assign(noise=RNG.normal(size=600))
    (finding,) = (f for f in run_checks(table_of(frame), defaults()) if f.check == "relevance")

    def deviance(columns):
        X = pd.get_dummies(frame[columns], drop_first=True).astype(float)
        return 1200 * LogisticRegression("none").fit(X, EVENT).history_[-1]

    expected = deviance(["age", "dose", "noise"]) - deviance(["age", "dose", "noise", "ward"])
    assert finding.values["lr_test"]["ward"]["chi2"] == pytest.approx(expected, abs=1e-4)
    assert (finding.severity, finding.columns) == ("ok", ["noise"])


@pytest.mark.parametrize("target", [RNG.normal(size=600).round(1), np.arange(600) // 2, "one"])
def test_an_unusable_target_cannot_be_overruled(cli, target):
    cli.fit(SOUND.assign(y=target), "y", "checks.accept=[target]", status=2)
    assert load("results/checks.json")["findings"][0]["severity"] == "error"


def test_on_text_every_check_runs_or_says_why_not():
    notes = [" ".join(RNG.choice(list("abcdefghij"), 7)) for _ in range(600)]
    findings = run_checks(table_of(SOUND.assign(note=notes)), defaults())
    assert {finding.check for finding in findings} == set(CHECKS)
    reasons = {f.check: f.message for f in findings if f.values.get("applies") is False}
    assert "strategy=ordinal" in reasons.pop("proportional_odds")
    assert all("words" in reason for reason in reasons.values())


@pytest.mark.parametrize(
    ("file", "target", "auc"),
    [
        ("titanic.csv", "Survived", 0.83),
        ("bank.csv", "y", 0.86),
        ("adult.csv.gz", "income", 0.9),
        ("iris.csv", "species", 0.98),
        ("sms_spam.csv", "label", 0.98),
    ],
)
def test_a_real_file_gives_a_sensible_model_from_its_target_alone(cli, file, target, auc):
    cli.fit(reference(file), target, "validation=holdout")
    assert load("results/metrics.json")["roc_auc"] > auc


def test_birth_weight_leaks_and_the_remedy_gives_rs_model(cli):
    printed = cli.fit(reference("birthwt.csv"), "low", status=2)
    remedy = cli.paste(printed, "data.exclude")
    cli.fit(reference("birthwt.csv"), "low", remedy, "penalty=none", "data.reference.race=white")
    ours = pd.read_csv("results/coefficients.csv", index_col="term")
    for term, r in r_frame("birthwt.main")[0]["mle"]["coefficients"].items():
        expected = [r["estimate"], r["se"], r["z"], r["p"], *r["profile_ci"]]
        assert list(ours.loc[term, "estimate":"ci_high"]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("most_columns", "offered"), [(1000, True), (1, False)])
def test_firth_is_offered_only_where_it_would_run(monkeypatch, most_columns, offered):
    monkeypatch.setattr("logitlab.model.firth.MOST_COLUMNS", most_columns)
    study = Study(table_of(SOUND.assign(tell=EVENT + RNG.random(600) / 2)), defaults())
    remedy = next(separation.check(study)).remedy
    assert "penalty=ridge" in remedy
    assert ("penalty=firth" in remedy) == offered
