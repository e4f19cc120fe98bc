"""Table 1 is compared with what pandas says of the same rows."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import defaults, patients, table_of

from logitlab.analysis.explanation.table_one import table_one
from logitlab.features.recipe import learn_recipe


def described(frame, **data):
    table = table_of(frame, "ill", **data)
    lines = table_one(table, learn_recipe(table, defaults().features))
    return lines.set_index(["column", "level", "class"]).sort_index()


def rows_with_gaps():
    frame = patients()
    frame["smoker"] = (frame.index % 3 == 0).astype(int)
    frame.loc[:19, "dose"] = np.nan
    frame.loc[20:29, "ward"] = None
    frame.loc[30:31, "ward"] = "private"
    return frame


def test_numbers_levels_flags_and_gaps():
    frame = rows_with_gaps()
    lines = described(frame)
    for label, rows in [("(all)", frame), *frame.groupby("ill")]:
        expected = [*rows.dose.describe()[["count", "mean", "std", "25%", "50%", "75%"]]]
        dose = lines.loc["dose", "", label]
        assert [*dose[["count", "mean", "sd", "q1", "median", "q3"]]] == pytest.approx(expected)
        assert dose["missing"] == rows.dose.isna().sum()
        west = lines.loc["ward", "west", label]
        assert west["share"] == pytest.approx(rows.ward.value_counts(normalize=True)["west"])
        assert west["missing"] == rows.ward.isna().sum()
        assert lines.loc["smoker", "1", label]["count"] == rows.smoker.sum()
    assert set(lines.loc["ward"].index.unique("level")) == {"east", "north", "west", "(other)"}


def test_counts_equal_repeated_rows():
    frame = rows_with_gaps()
    counts = 1 + frame.index % 2
    weighted = described(frame.assign(n=counts), weight="n", weight_kind="counts")
    pd.testing.assert_frame_equal(weighted, described(frame.loc[frame.index.repeat(counts)]))


def test_sampling_weights_move_the_means_and_the_counts_are_rows():
    frame = patients().assign(w=lambda rows: 100 + 900 * (rows.age > 50))
    lines = described(frame, weight="w", weight_kind="sampling")
    age = lines.loc["age", "", "yes"]
    ill = frame[frame.ill == "yes"]
    assert age["count"] == len(ill)
    assert age["mean"] == pytest.approx(np.average(ill.age, weights=ill.w))


def standardised_difference(frame, column, by):
    """Follow R's tableone, which inverts the covariance matrix of Yang and Dalton (2012)."""
    values = frame[column]
    is_number = values.dtype.kind == "f"
    coded = values.to_frame() if is_number else pd.get_dummies(values, drop_first=True, dtype=float)
    groups = [rows.to_numpy() for _, rows in coded[values.notna()].groupby(frame[by])]
    differences = []
    for one, other in combinations(groups, 2):
        gap = one.mean(axis=0) - other.mean(axis=0)
        covariance = sum(np.atleast_2d(np.cov(g.T, ddof=int(is_number))) for g in (one, other)) / 2
        differences.append(np.sqrt(gap @ np.linalg.pinv(covariance) @ gap))
    return np.mean(differences)


@pytest.mark.parametrize("by", ["ill", "ward", "site"])
def test_standardised_differences_by_the_outcome_a_predictor_or_another_column(cli, by):
    rng = np.random.default_rng(0)
    frame = patients()
    frame["smoker"] = rng.integers(0, 2, len(frame))
    frame["job"] = rng.choice(["clerk", "cook", "nurse", "pilot"], len(frame))
    frame["site"] = rng.choice(["hill", "port"], len(frame))
    frame.loc[:9, "dose"] = np.nan
    frame.loc[10:19, "site"] = None
    frame.loc[20, "site"] = "secret"
    cli.fit(frame, "ill", "data.exclude=site", f"report.table_one_by={by}")
    assert "secret" not in Path("results/table_one.csv").read_text()
    lines = pd.read_csv("results/table_one.csv")
    totals = lines[lines.kind == "total"]
    assert set(lines.kind[lines.column == by]) == {"total"}
    assert totals["count"].iloc[1:].sum() == len(frame)
    smd = lines[lines["class"] == "(all)"].groupby("column").smd.first()
    frame.loc[20, "site"] = None
    for column in ("dose", "smoker", "job"):
        assert smd[column] == pytest.approx(standardised_difference(frame, column, by))


def test_groups_that_do_not_overlap_differ_without_limit():
    frame = patients()
    is_ill = frame.ill == frame.ill[0]
    frame["dose"] = np.where(is_ill, 0.1, 0.7)
    frame["ward"] = np.where(is_ill, "east", "west")
    smd = described(frame).smd
    assert smd["dose", "", "(all)"] == smd["ward", "west", "(all)"] == np.inf


def test_a_column_that_cannot_split_the_table_is_named_with_its_setting(cli):
    printed = cli.fit(patients(), "ill", "report.table_one_by=wards", status=2)
    assert "report.table_one_by: " in printed
    assert 'Did you mean "ward"?' in printed
