"""What MLflow's interface shows of runs, sweeps and models, asked through its API."""

import json
from pathlib import Path
from urllib.parse import parse_qs

import pandas as pd
import pytest
from support import patients

from logitlab.pipeline.tracking.runs import shortened
from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.tracking.ui import ranked_page

TRACKED = ["tracking.enabled=true", "validation=holdout"]


def view_at(page, client):
    query = parse_qs(page.partition("?")[2])
    assert query["workflowType"] == ["machine_learning"]
    (key,) = query["viewStateShareKey"]
    return json.loads(client.get_experiment("1").tags[f"mlflow.sharedViewState.{key}"])


def test_runs_are_told_apart_by_name_and_by_data(cli, mlflow_client, tmp_path):
    cli.fit(patients(), "ill", *TRACKED)
    cli.fit(patients(), "ill", *TRACKED, "seed=1")
    cli.fit(patients(300), "ill", *TRACKED)
    smaller, reseeded, first = runs = mlflow_client.search_runs(["1"])
    assert first.info.run_name == "train"
    assert reseeded.info.run_name == "train seed=1"
    assert smaller.info.run_name == f"train data={smaller.data.tags['data.md5'][:8]}"

    datasets = [run.inputs.dataset_inputs[0].dataset for run in runs]
    assert [json.loads(dataset.profile)["num_rows"] for dataset in datasets] == [300, 400, 400]
    assert datasets[0].digest != datasets[1].digest == datasets[2].digest
    assert datasets[0].name == "train.csv"
    assert tmp_path.name not in str(datasets[0].to_dictionary())

    view = view_at(ranked_page(Store.of(tmp_path), "1"), mlflow_client)
    assert (view["orderByKey"], view["orderByAsc"]) == ("metrics.`log_loss`", True)
    assert view["columnOrder"][1:] == ["metrics.`log_loss`", "tags.`status`"]
    assert view["groupBy"]["groupByKeys"][0]["mode"] == "dataset"


def test_the_champion_is_linked_and_its_schema_changes_no_score(cli, mlflow_client):
    import mlflow.pyfunc

    cli.fit(patients().assign(code=["038.9", "38.9"] * 200), "ill", *TRACKED)
    cli("promote")
    (logged,) = mlflow_client.search_logged_models(["1"])
    assert logged.name == "train"
    assert json.loads(logged.tags["mlflow.modelVersions"]) == [{"name": "logitlab", "version": 1}]

    model = mlflow.pyfunc.load_model("models:/logitlab@champion")
    new = patients(3, seed=1).drop(columns="ill").assign(age=[40, None, 61], dose=[4, 5, 6])
    new["code"] = ["038.9", None, "38.9"]
    schema = model.metadata.get_input_schema()
    assert schema.required_input_names() == list(new)
    expected = cli.predict(new)
    assert model.metadata.get_output_schema().input_names() == list(model.predict(new))
    as_text = pd.read_csv("new.csv", dtype=str, keep_default_na=False)
    for request in (new, new.convert_dtypes(), new.to_dict("records"), as_text.to_dict("list")):
        risks = model.predict(request).probability_yes
        assert list(risks) == pytest.approx(list(expected.probability_yes))
    assert logged.tags["inputs.number"] == "age, dose"
    reasons = model.predict(new, params={"reasons": 2}).loc[:, "reason_1":]
    expected = cli.predict(new, "--reasons", 2).loc[:, "reason_1":].fillna("")
    assert reasons.to_numpy().tolist() == expected.to_numpy().tolist()
    with pytest.raises(mlflow.MlflowException, match="dose"):
        model.predict(new.drop(columns="dose"))


def test_a_sweep_names_its_winner_and_gives_it_the_report(cli, mlflow_client):
    patients().to_csv("train.csv", index=False)
    cli("sweep", "train.csv", "--target", "ill", "validation=holdout", "penalty.strength=0.01,9")
    (sweep,) = mlflow_client.search_runs(["1"], "tags.best_run_name = 'strength=0.01'")
    description = sweep.data.tags["mlflow.note.content"]
    assert "The best trial is [strength=0.01]" in description
    files = mlflow_client.list_artifacts(sweep.data.tags["best_run"])
    assert "report.html" in [Path(file.path).name for file in files]

    view = view_at(description.partition("ranked](")[2].partition(")")[0], mlflow_client)
    trials = mlflow_client.search_runs(["1"], view["searchFilter"], order_by=[view["orderByKey"]])
    assert [trial.info.run_name for trial in trials] == ["strength=0.01", "strength=9"]
    assert "params.`penalty.strength`" in view["selectedColumns"]
    assert view["compareRunCharts"][0]["metricKey"] == "val_log_loss"


def test_a_longer_search_logs_only_its_new_trials(cli, mlflow_client):
    patients().to_csv("train.csv", index=False)
    words = [
        "train.csv",
        "--target",
        "ill",
        "validation=holdout",
        "penalty.strength=interval(0.01,1)",
    ]
    for trials in (1, 2):
        cli("sweep", *words, f"search.trials={trials}")
    assert len(mlflow_client.search_runs(["1"])) == 3


def test_an_evaluation_and_a_recalibration_link_to_their_model(cli, mlflow_client):
    cli.fit(patients(), "ill", *TRACKED)
    (model,) = mlflow_client.search_logged_models(["1"])
    patients(300, seed=3).to_csv("march.csv", index=False)
    for _ in range(2):
        cli("evaluate", "march.csv", "--model", "results", "--out", "march")
    cli(
        "evaluate",
        "march.csv",
        "--model",
        "results",
        "decision.recall=0.9",
        "tracking.enabled=false",
    )
    cli("recalibrate", "march.csv", "--model", "results", "--out", "new", "tracking.enabled=true")
    runs = mlflow_client.search_runs(["1"])
    recalibrated, evaluated, _ = (mlflow_client.get_run(run.info.run_id) for run in runs)
    assert evaluated.info.run_name == "march evaluated"
    assert (
        evaluated.data.metrics["roc_auc"]
        == json.loads(Path("march/metrics.json").read_text())["roc_auc"]
    )
    for run in (recalibrated, evaluated):
        assert [used.model_id for used in run.inputs.model_inputs] == [model.model_id]


def test_a_short_name_keeps_what_differs():
    assert shortened("optimizer=gd optimizer.lr=0.123456789") == "optimizer=gd lr=0.1235"
    clashing = "data.missing=[0] features.missing=drop"
    assert shortened(clashing) == clashing
