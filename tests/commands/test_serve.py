"""`logitlab serve`, as one real server on loopback."""

import socket
import sys

import numpy as np
import pandas as pd
import pytest
import requests
from support import QUICK, free_port, patients, serving

import logitlab
from logitlab.cli import main
from logitlab.files import md5

CSV = {"Content-Type": "text/csv"}


def rows(count, seed):
    rng = np.random.default_rng(seed)
    return patients(count, seed=seed).assign(
        region=rng.choice(["NA", "EU", "None"], count),
        code=rng.choice(["038.9", "38.9", "V45"], count),
        grade=rng.choice(["1", "2", "x"], count),
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model, new rows, and what `predict` gives for them."""
    folder = tmp_path_factory.mktemp("serve")
    rows(400, 0).to_csv(folder / "train.csv", index=False)
    rows(12, 1).drop(columns="ill").to_csv(folder / "new.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["run", "train.csv", "--target", "ill", *QUICK]) == 0
        assert main(["predict", "new.csv"]) == 0
    return folder


@pytest.fixture(scope="module")
def url(folder):
    port = free_port()
    command = [sys.executable, "-m", "logitlab", "serve", "--model", folder / "results"]
    with serving([*command, "--port", port], port) as address:
        yield address


@pytest.fixture
def new(folder):
    return pd.read_csv(folder / "new.csv", dtype=str, keep_default_na=False)


@pytest.fixture
def expected(folder, new):
    path = folder / "predictions.csv"
    scored = pd.read_csv(path, keep_default_na=False)
    return scored.drop(columns=new.columns).to_dict("records")


def predictions(url, **request):
    response = requests.post(f"{url}/invocations", **request)
    assert response.status_code == 200, response.text
    return response.json()["predictions"]


def test_every_form_gives_exactly_what_predict_gives(url, new, expected):
    assert {"NA", "None"} <= set(new.region)
    assert predictions(url, data=new.to_csv(index=False), headers=CSV) == expected
    from_excel = new.to_csv(index=False).encode("utf-8-sig")
    headers = {"Content-Type": "text/csv; charset=UTF-8"}
    assert predictions(url, data=from_excel, headers=headers) == expected
    headers = {"Content-Type": "application/vnd.apache.parquet"}
    assert predictions(url, data=new.to_parquet(), headers=headers) == expected
    for payload in (
        {"dataframe_records": new.to_dict("records")},
        {"dataframe_split": new.to_dict("split")},
        {"instances": new.to_dict("records")},
        {"inputs": new.to_dict("list")},
    ):
        assert predictions(url, json=payload) == expected


def test_a_row_alone_gets_the_same_answer(url, new, expected):
    for position, record in enumerate(new.to_dict("records")):
        wanted = [pytest.approx(expected[position], abs=1e-14)]
        assert predictions(url, json={"inputs": record}) == wanted
        assert (
            predictions(url, data=new.iloc[[position]].to_csv(index=False), headers=CSV) == wanted
        )


def test_reasons_and_the_name_of_the_model(url, new, folder):
    expected = logitlab.load(folder / "results").predict(new, reasons=2).to_dict("records")
    request = {"instances": new.to_dict("records"), "params": {"reasons": 2}}
    answer = requests.post(f"{url}/invocations", json=request).json()
    assert answer == {"predictions": expected, "model_md5": md5(folder / "results/model.json")}
    file = new.to_csv(index=False)
    assert predictions(url, data=file, headers=CSV, params={"reasons": 2}) == expected
    for params in ({"reasons": -1}, {"reasons": 1.5}, {"reasons": True}, {"reasons": [1]}, 3):
        refusal = requests.post(f"{url}/invocations", json=request | {"params": params})
        assert refusal.status_code == 400
        assert "reasons" in refusal.json()["message"]


def test_json_numbers_and_nulls(url, new):
    record = new.iloc[0].to_dict()
    records = [record | {"age": "61", "grade": "2"}, record | {"age": 61, "grade": 2.0}]
    records.append(dict.fromkeys(record))
    as_text, as_numbers, empty = predictions(url, json={"dataframe_records": records})
    assert as_numbers == pytest.approx(as_text, abs=1e-14)
    assert "imputed: age" in empty["flags"]


def test_a_refusal_says_what_is_wrong(url, new):
    without_age = new.drop(columns="age")
    for request, words in (
        ({"data": without_age.to_csv(index=False), "headers": CSV}, '"age"'),
        ({"json": {"instances": without_age.to_dict("records")}}, '"age"'),
        ({"json": {"inputs": new.assign(age="old").to_dict("list")}}, '"age"'),
        ({"json": {"inputs": new.to_dict("list") | {"age": [1]}}}, '"age"'),
        ({"json": {"instances": [{"age": [1]}]}}, '"age"'),
        ({"json": {"dataframe_split": {"columns": ["age"], "data": [[1, 2]]}}}, "Row 1"),
        ({"json": {"dataframe_split": []}}, "columns"),
        ({"json": {"inputs": [[1, 2]]}}, "name its columns"),
        ({"json": {"instances": []}}, "no rows"),
        ({"json": {"instances": [{}]}}, '"age"'),
        ({"json": [1]}, "dataframe_records"),
        ({"data": "{", "headers": {"Content-Type": "application/json"}}, "not valid JSON"),
        ({"data": "", "headers": CSV}, "empty"),
    ):
        response = requests.post(f"{url}/invocations", **request)
        assert response.status_code == 400, request
        assert words in response.json()["message"]
    assert requests.post(f"{url}/invocations", data={"age": 1}).status_code == 415


def test_it_answers_only_under_this_machines_names(url):
    for page in ("ping", "health", "version"):
        assert requests.get(f"{url}/{page}", headers={"Host": "localhost"}).status_code == 200
        assert requests.get(f"{url}/{page}", headers={"Host": "other.test"}).status_code == 400


def test_a_port_in_use_is_named(cli, folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port" in cli("serve", "--model", folder / "results", "--port", port, status=2)
