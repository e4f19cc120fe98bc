"""`logitlab.load` scores a DataFrame as `predict` scores a file, and both refuse a lost column."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import defaults, patients, table_of

import logitlab
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.fit import fit_model

SAVED = Path(__file__).parents[1] / "saved_models"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """In training, `lab` was blank in 90% of the rows, and `rare` and `ticked` in 97%."""
    rng = np.random.default_rng(1)
    frame = patients(600).replace({"north": "None"})
    frame["lab"] = np.where(frame.index % 10 == 0, rng.normal(size=600), np.nan)
    frame["rare"] = np.where(frame.index % 33 == 0, rng.normal(size=600), np.nan)
    frame["ticked"] = np.where(frame.index % 34 == 0, "x", "")
    dataset = MemoryDataset(table_of(frame, "ill"), defaults().features)
    folder = tmp_path_factory.mktemp("model")
    model = fit_model(dataset, defaults()).model()
    assert len(model.data.columns) == 6
    model.save(folder / "model.json")
    return folder


def new_rows(rows):
    return patients(rows, seed=1).assign(lab=0.5, rare=np.nan, ticked="")


@pytest.mark.parametrize("name", ["1/mixed", "1/pixels", "2/derived"])
def test_a_frame_gets_what_its_file_gets(cli, monkeypatch, name):
    file = SAVED / name / "new.csv"
    cli("predict", file, "--model", SAVED / name, "--reasons", 2, "--output", "out.parquet")
    expected = pd.read_parquet("out.parquet").loc[:, "prediction":]
    monkeypatch.setattr("logitlab.scoring.predictor.rows_at_a_time", lambda width: 6)
    predictor = logitlab.load(SAVED / name)
    frame = pd.read_csv(file, dtype=str, keep_default_na=False)
    for rows in (slice(None), slice(2, 3), slice(0)):
        scores = predictor.predict(frame[rows], reasons=2)
        pd.testing.assert_frame_equal(scores, expected[rows], rtol=1e-12)


def test_any_dtypes_and_index_are_taken_and_left_alone(folder):
    predictor = logitlab.load(str(folder))
    frame = new_rows(6).assign(dose=[1.5, 2.25, None, 4, 5, 6])
    expected = predictor.predict(frame)
    variants = [
        frame.astype(object),
        frame.astype("category"),
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"age": "uint8", "dose": "float32", "lab": "Sparse[float]", "ward": object}),
        frame.rename(columns=str.upper).assign(tags=[[1]] * 6).rename(columns={"ILL": 0}),
        pd.concat([frame, frame.ill], axis=1),
    ]
    index = pd.MultiIndex.from_arrays([list("aabbaa"), [3, 3, 2, 2, 1, None]], names=["id", "age"])
    for variant in variants:
        given = variant.set_axis(index)
        before = given.copy()
        pd.testing.assert_frame_equal(predictor.predict(given), expected.set_axis(index))
        pd.testing.assert_frame_equal(given, before)
    bands = pd.cut(frame.age, [0, 100])
    assert "ward=(0, 100]" in predictor.predict(frame.assign(ward=bands))["flags"][0]


def test_what_cannot_be_scored_gets_a_message(folder):
    predictor = logitlab.load(folder / "model.json")
    frame = new_rows(3)
    refusals = {
        'no column "dose"': frame.drop(columns="dose"),
        'no column "age"': frame[:0].drop(columns="age"),
        "more than one column": pd.concat([frame, frame.ward], axis=1),
        "keep_default_na=False": frame.assign(ward=["east", np.nan, "west"]),
        "pandas DataFrame": frame.to_numpy(),
    }
    for message, rows in refusals.items():
        with pytest.raises(ValueError, match=message):
            predictor.predict(rows)


@pytest.mark.parametrize(("column", "most_rows"), [("dose", 99), ("ward", 99), ("lab", 131)])
def test_a_blank_predictor_is_refused_once_chance_cannot_explain_it(folder, column, most_rows):
    predictor = logitlab.load(folder)
    frame = new_rows(most_rows + 1).assign(**{column: ""})
    assert predictor.predict(frame[1:])["flags"].str.contains(f"imputed: {column}").all()
    with pytest.raises(ValueError, match=f'"{column}" is blank in all {most_rows + 1} rows'):
        predictor.predict(frame)


def test_blank_text_is_refused():
    predictor = logitlab.load(SAVED / "1" / "text")
    (name,) = [column.name for column in predictor.model.data.columns if column.kind == "text"]
    frame = pd.read_csv(SAVED / "1" / "text" / "new.csv").iloc[[0] * 200]
    with pytest.raises(ValueError, match="blank in all 200 rows"):
        predictor.predict(frame.assign(**{name: " "}))


def test_a_blank_predictor_is_judged_over_the_whole_file(cli, folder, monkeypatch):
    frame = new_rows(1000).assign(dose=np.nan)
    frame.to_csv("new.csv", index=False)
    monkeypatch.setattr("logitlab.data.formats.locator.rows_at_a_time", lambda *_: 400)
    for command in (["predict", "--drift", "drift.json"], ["evaluate", "--out", "scores"]):
        printed = cli(*command, "new.csv", "--model", folder, status=2)
        assert 'new.csv: column "dose" is blank in all 1,000 rows' in printed
    assert list(Path().iterdir()) == [Path("new.csv")]
    frame.loc[500, "dose"] = 5
    assert len(cli.predict(frame, "--model", folder)) == 1000


def test_importing_the_package_loads_no_library():
    code = "import sys, logitlab; logitlab.load; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
