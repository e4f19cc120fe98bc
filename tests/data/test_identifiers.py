"""No result holds a value that names a person, and amounts are not taken for such values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import coefficients, defaults, patients, table_of

from logitlab.analysis.fitting.design import Design
from logitlab.data.identifiers import copy_numbers

ROWS = 600
RNG = np.random.default_rng(0)
BASE = patients(ROWS).rename(columns={"ill": "y"})
PATIENT = np.arange(ROWS) // 6
SURNAMES = np.array([f"Zq{first}{second}" for first in "abcdefghij" for second in "klmnopqrst"])


def results():
    files = [path for path in Path("results").rglob("*") if path.is_file()]
    return " ".join(path.read_text("utf-8", "ignore") for path in files).lower()


def kind_of(name, values, **data):
    table = table_of(BASE.assign(**{name: values}), **data)
    kinds = {column.name: column.kind for column in table.schema.columns} | table.read_log.set_aside
    return kinds[name]


def test_names_of_subjects(case, cli):
    cli.fit(case.folder / "train.csv", "y", "data.group=patient_id", page=True)
    assert list(coefficients().index) == ["intercept", "x"]
    assert "invented" not in results()
    assert case.fit(status=2).count("looks like an identifier") == 1


@pytest.mark.parametrize("setting", ["data.group=patient", "checks.accept=[independence]"])
def test_a_level_and_a_word_need_enough_subjects(cli, setting):
    names = SURNAMES[PATIENT]
    job = np.where(PATIENT < 4, names, np.where(PATIENT % 2, "nurse", "clerk"))
    job[0] = job[0].upper()
    frame = BASE.assign(
        patient=PATIENT,
        who=names,
        job=job,
        dose=BASE.dose.mask(PATIENT % 7 == 0),
        note=[
            f"saw {name} in the {ward} ward" for name, ward in zip(names, BASE.ward, strict=True)
        ],
    )
    cli.fit(frame, "y", setting, "evaluation.by=[job]")
    assert {"job=nurse", "job=(other)", "note=west"} <= set(coefficients().index)
    assert "zq" not in results()


def test_a_few_clinics_keep_the_levels_that_they_share():
    clinic = np.arange(ROWS) % 8
    frame = BASE.assign(clinic=clinic, arm=np.where(clinic < 4, "new", "usual"))
    design = Design.learn(table_of(frame, group="clinic"), defaults().features)
    assert design.recipe.levels("arm") == ["new", "usual"]


def test_digits_that_identify(case, cli):
    assert 'an identifier: "ssn"' in cli.fit(case.folder / "train.csv", "y", page=True)
    published = results()
    numbers = pd.read_csv(case.folder / "train.csv").ssn
    assert not [number for number in numbers if str(number) in published]


def amounts(median, spread):
    return RNG.lognormal(np.log(median), spread, ROWS).astype(np.int64)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("v", RNG.integers(10**8, 10**9, ROWS), "an identifier"),
        ("v", RNG.integers(0, 10**9, ROWS), "an identifier"),
        ("v", 4 * 10**15 + RNG.integers(0, 10**12, ROWS), "an identifier"),
        ("v", 70_000_000 + amounts(5000, 1), "an identifier"),
        ("v", RNG.integers(10**8, 10**9, 100)[PATIENT], "an identifier"),
        ("loan_number", RNG.integers(10**5, 10**6, ROWS), "an identifier"),
        ("Account No", amounts(10**7, 2), "an identifier"),
        ("v", RNG.choice(RNG.integers(10**8, 10**9, 6), ROWS), "category"),
        ("v", RNG.choice([541511, 722513, 236115, 621111], ROWS), "category"),
        ("last_name", SURNAMES[RNG.integers(0, 30, ROWS)], "a personal detail"),
        ("name", SURNAMES[PATIENT], "an identifier"),
        ("revenue", RNG.integers(10**8, 10**9, ROWS), "number"),
        ("account_balance", RNG.integers(10**7, 10**8, ROWS), "number"),
        ("v", amounts(3e8, 0.4), "number"),
        ("v", RNG.choice(RNG.integers(10**7, 4 * 10**7, 28), ROWS), "number"),
        ("v", amounts(3e9, 2), "number"),
        ("v", RNG.integers(10**5, 10**6, ROWS) * 1000, "number"),
        ("v", [f"{value:,}" for value in RNG.integers(10**8, 10**9, ROWS)], "number"),
        ("v", RNG.choice([20240131, 20240229, 20240331], ROWS), "number"),
        ("platelet_number", RNG.normal(280_000, 50_000, ROWS).astype(int), "number"),
        ("ID_score", RNG.integers(20, 80, ROWS), "number"),
        ("ID_reading", RNG.normal(50, 10, ROWS).astype(int), "number"),
        ("visits_per_id", RNG.integers(1, 40, ROWS), "number"),
        ("shops_in_zip", RNG.integers(1, 40, ROWS), "number"),
        ("id_cliente", PATIENT, "an identifier"),
    ],
)
def test_codes_are_told_from_amounts(name, values, kind):
    assert kind_of(name, values) == kind


def test_the_user_can_keep_a_long_number():
    assert kind_of("v", RNG.integers(10**8, 10**9, ROWS), numeric=["v"]) == "number"


@pytest.mark.parametrize("name", ["age_when_tested", "household_size"])
def test_part_of_a_name_does_not_make_a_grade_a_count(name):
    frame = BASE.assign(y=RNG.integers(0, 3, ROWS), **{name: RNG.integers(2, 7, ROWS)})
    assert table_of(frame).read_log.trials is None


def test_rows_that_differ_only_in_the_last_column_are_no_copies():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 70)))
    frame.iloc[1] = frame.iloc[0]
    frame.iloc[2, :-1] = frame.iloc[0, :-1]
    assert copy_numbers(frame, np.zeros(50, bool)).tolist() == [0, *range(49)]


def test_a_named_category_whose_many_levels_recur_is_no_identifier():
    shops = np.arange(66_000) % 1100
    y = np.random.default_rng(0).integers(2, size=len(shops))
    table = table_of(pd.DataFrame({"shop_id": shops, "y": y}))
    assert len(table.schema.columns[0].levels) == 1100
