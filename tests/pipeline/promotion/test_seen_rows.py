"""`promote --on`, `recalibrate` and `evaluate` know the rows that a model was trained on."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from support import load, patients, table_of

from logitlab.data.formats.raw_table import RawTable
from logitlab.pipeline.promotion.overlap import trained_on

OLD, NEW = 300, 100


def test_cumulative_export(cli, case, mlflow_client):
    export = case.folder / "score.csv"
    tracked = ["tracking.enabled=true", "validation=holdout"]
    case.fit(*tracked, "data.features=[v0]")
    cli("promote", "--force")
    case.fit(*tracked)
    printed = cli("promote", "--on", export, status=2)
    losses = case["log_loss_on_new_rows"]
    assert "leaving out 300" in printed
    assert f"{losses['challenger']:.4f} against {losses['champion']:.4f}" in printed

    assert "Dropped 300 rows" in cli("evaluate", export, "--out", "later")
    assert load("later/metrics.json")["log_loss"] == pytest.approx(losses["challenger"], abs=1e-4)
    cli("recalibrate", export, "--out", "local", "tracking.enabled=false")
    assert load("local/run.json")["rows"] == 100
    assert "was trained on" in cli("evaluate", case.folder / "train.csv", status=2)
    written = [path for path in Path().rglob("*") if path.is_file()]
    assert not [path for path in written if b"C00007" in path.read_bytes()]


def customers(rows, seed, kind):
    rng = np.random.default_rng(seed)
    if kind == "wide":
        frame = pd.DataFrame(rng.normal(size=(rows, 12)).round(2)).add_prefix("v")
    elif kind == "narrow":
        frame = patients(rows, seed)[["dose", "age", "ward"]].set_axis(["v0", "v1", "v2"], axis=1)
    else:
        frame = pd.DataFrame(rng.integers(3, size=(rows, 3))).add_prefix("v")
    return with_outcomes(frame.assign(tenure=rng.integers(2000, size=rows)), seed)


def with_outcomes(frame, seed):
    risk = expit((frame.v0 - frame.v0.mean()) / frame.v0.std())
    return frame.assign(y=(np.random.default_rng(seed + 99).random(len(frame)) < risk).astype(int))


def seen(new, old, time=None, **data):
    cells = [RawTable(frame.astype(str).reset_index(drop=True), "a.csv") for frame in (new, old)]
    is_seen = trained_on(*cells, table_of(old, time=time, **data).schema, time)
    return np.zeros(len(new), bool) if is_seen is None else is_seen


def named(frame, start=0):
    return frame.assign(customer_id=[f"C{start + row:05}" for row in range(len(frame))])


def ticked(frame):
    return frame.assign(tenure=frame.tenure + 31)


@pytest.mark.parametrize("kind", ["wide", "narrow", "discrete"])
@pytest.mark.parametrize("seed", range(3))
def test_seen_rows_are_found_and_new_ones_are_not(kind, seed):
    old, new = customers(OLD, seed, kind), customers(NEW, seed + 10, kind)
    expected = np.arange(OLD + NEW) < OLD
    order = np.random.default_rng(seed).permutation(OLD + NEW)

    def mistakes(rows, training, truth):
        return np.count_nonzero(seen(rows, training) != truth)

    assert mistakes(pd.concat([ticked(old), new]), old, expected) <= 1
    with_ids = pd.concat([ticked(named(old)), named(new, OLD)])
    assert mistakes(with_ids.iloc[order], named(old), expected[order]) == 0
    assert mistakes(with_ids[200:], named(old), expected[200:]) == 0

    # A row number that starts again in each file names nobody, even if the files are sorted alike.
    fresh = customers(OLD, seed + 20, kind)
    for by in "tenure", "y", "v1":
        assert mistakes(named(fresh.sort_values(by)), named(old.sort_values(by)), False) == 0
    if kind != "discrete":
        renumbered = named(pd.concat([ticked(old), new]).iloc[order])
        assert mistakes(renumbered, named(old), expected[order]) <= 1

    later = with_outcomes(ticked(named(old)), seed + 30)
    assert mistakes(later, named(old), False) == 0
    assert mistakes(pd.concat([named(old), later]), named(old), np.arange(2 * OLD) < OLD) == 0


def test_scattered_changes_corrections_and_later_events_hide_no_row():
    old, new = customers(OLD, 0, "wide"), customers(NEW, 1, "wide")
    changed = ticked(old)
    for row, column in enumerate(np.random.default_rng(0).integers(12, size=OLD)):
        changed.iloc[row, column] += 1
    changed.loc[::20, "y"] = 1
    assert list(seen(pd.concat([new, changed[::-1]]), old)) == [False] * NEW + [True] * OLD


def test_a_later_period_is_new_though_the_outcome_has_stayed():
    people = named(customers(100, 0, "narrow"))
    months = pd.concat([people.assign(month=f"2024-0{month}-01") for month in (1, 2, 3)])
    is_seen = seen(months[100:], months[:200], time="month", group="customer_id")
    assert list(is_seen) == [True] * 100 + [False] * 100


def test_rows_that_are_alike_by_chance_are_not_taken_for_training_rows():
    old, new = patients()[["ward", "ill"]], patients(200, seed=1)[["ward", "ill"]]
    assert not seen(new, old, target="ill").any()
    assert not seen(patients(4000, seed=2)[["ward", "ill"]], old, target="ill").any()
    assert list(seen(pd.concat([old, new]), old, target="ill")) == [True] * 400 + [False] * 200


def test_an_export_that_has_replaced_the_training_file_needs_the_old_one(cli):
    old, new = customers(OLD, 0, "narrow"), customers(NEW, 1, "narrow")
    cli.fit(old, "y", "penalty=none")
    shutil.move("train.csv", "kept.csv")
    pd.concat([ticked(old), new]).to_csv("train.csv", index=False)
    assert "has replaced" in cli("evaluate", "train.csv", status=2)
    Path("data").mkdir()
    shutil.move("kept.csv", "data")
    cli("evaluate", "train.csv", "--out", "later")
    expected = log_loss(new.y, cli.predict(new).probability_1)
    assert load("later/metrics.json")["log_loss"] == pytest.approx(expected)
    ticked(old).to_excel("old.xlsx", index=False)
    assert "Every row" in cli("evaluate", "old.xlsx", status=2)


def test_rows_are_seen_when_only_the_active_customers_tick_on_and_some_leave():
    old = named(customers(OLD, 0, "narrow"))
    is_active = (old.y == 0) | (old.index < 4)
    now = old.assign(tenure=old.tenure + 31 * is_active, y=old.y.mask(old.index % 10 == 9, 1))
    assert seen(now, old).all()


def test_independent_rows_with_few_values_are_all_new():
    def rows(rng, count):
        columns = [rng.integers(values, size=count) for values in (60, 3, 90, 70, 2, 2)]
        return pd.DataFrame(dict(zip(["v0", "v1", "v2", "v3", "v4", "y"], columns, strict=True)))

    for seed in range(15):
        rng = np.random.default_rng(seed)
        old = rows(rng, 400)
        assert not seen(rows(rng, 1500), old).any()
