"""What each column is taken for, and how it becomes terms."""

import numpy as np
import pandas as pd
import pytest
from fills import ridge_fill
from hypothesis import given
from hypothesis import strategies as st
from support import coefficients, defaults, patients, table_of

from logitlab.analysis.fitting.design import Design
from logitlab.data.dates import infer_date_format, parse_dates
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.parse import parse_predictors
from logitlab.errors import UserError
from logitlab.features.quantiles import quantiles
from logitlab.features.steps.spline import spline_basis

N, RNG = 300, np.random.default_rng(0)
BASE = patients(N).rename(columns={"ill": "y"})
WORDS = np.array(["the", "pain", "was", "worse", "at", "night", "and", "mild", "by", "day"])


def read_dates(cells, dayfirst):
    return parse_dates(cells, infer_date_format(cells, dayfirst))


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


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%d %b %Y"]
)
def test_dates(form):
    days = pd.date_range("2020-01-01", periods=60)
    assert list(read_dates(pd.Series(days.strftime(form)), None)) == list(range(18262, 18322))


def test_an_ambiguous_date_is_not_guessed():
    cells = pd.Series(["01/02/1970", "03/02/1970"], name="seen")
    with pytest.raises(UserError, match=r"01/02/1970.*data.dayfirst"):
        read_dates(cells, None)
    assert list(read_dates(cells, True)) == [31, 33]


def test_a_model_of_iso_dates_does_not_guess_at_other_forms():
    table = table_of(BASE.assign(x=cycle("2020-01-05", "2021-03-04")), features=["x"])
    new = RawTable(pd.DataFrame({"x": ["01/02/2021", "25/02/2021"]}), "new")
    typed = parse_predictors(table.schema, new)
    assert list(typed.strays["x"]) == ["01/02/2021"]
    assert typed.features.x[1] == (pd.Timestamp("2021-02-25") - pd.Timestamp(0)).days


def test_rows_with_no_text_are_not_copies_of_one_another():
    notes = [" ".join(RNG.choice(WORDS, 9)) if i % 3 else "" for i in range(N)]
    assert table_of(BASE[["ward", "y"]].assign(note=notes)).read_log.copy_count == 0


def test_rare_levels_are_pooled_and_gaps_are_filled_from_the_training_rows():
    frame = BASE.assign(ward=["a", "b", "b", *BASE.ward[3:]], age=[None, *BASE.age[1:]])
    table = table_of(frame)
    design = Design.learn(table.weighted(1.0 * (np.arange(N) < 100)), defaults().features)
    assert [t.name for t in design.terms][2:] == ["ward=north", "ward=west", "ward=(other)"]
    assert design.X[0, 0] == pytest.approx(ridge_fill(frame[:100].drop(columns="y"), "age")[0])


@given(st.lists(st.tuples(st.integers(-50, 50), st.integers(1, 5)), min_size=1), st.floats(0, 1))
def test_weighted_quantiles_are_those_of_repeated_values(pairs, level):
    values, counts = np.array(pairs).T
    expected = np.quantile(values.repeat(counts), level)
    assert quantiles(values * 1.0, counts * 1.0, np.array([level]))[0] == pytest.approx(expected)


def test_the_spline_basis_is_harrells():
    x, t = np.linspace(-5, 15, 41), [0.0, 2.0, 7.0, 10.0]
    cube = [np.maximum(x - knot, 0) ** 3 for knot in t]
    expected = [cube[j] - cube[2] * (10 - t[j]) / 3 + cube[3] * (7 - t[j]) / 3 for j in (0, 1)]
    assert spline_basis(x, t) == pytest.approx(np.array(expected).T / 100)


def test_interactions_fit_what_the_products_would(cli):
    cli.fit(BASE, "y", "features.interactions=[age:ward]", "penalty=none")
    ours = coefficients()
    centred = BASE.age - BASE.age.median()
    products = {level: centred * (BASE.ward == level) for level in ("north", "west")}
    cli.fit(BASE.assign(**products), "y", "penalty=none")
    assert list(ours.estimate) == pytest.approx(list(coefficients().estimate))
    assert ours.index[-1] == f"(age-{BASE.age.median():g}):ward=west"


def test_units_offsets_and_column_order_change_no_prediction(cli):
    settings = ["penalty=ridge", "features.splines=[age]", "features.interactions=[dose:ward]"]
    frame = BASE.assign(twice=BASE.dose * 2 + BASE.age)
    other = frame.assign(age=frame.age * 1e-3 + 1e4, dose=frame.dose * -50 + 9).iloc[:, ::-1]
    risks = []
    for rows in (frame, other):
        cli.fit(rows, "y", *settings)
        risks.append(list(cli.predict(rows).probability_yes))
    assert risks[0] == pytest.approx(risks[1], abs=1e-6)
