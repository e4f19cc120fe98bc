"""The user's functions make columns, which travel with the model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import coefficients, defaults, patients

import logitlab
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.loading import table_from
from logitlab.data.user_code import FeatureFile
from logitlab.errors import UserError
from logitlab.scoring.model import Model
from logitlab.scoring.serving import Scorer

HEADER = "import numpy as np\nimport pandas as pd\n"
CODE = f"""{HEADER}
def load(rows):
    rows["age"] *= 2
    return rows["dose"] / rows["age"]

def band(rows):
    return pd.cut(rows.age, [0, 40, 60, 120], labels=["young", "middle", "old"])

def weekend(rows):
    return rows["seen"].dt.day_of_week >= 5

def heavy_west(rows):
    return (rows["load"] > 0.05) & (rows["ward"] == "west")

def clinic(rows):
    return rows["ref"].str[0]

def unused(rows):
    return rows["note"]
"""


def visits():
    frame = patients(300)
    frame["seen"] = pd.date_range("2023-01-01", periods=300).strftime("%d/%m/%Y")
    frame["ref"] = [f"{'AB'[row % 2]}-secret{row}" for row in range(300)]
    frame.loc[7, "ward"] = "rareward"
    return frame.assign(note="n")


def derived_table(folder, expression, frame=None, name="made", **data):
    (folder / "f.py").write_text(f"{HEADER}def {name}(rows):\n    return {expression}\n")
    cells = RawTable((visits() if frame is None else frame).astype(str).fillna(""), "test.csv")
    settings = defaults().data.model_copy(update={"target": "ill", **data})
    return table_from(cells, settings, "impute", FeatureFile(folder, "f.py", [name]))


def test_model_scores_raw_rows_like_one_trained_on_finished_columns(cli):
    frame = visits()
    load = frame.dose / (2 * frame.age)
    finished = frame[["age", "ward", "ill"]].assign(
        load=load,
        band=np.select([frame.age <= 40, frame.age <= 60], ["young", "middle"], "old"),
        weekend=(np.arange(300) % 7 % 6 == 0).astype(int),
        heavy_west=((load > 0.05) & (frame.ward == "west")).astype(int),
        clinic=["A", "B"] * 150,
    )
    cli.fit(finished, "ill", "penalty=ridge", "penalty.strength=0.01", "data.reference.band=young")
    expected = cli.predict(finished)["probability_yes"]
    expected_terms = set(coefficients().index)

    Path("mine.py").write_text(CODE)
    chosen = "features.derived=[load,band,weekend,heavy_west,clinic]"
    settings = ["features.file=mine.py", "data.exclude=[dose]", chosen]
    cli.fit(frame, "ill", "penalty=ridge", "penalty.strength=0.01", *settings)
    Path("mine.py").write_text("raise SystemExit")
    assert set(coefficients().index) == expected_terms
    raw = frame.drop(columns=["note", "ill"])
    np.testing.assert_allclose(cli.predict(raw)["probability_yes"], expected, atol=1e-7)
    served = Scorer(Model.load(Path("results/model.json"))).predict(raw.iloc[7].to_dict())
    assert served["probability_yes"][0] == pytest.approx(expected[7], abs=1e-7)
    stored = Path("results/model.json").read_text()
    assert "secret" not in stored
    assert "rareward" not in stored

    raw.drop(columns="seen").to_csv("new.csv", index=False)
    assert 'no column "seen"' in cli("predict", "new.csv", status=2)
    raw.assign(dose="high").to_csv("new.csv", index=False)
    assert '"dose" cannot be read' in cli("predict", "new.csv", status=2)


@pytest.mark.parametrize(
    "expression",
    [
        "rows.age.rank()",
        "rows.age - rows.age.mean()",
        "pd.qcut(rows.dose, 4, labels=False)",
        "pd.cut(rows.dose, 3)",
        "rows.dose.shift()",
        "rows.dose.cumsum()",
        "rows.groupby('ref').age.transform('size')",
        "rows.dose.fillna(rows.dose.median())",
        "rows.dose.clip(upper=rows.dose.quantile(0.999))",
        "rows.ward.astype('category').cat.codes",
        "np.random.default_rng(0).random(len(rows))",
        "rows.index",
    ],
)
def test_dependence_on_other_rows_is_refused(tmp_path, expression):
    with pytest.raises(UserError, match=r"(?s)f.py, line [34].*depends on other rows"):
        derived_table(tmp_path, expression)


@pytest.mark.parametrize(
    ("expression", "name", "message"),
    [
        ("rows['ill']", "made", "(?s)f.py, line 4.*KeyError.*never sees the target"),
        ("rows.dose", "Age", 'name of the column "age"'),
        ("rows.dose", "_made", "no public function"),
        ("rows.dose[1:]", "made", "one value for each row"),
        ("3", "made", "type int"),
        ("rows.ward == 'South'", "made", "is constant"),
        ("(", "made", "line 4.*SyntaxError"),
    ],
)
def test_mistakes_are_explained(tmp_path, expression, name, message):
    with pytest.raises(UserError, match=message):
        derived_table(tmp_path, expression, name=name)


def test_infinities_are_gaps_and_unnamed_sources_are_found(tmp_path):
    frame = patients(60).assign(q1=[0, 1, 2] * 20, q2=[0, 3, 1] * 20)
    table = derived_table(
        tmp_path, "1 / rows.filter(like='q').sum(axis=1)", frame, features=["made"]
    )
    np.testing.assert_allclose(table.features["made"][:3], [np.nan, 1 / 4, 1 / 3])
    assert [column.name for column in table.schema.inputs] == ["q1", "q2"]


def test_dates_and_declared_categories(tmp_path):
    table = derived_table(tmp_path, "rows.seen + pd.Timedelta(days=1)")
    assert table.features["made"][0] == (pd.Timestamp("2023-01-02") - pd.Timestamp(0)).days
    table = derived_table(tmp_path, "rows.seen.dt.quarter", reference={"made": "2"})
    assert table.schema.columns[-1].levels == ["1", "2", "3", "4"]
    assert table.schema.columns[-1].reference == "2"


def test_lowest_bin_is_the_stored_reference(tmp_path):
    table = derived_table(tmp_path, "pd.cut(rows.age, [0, 40, 60, 120], labels=['z', 'm', 'a'])")
    assert table.schema.columns[-1].levels == ["z", "m", "a"]
    assert table.schema.columns[-1].reference == "z"


def test_sources_of_derived_columns(cli, case):
    settings = ["features.derived=[east_coast,on_weekend,is_north]", "data.exclude=[zip,region]"]
    rows = pd.read_csv(case.folder / "train.csv", dtype=str)
    finished = rows[["x", "y"]].assign(
        east_coast=rows.zip.str[:2] == "02",
        on_weekend=pd.to_datetime(rows.stamp.str[:10]).dt.day_of_week >= 5,
        is_north=rows.region == "North",
    )
    cli.fit(finished, "y", "penalty=none")
    expected = cli.predict(finished).probability_1.to_numpy()
    case.fit(f"features.file={case.folder / 'features.py'}", "penalty=none", *settings)

    stored = rows.assign(zip=rows.zip.astype(int))
    stored.assign(stamp=pd.to_datetime(rows.stamp)).to_parquet("new.parquet")
    for file in (case.folder / "train.csv", case.folder / "score.xlsx", "new.parquet"):
        np.testing.assert_allclose(cli.predict(file).probability_1, expected, atol=1e-7)
    predictor = logitlab.load("results")
    served = Scorer(predictor.model).predict(stored.to_dict("records"))
    for scores in predictor.predict(stored), served:
        np.testing.assert_allclose(scores.probability_1, expected, atol=1e-7)

    assert '"region" is blank in all' in cli("predict", case.folder / "score.csv", status=2)
    odd = rows[:3].assign(region=["", "Moon", "north"], stamp=[*rows.stamp[:2], "1999-01-01"])
    assert list(cli.predict(odd)["flags"]) == [
        "imputed: region",
        "unseen level: region=Moon",
        "outside the training range: stamp",
    ]


@pytest.mark.parametrize("exclude", [[], ["ward"]])
def test_a_function_sees_a_level_as_it_spells_it(tmp_path, exclude):
    frame = patients(60).assign(ward=["NORTH", "NORTH", "North", "East", "north", "West"] * 10)
    table = derived_table(tmp_path, "rows.ward == 'North'", frame, exclude=exclude)
    assert list(table.features["made"]) == [1, 1, 1, 0, 1, 0] * 10


def test_codes_of_several_lengths_that_lost_their_zeros_are_refused(cli):
    frame = patients(100).assign(ref=[f"{row:0{3 + row % 2}}" for row in range(100)])
    Path("f.py").write_text("def long(rows):\n    return rows.ref.str.len() > 3\n")
    cli.fit(frame, "ill", "features.file=f.py", "features.derived=[long]", "data.exclude=[ref]")
    frame.assign(ref=range(100)).to_parquet("new.parquet")
    assert "Store the column as text" in cli("predict", "new.parquet", status=2)
