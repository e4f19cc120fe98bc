"""Table 1 is compared with what pandas says of the same rows."""

import numpy as np
import pandas as pd
import pytest
from support import defaults, patients, table_of

from logitlab.explanation.table_one import table_one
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
