"""What each column is taken for."""

import numpy as np
import pandas as pd
import pytest
from support import patients, table_of

from logitlab.data.formats.raw_table import RawTable
from logitlab.data.parse import parse_predictors
from logitlab.errors import UserError

N, RNG = 300, np.random.default_rng(0)
BASE = patients(N).rename(columns={"ill": "y"})
WORDS = np.array(["the", "pain", "was", "worse", "at", "night", "and", "mild", "by", "day"])


def cycle(*values):
    return np.resize(np.array(values, object), N)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", cycle("1", "2.5", "NA", "none", "-"), "number"),
        ("x", cycle("01", "02", "10"), "category"),
        ("zip_code", cycle(10115, 20095, 80331), "category"),
        ("x", cycle(0, 1, 2, "3+"), "category"),
        ("x", cycle("1A", "2A", "3A"), "category"),
        ("x", cycle("36 months", "60 months"), "number"),
        ("x", cycle("18-24", "25-34", "65+"), "category"),
        ("x", cycle("1", ""), "category"),
        ("x", cycle(*(f"D{i:02}" for i in range(40))), "category"),
        ("x", RNG.permutation(10**6)[:N], "number"),
        ("x", [" ".join(RNG.choice(WORDS, 8)) for _ in range(N)], "text"),
        ("x", pd.date_range("2020-01-01", periods=N).strftime("%d/%m/%Y"), "a date"),
        ("x", np.arange(N) + 5000, "a row number"),
        ("x", [f"P{i * 7919}" for i in range(N)], "an identifier"),
        ("PatientID", RNG.integers(10**5, 10**5 + 80, N), "an identifier"),
        ("patient", cycle(*range(12)), "an identifier"),
        ("index", np.arange(N).clip(3), "a row number"),
        ("x", cycle("7"), "constant"),
        ("x", cycle(""), "empty"),
    ],
)
def test_a_column_is_taken_for_what_it_is(name, values, kind):
    table = table_of(BASE.assign(**{name: values}))
    kinds = {column.name: column.kind for column in table.schema.columns} | table.read_log.set_aside
    assert kinds[name] == kind


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (("None", "mild", "severe", "?"), ["mild", "None", "severe"]),
        (("NA", "EU", ""), ["EU", "NA"]),
        (("male", "female", "NA"), ["female", "male"]),
        (("1", "1,000", "a", "b", "c"), ["1", "1,000", "a", "b", "c"]),
        (("10", "9", "9.0", "x"), ["9", "10", "x"]),
    ],
)
def test_levels(values, levels):
    assert table_of(BASE.assign(x=cycle(*values))).schema.columns[-1].levels == levels


def test_a_code_stays_a_code_when_new_rows_look_like_numbers():
    table = table_of(BASE.assign(x=cycle("01", "02", "A3")))
    new = RawTable(BASE[:3].astype(str).assign(x=[1.0, 2.0, np.nan]), "new")
    assert list(parse_predictors(table.schema, new).features.x[:2]) == ["01", "02"]


def test_one_class_can_be_set_against_the_rest():
    table = table_of(BASE, "ward", positive="North")
    assert table.schema.classes == ["not north", "north"]
    assert list(table.y) == list(BASE.ward == "north")


def test_too_many_levels_are_refused():
    frame = pd.DataFrame({"x": [f"v{i}" for i in range(50_002)], "ill": ["yes", "no"] * 25_001})
    with pytest.raises(UserError, match="limit is 50,000"):
        table_of(frame, "ill", categorical=["x"])


def test_a_model_of_iso_dates_does_not_guess_at_other_forms():
    table = table_of(BASE.assign(x=cycle("2020-01-05", "2021-03-04")), features=["x"])
    new = RawTable(pd.DataFrame({"x": ["01/02/2021", "25/02/2021"]}), "new")
    typed = parse_predictors(table.schema, new)
    assert list(typed.strays["x"]) == ["01/02/2021"]
    assert typed.features.x[1] == (pd.Timestamp("2021-02-25") - pd.Timestamp(0)).days


def test_rows_with_no_text_are_not_copies_of_one_another():
    notes = [" ".join(RNG.choice(WORDS, 9)) if i % 3 else "" for i in range(N)]
    assert table_of(BASE[["ward", "y"]].assign(note=notes)).read_log.copy_count == 0
