"""The registry and serving, with real MLflow servers on loopback."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import requests
from support import free_port, load, patients, serving

from logitlab.pipeline.tracking.ui import LEAN

TRACKED = ["tracking.enabled=true", "validation=holdout"]
CHAMPION = "models:/logitlab@champion"


def test_promotion_refuses_a_worse_or_unconverged_model(cli, mlflow_client):
    def champion():
        return int(mlflow_client.get_model_version_by_alias("logitlab", "champion").version)

    cli.fit(patients(), "ill", *TRACKED, "optimizer=gd", "optimizer.epochs=3")
    assert "has not converged" in cli("promote", status=2)
    cli.fit(patients(), "ill", *TRACKED)
    cli("promote")
    assert "champion already" in cli("promote", "results")
    printed = cli.fit(patients(), "ill", *TRACKED, "penalty.strength=50")
    worse = printed.partition("MLflow: run ")[2][:8]
    assert "worse than the champion" in cli("promote", worse, status=2)
    assert champion() == 1
    cli("promote", worse, "--force")
    assert champion() == 2
    cli.fit(patients(seed=1), "ill", *TRACKED, "penalty.strength=500")
    assert "other data" in cli("promote", status=2)
    assert "not ranked together" in cli("compare")
    assert "neither" in cli("promote", "zzz", status=2)


def test_a_moved_project_serves_what_predict_gives(cli, mlflow_client, tmp_path, monkeypatch):
    cli.fit(patients().assign(code=["01", "02"] * 200), "ill", *TRACKED)
    cli("promote")
    moved = tmp_path.with_name(f"{tmp_path.name} déplacé")
    shutil.move(tmp_path, moved)
    monkeypatch.chdir(moved)
    new = patients(4, seed=1).assign(age=["40", "", "61", "35"], ward=["East ", "", "moon", "west"])
    new = new.assign(code="02", dose=[4, 5, 6, 7])
    expected = cli.predict(new, "--model", CHAMPION)
    assert expected.equals(cli.predict(new))

    (folder,) = (path.parent for path in Path("mlartifacts").rglob("MLmodel"))
    assert not [path for path in folder.rglob("*") if path.suffix in (".pkl", ".pickle")]
    assert "logitlab" not in (folder / "requirements.txt").read_text()
    port = free_port()
    command = ["models", "serve", "-m", CHAMPION, "--env-manager", "local", "-p", port]
    with serving([sys.executable, "-m", "mlflow", *command, "-h", "127.0.0.1"], port) as url:
        records = pd.read_csv("new.csv").astype(object).where(pd.notna, None).to_dict("records")
        for request in (
            {"json": {"dataframe_records": records}},
            {"json": {"dataframe_split": new.to_dict("split", index=False)}},
            {"data": Path("new.csv").read_bytes(), "headers": {"Content-Type": "text/csv"}},
        ):
            served = pd.DataFrame(
                requests.post(f"{url}/invocations", **request).json()["predictions"]
            )
            assert list(served.probability_yes) == pytest.approx(list(expected.probability_yes))
            assert list(served["flags"]) == list(expected["flags"])


def test_the_logged_code_is_enough_with_the_listed_requirements(cli, mlflow_client):
    cli.fit(patients(), "ill", *TRACKED)
    (folder,) = (path.parent for path in Path("mlartifacts").rglob("MLmodel"))
    code = f"""
import sys, pandas
sys.path.insert(0, "{folder}/code")
for name in "hydra dvc sklearn chardet PIL rich psutil threadpoolctl".split():
    sys.modules[name] = None
from logitlab.recipe import serving
scorer = serving._load_pyfunc("{folder}/data/model.json")
print(serving.__file__, scorer.predict(pandas.read_csv("train.csv")).probability_yes[0])
"""
    file, risk = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "mlartifacts" in file
    assert float(risk) == pytest.approx(cli.predict("train.csv").probability_yes[0])


def test_a_tracking_server(cli, empty_store, tmp_path, monkeypatch):
    shutil.copy(empty_store, "server.db")
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
    command += ["--workers", "1", "--backend-store-uri", "sqlite:///server.db"]
    with serving(command, port, **LEAN) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        patients().to_csv("train.csv", index=False)
        words = ["train.csv", "--target", "ill", *TRACKED, "penalty.strength=0.01,9"]
        cli("sweep", *words, "--out", "results")
        cli("promote")
        assert cli.predict("train.csv", "--model", CHAMPION).equals(cli.predict("train.csv"))
        assert "penalty.strength" in cli("compare")
    assert not (tmp_path / "mlflow.db").exists()


def test_an_unreachable_server_costs_no_results(cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
    printed = cli.fit(patients(), "ill", *TRACKED, status=2)
    printed += cli("sweep", "train.csv", "--target", "ill", *TRACKED, "seed=0,1", status=2)
    assert printed.count("No results are lost") == 2
    assert "does not answer" in printed
    assert "secret" not in printed
    assert load("results/model.json") == load("outputs/sweep/model.json")
