"""The recipes of docs/tutorial.md are read from that page, and run on generated files."""

import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from pristine import ROOT
from scipy.special import expit
from support import load

from logitlab.report.page import Page

TRACKED_COMMANDS = ("run", "recalibrate")


def follow_recipe(cli, title):
    """Run the commands below a heading. MLflow and the page are slow, and have their own tests."""
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    commands = re.search(rf"## {title}.*?```sh\n(.*?)```", page, re.S)[1]
    for line in commands.splitlines():
        words = shlex.split(line.removeprefix("uv run logitlab "))
        if words[0] in TRACKED_COMMANDS:
            words.append("tracking.enabled=false")
        with patch.object(Page, "html", lambda _: ""):
            cli(*words)


def with_outcome(frame, name, log_odds, rng):
    return frame.assign(**{name: np.where(rng.random(len(frame)) < expit(log_odds), "yes", "no")})


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": rng.normal(50, 12, rows).round(1),
            "late_payments": rng.poisson(1, rows),
            "housing": rng.choice(["own", "rent"], rows),
            "sex": rng.choice(["female", "male"], rows),
        }
    )
    z = -0.06 * (frame.income - 50) + 0.7 * frame.late_payments + 0.4 * (frame.housing == "rent")
    return with_outcome(frame, "default", z - 2.5, rng)


def admissions(rows, seed, intercept, slope):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"age": rng.integers(30, 90, rows), "sodium": rng.normal(138, 4, rows).round(2)}
    )
    z = 0.06 * (frame.age - 60) - 0.2 * (frame.sodium - 138) - 0.5
    return with_outcome(frame, "readmitted", intercept + slope * z, rng)


def test_credit_recipe(cli):
    history = loans(1000, seed=0)
    history.to_csv("loans.csv", index=False)
    applicants = loans(50, seed=1).drop(columns=["default", "sex"])
    applicants.loc[0] = [35.0, 6, "own"]
    applicants.to_csv("applicants.csv", index=False)
    follow_recipe(cli, "From a credit file")

    subgroups = pd.read_csv("outputs/credit/subgroups.csv", index_col="level")
    assert subgroups["rows"].to_dict() == history.sex.value_counts().to_dict()
    decisions = pd.read_csv("decisions.csv")
    assert decisions.loc[0, ["reason_1", "reason_2"]].tolist() == ["late_payments", "income"]
    assert ((decisions.prediction == "yes") == (decisions.probability_yes >= 1 / 6)).all()
    with closing(sqlite3.connect(":memory:")) as database:
        applicants.to_sql("input", database, index=False)
        queried = pd.read_sql(Path("credit.sql").read_text(encoding="utf-8"), database)
    assert np.allclose(queried.probability_yes, decisions.probability_yes, rtol=0, atol=1e-9)


def test_clinical_recipe(cli):
    admissions(1000, 0, intercept=0, slope=1).to_csv("cohort.csv", index=False)
    admissions(1000, 1, intercept=-1, slope=0.7).to_csv("hospital_b.csv", index=False)
    admissions(1000, 2, intercept=-1, slope=0.7).to_csv("hospital_b_later.csv", index=False)
    follow_recipe(cli, "From a clinical model")

    external = load("outputs/external/metrics.json")
    assert external["calibration_intercept_high"] < 0
    local = load("outputs/local/metrics.json")
    assert local["old_log_loss"] == pytest.approx(external["log_loss"])
    assert local["recalibration_slope"] == pytest.approx(external["calibration_slope"])
    assert local["recalibration_intercept_low"] < -1 < local["recalibration_intercept_high"]
    assert local["log_loss_change_high"] < 0
    later = load("outputs/later/metrics.json")
    assert later["calibration_intercept_low"] < 0 < later["calibration_intercept_high"]
    assert later["calibration_slope_low"] < 1 < later["calibration_slope_high"]
    assert later["recall_low"] < 0.8 < later["recall_high"]
