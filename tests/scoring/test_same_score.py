"""A row gets the same score and flags alone, in any batch, from any format and by any route."""

import json
from datetime import datetime
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import openpyxl
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

from logitlab.commands.predict import predict
from logitlab.data.formats.raw_table import ReadOptions
from logitlab.pipeline.tracking.packaging import signature_of
from logitlab.scoring.model import Model
from logitlab.scoring.server import _answer
from logitlab.scoring.serving import Scorer

ROWS = 16
SETTINGS = ["penalty.strength=0.01", "data.text=[note]"]
TYPOS = {"dose": "1O", "weight": "70 lb", "share": "half", "seen": "31/02/2021", "code": "E11"}


def drawn(rng, rows, mark):
    """Draw rows as text, and the same rows as a program would store them."""
    stored = pd.DataFrame(
        {
            "age": rng.integers(20, 80, rows),
            "dose": rng.normal(5, 2, rows).round(2),
            "weight": [f"{value} kg" for value in rng.integers(50, 99, rows)],
            "share": [f"{value}%" for value in rng.integers(1, 99, rows)],
            "seen": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
            "code": rng.choice(["038.9", "38.9", "250.00", "V45", "None"], rows),
            "smokes": rng.random(rows) < 0.4,
            "region": rng.choice(["NA", "EU", "AS"], rows),
            "note": [" ".join(rng.choice(list("abcdefghij"), 6) + "word") for _ in range(rows)],
        }
    )
    text = stored.astype(str).assign(
        dose=stored.dose.astype(str).str.replace(".", mark),
        seen=stored.seen.dt.strftime("%d/%m/%Y"),
        smokes=np.where(stored.smokes, "TRUE", "FALSE"),
    )
    return text, stored.astype(object)


def with_faults(rng, text, stored):
    """Give both forms the same gaps, typos and unseen levels, and a blank row."""
    for name in text:
        gap, typo = rng.choice(ROWS, 2, replace=False)
        text.loc[gap, name] = ""
        stored.loc[gap, name] = None
        text.loc[typo, name] = stored.loc[typo, name] = TYPOS.get(name, "moon")
    text.loc[3] = ""
    stored.loc[3] = None
    return text, stored


def save_workbook(stored, path):
    book = openpyxl.Workbook()
    book.active.append(list(stored))
    for row in stored.itertuples(index=False):
        book.active.append(row)
    for row in book.active.iter_rows():
        for cell in row:
            if str(cell.value).endswith("%"):
                cell.value = int(cell.value[:-1]) / 100
                cell.number_format = "0%"
    book.save(path)


def predicted(model, file):
    predict(model, Path(file), Path("out.parquet"), ReadOptions())
    return pd.read_parquet("out.parquet").loc[:, "prediction":]


def as_json(records):
    return json.dumps({"dataframe_records": records}, default=datetime.isoformat)


def served(model, content_type, body):
    response = _answer(model, "", content_type, body.encode(), {})
    assert response.status_code == 200, response.body
    return pd.DataFrame(json.loads(response.body)["predictions"])


def under_mlflow(model, content_type, body):
    signature = signature_of(model.data)
    loaded = mlflow.pyfunc.PyFuncModel(mlflow.models.Model(signature=signature), Scorer(model))
    answer = invocations(body, content_type, loaded, signature.inputs)
    return pd.DataFrame(json.loads(answer.response)["predictions"])


def assert_same(scores, expected):
    expected = expected.reset_index(drop=True)
    pd.testing.assert_frame_equal(scores.reset_index(drop=True), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("seed", "mark", "classes", "overrides"),
    [
        (0, ".", 2, ["features.splines=[age]", "features.interactions=[dose:region]"]),
        (1, ",", 3, []),
    ],
)
def test_a_row_gets_one_score(cli, seed, mark, classes, overrides):
    rng = np.random.default_rng(seed)
    training, _ = drawn(rng, 400, mark)
    features = f"data.features=[{','.join(training)}]"
    training["y"] = rng.choice(list("abc")[:classes], len(training))
    cli.fit(training, "y", features, *SETTINGS, *overrides)
    model = Model.load(Path("results/model.json"))
    kinds = [column.kind for column in model.data.columns]
    assert (len(kinds), set(kinds)) == (9, {"number", "date", "category", "text"})

    text, stored = with_faults(rng, *drawn(rng, ROWS, mark))
    text.to_csv("new.csv", index=False)
    expected = predicted(model, "new.csv")
    assert len(expected) == ROWS
    assert expected.iloc[:, 1].nunique() == ROWS

    save_workbook(stored, "new.xlsx")
    assert_same(predicted(model, "new.xlsx"), expected)
    text.to_parquet("text.parquet")
    assert_same(predicted(model, "text.parquet"), expected)
    has_no_typo = ~text.isin(["moon", *TYPOS.values()]).any(axis=1)
    typed = stored[has_no_typo].convert_dtypes().astype({"region": "category"})
    typed.to_parquet("typed.parquet", index=False)
    assert_same(predicted(model, "typed.parquet"), expected[has_no_typo])
    plain = typed.assign(region=text.region.astype("category"))
    assert_same(Scorer(model).predict(plain), expected[has_no_typo])

    for rows in np.split(rng.permutation(ROWS), [1, 2, 5]):
        body = text.iloc[rows].to_csv(index=False)
        assert_same(served(model, "text/csv", body), expected.iloc[rows])
        for form in (text, stored):
            body = as_json(form.iloc[rows].to_dict("records"))
            assert_same(served(model, "application/json", body), expected.iloc[rows])
        body = as_json(text.iloc[rows].to_dict("records"))
        assert_same(under_mlflow(model, "application/json", body), expected.iloc[rows])

    answers = 0
    for row in range(ROWS):
        body = json.dumps({"inputs": stored.iloc[row].to_dict()}, default=datetime.isoformat)
        assert_same(under_mlflow(model, "application/json", body), expected.iloc[[row]])
        try:
            scores = under_mlflow(model, "text/csv", text.iloc[[row]].to_csv(index=False))
        except MlflowException as refusal:
            assert "logitlab serve" in refusal.message
        else:
            assert_same(scores, expected.iloc[[row]])
            answers += 1
    assert 0 < answers < ROWS


def test_mlflow_refuses_what_pandas_may_have_damaged_and_names_the_column(cli):
    rng = np.random.default_rng(2)
    training = pd.DataFrame(
        {
            "code": rng.choice(["038.9", "250.00", "401.9", "V45"], 300),
            "region": rng.choice(["NA", "EU"], 300),
            "pay": [f"{value:,}".replace(",", ".") + ",50" for value in range(900, 9900, 30)],
            "y": rng.integers(0, 2, 300),
        }
    )
    cli.fit(training, "y", "penalty.strength=0.01")
    model = Model.load(Path("results/model.json"))
    header = "code,region,pay\n"
    for row, column in [
        ("038.9,EU,950", "code"),
        ("250.00,EU,950", "code"),
        ("V45,NA,950", "region"),
        ("V45,EU,1.250", "pay"),
    ]:
        with pytest.raises(MlflowException, match=f'Column "{column}"') as refusal:
            under_mlflow(model, "text/csv", header + row)
        assert refusal.value.get_http_status_code() == 400
    certain = header + "401.9,EU,950"
    assert_same(under_mlflow(model, "text/csv", certain), served(model, "text/csv", certain))
