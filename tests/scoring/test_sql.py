"""An exported query gives the answers of `predict`, on real databases."""

import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlglot
from databases import DuckDB, SQLite, assert_same, cells_of, check, predicted
from hypothesis import given, settings
from hypothesis import strategies as st
from support import patients, settings_for, table_of

import logitlab.features.steps.category as category_step
from logitlab.data.formats.cells import frame_cells
from logitlab.data.formats.raw_table import tidy
from logitlab.data.parse import parse_predictors
from logitlab.errors import UserError
from logitlab.features.recipe import learn_recipe
from logitlab.model.strategies import strategy_for
from logitlab.scoring.model import Model
from logitlab.scoring.sql.dialects import PLAIN_NUMBER, dialect_named
from logitlab.scoring.sql.scores import scoring_query

SAVED = Path(__file__).parents[1] / "saved_models"
EXPRESSIBLE_VERSION_2 = [
    f"2/{folder.name}"
    for folder in sorted((SAVED / "2").iterdir())
    if folder.name not in ("derived", "mixed", "text")  # SQL runs no Python and reads no free text.
]
FEATURES = settings_for(path="none", target="y").features


def model_of(frame, strategy="softmax", dropped=(), data=None, **features):
    """Learn real steps, and give them random coefficients, so that every term counts."""
    table = table_of(frame, **(data or {}))
    recipe = learn_recipe(table, FEATURES.model_copy(update=features))
    recipe = recipe.model_copy(update={"dropped": list(dropped)})
    X = recipe.matrix(table.features)
    logits = strategy_for(strategy, len(table.schema.classes)).logits
    slopes = np.random.default_rng(0).normal(size=(logits, X.shape[1]))
    slopes /= (1 + X.std(axis=0)) * np.sqrt(X.shape[1])
    coefficients = np.column_stack([-slopes @ X.mean(axis=0), slopes])
    counts = table.class_counts
    return Model.from_fit(
        table, recipe, strategy=strategy, coefficients=coefficients, status="", class_counts=counts
    )


def test_words_for_zero_and_tick_boxes(database, tmp_path):
    rows = patients(60).rename(columns={"ill": "y"})
    rows = rows.assign(cigars=["none", "3", "12", "", "-"] * 12, smokes=["x", "", ""] * 20)
    model = model_of(rows, data={"zero_in": {"cigars": ["None", "-"]}})
    check(database, model, rows, tmp_path, typings=[False])


def with_cells(rows, **cells_by_column):
    """Return a copy of the first row for each given cell."""
    first = rows.iloc[0].to_dict()
    changes = [{name: cell} for name, cells in cells_by_column.items() for cell in cells]
    return pd.DataFrame([first | change for change in changes], dtype=object)


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(1)
    frame = patients(300).rename(columns={"ill": "y"})
    frame["seen"] = pd.Timestamp("2019-12-01") + pd.to_timedelta(rng.integers(0, 900, 300), "D")
    frame["seen"] = frame["seen"].dt.strftime("%d/%m/%Y")
    frame["smokes"] = rng.choice(["yes", "no"], 300)
    frame["grade"] = rng.choice(["1.50", "2", "07"], 300)
    frame["town"] = rng.choice(["Zürich", "Straße 1", "ΣΟΦΟΣ"], 300)
    frame["insured"] = rng.choice([0, 1], 300)
    frame.loc[:2, "ward"] = ["annex", "attic", "cellar"]
    for name in ("age", "dose", "ward", "grade"):
        frame[name] = frame[name].astype(object).mask(rng.random(300) < 0.15)
    return frame.iloc[::-1]


@pytest.fixture(scope="module")
def rich_model(visits):
    model = model_of(
        visits,
        dropped=[1],
        data={"missing": ["-999", "unknown"], "categorical": ["grade"]},
        splines=["age"],
        missing_indicators=["dose", "grade"],
        interactions=["age:dose", "ward:age", "ward:town"],
    )
    return model.model_copy(update={"threshold": 0.3})


def test_every_step_and_spelling(database, visits, rich_model, tmp_path):
    check(database, rich_model, visits, tmp_path)
    odd_rows = with_cells(
        visits,
        age=["", " ", "NA", "n/a", "-999.0", "Unknown", " 41 ", "+4e1", "abc", "12 kg", "1,234"],
        dose=["1e300", "-1e300", "1e-300", "9223372036854775807", "inf", "NaN", ".5", "5."],
        ward=["", "NA", " EAST ", "west.", "no\u200brth", "roof", "(other)", "UNKNOWN", "\t"],
        town=["ZÜRICH", "Zu\u0308rich", "STRASSE \xa0 1", "σοφος", "Genève", "new   town", "?"],
        grade=["2.0", "2.000", "7", "1.5", "3"],
        insured=["TRUE", "false", "2"],
        seen=["2020-02-29", "1.3.2021", "20200131", "2020-05", "5 Jan 2021", "Oct 5, 2020", "soon"],
    )
    times = ["T10:30:05.25Z", " 9:30 pm", " 12:05 AM", " 23:59:59+05:30", " 01:00:00-08"]
    odd_times = with_cells(visits, seen=[f"2021-12-31{time}" for time in times])
    check(database, rich_model, pd.concat([odd_rows, odd_times]), tmp_path, typings=[False])


def test_a_cell_that_only_predict_might_read_leaves_no_score(database, tmp_path):
    rows = patients(60).rename(columns={"ill": "y"})
    odd_rows = with_cells(
        rows, age=["(12)", "1 234", "1,23", "\uff14\uff11", "1e"], ward=["\uff45ast"]
    )
    odd_rows.to_csv(tmp_path / "new.csv", index=False)
    query = scoring_query(model_of(rows), dialect_named(database.dialect))
    result = database.run(query, tmp_path / "new.csv", is_typed=False)
    assert result[["prediction", "probability_no", "probability_yes"]].isna().all(axis=None)
    assert result["flags"].str.contains("not readable in SQL: ").all()


@pytest.mark.parametrize("stored_as", ["DECIMAL(4,2)", "DECIMAL(3,3)", "DECIMAL(9,3)", "REAL"])
def test_a_category_matches_whatever_its_type_of_number(database, stored_as, tmp_path):
    if database.dialect == "sqlite":
        pytest.skip("SQLite has only one type of fraction")
    grades = ["0", "0.2", "-0.25"] + ([] if stored_as == "DECIMAL(3,3)" else ["1.5", "2", "10"])
    rows = pd.DataFrame({"grade": grades * 20, "y": np.repeat([0, 1], 10 * len(grades))})
    model = model_of(rows, data={"categorical": ["grade"]})
    rows[: len(grades)].to_csv(tmp_path / "new.csv", index=False)
    cells = ", ".join(f"(CAST({grade} AS {stored_as}))" for grade in grades)
    query = scoring_query(model, dialect_named(database.dialect))
    result = database.run_on_view(query, f"SELECT * FROM (VALUES {cells}) AS cells (grade)")
    assert_same(result, predicted(model, tmp_path / "new.csv"))
    assert set(result["flags"]) == {""}


def test_a_line_break_hides_nothing(database, visits, rich_model, tmp_path):
    rows = with_cells(visits, age=["41\n", "\r\n41"], insured=["TRUE\n"])
    check(database, rich_model, rows, tmp_path, typings=[False])
    rows = with_cells(visits, age=["1\n2\n3", "4\n1"], seen=["5\nJan\n2021", "2021\n-01-\n05"])
    rows.to_csv(tmp_path / "new.csv", index=False)
    query = scoring_query(rich_model, dialect_named(database.dialect))
    result = database.run(query, tmp_path / "new.csv", is_typed=False)
    has_score = result["prediction"].notna()
    assert not has_score[:2].any()
    assert_same(result[has_score], predicted(rich_model, tmp_path / "new.csv")[has_score])


def test_a_rare_form_of_a_level_gets_its_score_or_none(database, tmp_path):
    levels = ["m2", "Ångström", "Việt", "IV", "5 μg", "한국", "fin...", "ガス", "istanbul", "שָּׁ"]
    rows = pd.DataFrame({"kind": levels * 12, "y": np.repeat([0, 1], 60)})
    rare = ["m\xb2", "\u212bngström", "Viê\u0323t", "Vie\u0302\u0323t", "\u2163", "5 \xb5g"]
    rare += ["하\u11ab국", "\ufb01n\u2026", "ｶﾞｽ", "\U0001d426\u2461", "ש\u05c1\u05bc\u05b8"]
    plain = [unicodedata.normalize("NFD", level) for level in levels]
    plain += ["Genève", "Ström", "東京", "İstanbul"]
    with_cells(rows, kind=[*rare, *plain]).to_csv(tmp_path / "new.csv", index=False)
    model = model_of(rows, data={"categorical": ["kind"]})
    query = scoring_query(model, dialect_named(database.dialect))
    result = database.run(query, tmp_path / "new.csv", is_typed=False)
    expected = predicted(model, tmp_path / "new.csv")
    assert set(expected["flags"][: len(rare)]) == {""}
    has_score = result["prediction"].notna()
    assert has_score[len(rare) :].all()
    assert_same(result[has_score], expected[has_score])
    assert result["flags"][~has_score].str.contains("not readable in SQL: kind=").all()


def test_snowflake_never_casts_text_to_a_number_without_try(visits):
    model = model_of(visits[["age", "dose", "y"]])
    query = scoring_query(model, dialect_named("snowflake"))
    assert query.count("TRY_CAST(") == query.count(PLAIN_NUMBER) > 0


@pytest.mark.parametrize("strategy", ["softmax", "ovr", "ovo"])
def test_several_classes_and_extreme_logits(database, strategy, tmp_path):
    rows = pd.DataFrame({"x": np.arange(40) * 0.37, "n": np.arange(40) % 7, "y": [*"abcd"] * 10})
    extremes = with_cells(rows, x=[1e3, -1e4, 1e200], n=[2**63 - 1, -(2**63)])
    if strategy != "softmax":  # Saturated models tie, and rounding would choose the prediction.
        extremes = extremes.assign(y="tie")
    model = model_of(rows, strategy)
    pd.concat([rows, extremes]).to_csv(tmp_path / "new.csv", index=False)
    query = scoring_query(model, dialect_named(database.dialect))
    result = database.run(query, tmp_path / "new.csv", is_typed=True)
    expected = predicted(model, tmp_path / "new.csv")
    assert_same(
        result.assign(prediction=result.prediction.mask(result.y == "tie", expected.prediction)),
        expected,
    )


def test_units_decimal_commas_and_bounds(database, tmp_path):
    amounts = np.arange(1, 61)
    rows = pd.DataFrame(
        {
            "fee": [f"${amount * 137:,}" for amount in amounts],
            "share": [f"{amount}%" for amount in amounts],
            "mass": [f"{amount}.{amount:03},5 kg" for amount in amounts],
            "crp": ["<3"] * 6 + [str(amount + 3) for amount in amounts[:48]] + [">90"] * 6,
            "y": [0, 1] * 30,
        }
    )
    odd_rows = with_cells(rows, fee=["-$5", "12"], share=["0"], mass=["1.250"], crp=["<= 2", "95+"])
    check(database, model_of(rows), pd.concat([rows, odd_rows]), tmp_path, typings=[False])


def test_many_levels_with_gaps(database, tmp_path, monkeypatch):
    monkeypatch.setattr(category_step, "MOST_LEVELS_TO_AVERAGE", 100)
    shops = [f"shop {n}" for n in range(150)] * 5 + [f"stall {n}" for n in range(30)] + [None] * 20
    rows = pd.DataFrame({"shop": shops, "x": np.arange(800) % 13 * 0.5, "y": [0, 1] * 400})
    model = model_of(rows, data={"categorical": ["shop"]}, min_level_rows=5)
    assert model.recipe.steps[0].averaged_levels
    check(database, model, rows[::3], tmp_path, typings=[False])


def test_more_terms_than_sqlite_can_nest(tmp_path):
    levels = np.random.default_rng(0).integers(0, 34, size=(400, 2))
    rows = pd.DataFrame(levels, columns=["a", "b"]).map("v{}".format).assign(y=[0, 1] * 200)
    model = model_of(rows, interactions=["a:b"], min_level_rows=1)
    assert len(model.recipe.terms) > 1000
    check(SQLite(), model, rows[:50], tmp_path, typings=[False])


@pytest.mark.parametrize("name", ["1/gaps", "1/pixels", "1/written", *EXPRESSIBLE_VERSION_2])
def test_saved_models_give_their_saved_predictions(name):
    query = scoring_query(Model.load(SAVED / name / "model.json"), dialect_named("sqlite"))
    result = SQLite().run(query, SAVED / name / "new.csv", is_typed=False)
    saved = pd.read_csv(SAVED / name / "predictions.csv", dtype={"prediction": str})
    assert_same(result, saved.loc[:, "prediction":"flags"])


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_other_dialects_as_translated_to_duckdb(dialect, tmp_path):
    rows = patients(80).rename(columns={"ill": "y", "age": "a`ge\\", "dose": 'do"se'})
    rows["ward"] = rows["ward"].replace({"east": "e'ast\\", "west": None})
    check(DuckDB(dialect), model_of(rows), rows, tmp_path)


AWKWARD = ["'", '"', "`", "\\", ";", "--", "/*", "*/", "%s", "$1", "é", "É", "ß", " ", "select"]
awkward_text = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=5).map("".join)


@settings(max_examples=3)
@given(texts=st.lists(awkward_text, min_size=6, max_size=6))
def test_names_levels_and_classes_stay_text(database, tmp_path_factory, texts):
    number, category, *labels = (
        tidy(f"{text}{letter}{text}") for letter, text in zip("ghijkl", texts, strict=True)
    )
    rows = pd.DataFrame({number: np.arange(40) * 0.3, category: labels[:2] * 20})
    rows["y"] = np.repeat(labels[2:], 20)
    model = model_of(rows, data={"categorical": [category]})
    new_rows = pd.concat([rows[:4], with_cells(rows, **{category: texts, number: [""]})])
    check(database, model, new_rows, tmp_path_factory.mktemp("rows"), typings=[False])


@pytest.mark.parametrize("name", ["prediction", "Flags"])
def test_a_predictor_with_the_name_of_a_score_is_refused(name):
    model = model_of(patients(60).rename(columns={"ill": "y", "dose": name}))
    with pytest.raises(UserError, match=f'"{name}"'):
        scoring_query(model, dialect_named("sqlite"))


def test_the_command_writes_one_select_and_replaces_only_its_own_file(cli):
    export = ["export", "--model", SAVED / "2" / "regression_fills", "--sql"]
    cli(*export, "duckdb")
    cli(*export, "postgresql")
    (statement,) = sqlglot.parse(Path("model.sql").read_text(), read="postgres")
    assert isinstance(statement, sqlglot.exp.Select)
    for text in ("SELECT 1", Path("model.sql").read_text() + "WHERE year = 2007"):
        Path("model.sql").write_text(text)
        assert "would replace model.sql" in cli(*export, "sqlite", status=2)
        assert Path("model.sql").read_text() == text
    assert "snowflake" in cli(*export, "oracle", "--output", "other.sql", status=2)


def test_free_text_is_refused_by_name(cli):
    printed = cli("export", "--model", SAVED / "1" / "text", "--sql", "sqlite", status=2)
    assert 'free text in column "message"' in printed
    assert not Path("model.sql").exists()


def test_derived_columns_are_inputs(cli):
    folder = shutil.copytree(SAVED / "2" / "derived", "saved")
    model = Model.load(Path(folder, "model.json"))
    printed = cli("export", "--model", folder, "--sql", "sqlite")
    assert all(f'"{name}"' in printed for name in model.data.derived.names)
    cells = frame_cells(cells_of("saved/new.csv", is_typed=False).astype("str"))
    parse_predictors(model.data, cells).features.to_csv("derived.csv", index=False)
    result = SQLite().run(Path("model.sql").read_text(), "derived.csv", is_typed=True)
    assert_same(result, predicted(model, "saved/new.csv"))
