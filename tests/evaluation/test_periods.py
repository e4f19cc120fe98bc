"""An out-of-time test is cut where the user says, and the report accounts for every row."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from support import load, patients

AFTER = ["data.time=day", "validation=cv", "validation.after=2026-01-01"]


def dated(rows=1500):
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(rows) % 455, "D")
    return patients(rows).drop(columns="ward").assign(day=days)


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d/%m/%Y"])
def test_rows_from_the_date_on_are_tested_and_scored_by_month(cli, style):
    frame = dated()
    printed = cli.fit(frame.assign(day=frame.day.dt.strftime(style)), "ill", *AFTER, page=True)
    earlier, later = frame[frame.day < "2026"], frame[frame.day >= "2026"]
    fit = LogisticRegression(C=np.inf, tol=1e-10).fit(earlier[["age", "dose"]], earlier.ill)
    later = later.assign(p=fit.predict_proba(later[["age", "dose"]])[:, 1])
    expected = log_loss(later.ill, later.p)
    assert load("results/metrics.json")["log_loss"] == pytest.approx(expected, abs=1e-5)
    assert "from 2026-01-01 on" in printed
    periods = load("results/run.json")["periods"]
    assert [period["first"] for period in periods] == ["2026-01-01", "2026-02-01", "2026-03-01"]
    for period, (_, month) in zip(periods, later.groupby(later.day.dt.month), strict=True):
        assert period["rows"] == len(month)
        assert period["scores"]["roc_auc"] == pytest.approx(roc_auc_score(month.ill, month.p))
    assert "2026-02-01 to 2026-02-28" in Path("results/report.html").read_text(encoding="utf-8")


def test_the_rows_that_keep_subjects_apart_are_counted(cli):
    frame = patients(800).assign(year=[2023, 2024] * 400, person=np.arange(800) // 2)
    words = ["data.time=year", "data.group=person", "validation=holdout", "validation.after=2024"]
    cli.fit(frame, "ill", *words)
    assert "400 of 800 rows left out" in load("results/run.json")["validation"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["validation.after=2026-01-01", "validation=cv"], "data.time"),
        ([*AFTER[:2], "validation.after=2030-01-01"], "no row to test"),
        ([*AFTER[:2], "validation.after=2020-01-01"], "no row to train on"),
        ([*AFTER[:2], "validation.after=01/02/2026"], "written as 2026-01-31"),
        ([*AFTER[:2], "validation.after=2026"], "written as 2026-01-31"),
    ],
)
def test_a_cut_that_cannot_be_made_is_refused(cli, words, cause):
    assert cause in cli.fit(dated(500), "ill", *words, status=2)
