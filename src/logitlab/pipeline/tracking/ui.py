"""Serve MLflow's web interface on this machine alone, with a view that suits the runs.

The view ranks them by log-loss, and charts the loss curves first. The interface reads a shared
view from a tag of the experiment, which its address names.
"""

import json
import os
from typing import Any

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from logitlab.pipeline.tracking.runs import UNNAMED_SETTINGS
from logitlab.pipeline.tracking.store import Store
from logitlab.ports import LOOPBACK, require_free_port

VIEW_TAG = "mlflow.sharedViewState."
MACHINE_LEARNING = "workflowType=machine_learning"  # the other mode hides the model registry
OTHER_SCORES = ["roc_auc", "brier"]
CURVES = ["val_log_loss", "train_log_loss"]
MOST_SETTINGS = 6  # more columns would not fit on a screen
NAME_PIXELS = 270
COLUMN_PIXELS = 125

# With its job runners and four workers, MLflow would start sixteen processes.
LEAN = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
NEWEST_RUNS = 200  # these choose the view's columns, so that a large store opens as quickly


def serve(store: Store, experiment: str, port: int) -> None:
    """Run `mlflow server` in this process, so that whatever stops this process stops it."""
    with store.explaining():
        page = _first_page(store, experiment)
    if store.is_server:
        print(f"The runs are on a server already. Open {str(store).rstrip('/')}{page}")
        return
    require_free_port(port)
    print(f"In a few seconds, open http://{LOOPBACK}:{port}{page}\nCtrl+C stops it.", flush=True)
    os.environ.update(LEAN, PYTHONWARNINGS="ignore")
    from mlflow.cli import server

    arguments = ["--backend-store-uri", store.uri, "--host", LOOPBACK, "--port", str(port)]
    arguments += ["--workers", "1", "--uvicorn-opts", "--log-level warning"]
    server.main(arguments, prog_name="mlflow server")


def _first_page(store: Store, experiment_name: str) -> str:
    """Return the best page that this user may have. A reader cannot store a view."""
    page = "/"
    try:
        experiment = store.experiment(experiment_name)
        page = _runs_page(experiment)
        return ranked_page(store, experiment)
    except MlflowException as error:
        if error.error_code != "PERMISSION_DENIED":
            raise
        return page


def ranked_page(store: Store, experiment: str) -> str:
    """Return the address, without the server's part, that shows all the runs ranked."""
    runs = store.client.search_runs([experiment], max_results=NEWEST_RUNS)
    return save_view(store, experiment, "ranked", runs)


def save_view(
    store: Store, experiment: str, key: str, runs: list[Run], search_filter: str = ""
) -> str:
    """Store a view that suits these runs, and return its address without the server's part."""
    name_column = _column("attributes", "Run Name")
    columns = [_column("metrics", "log_loss"), _column("tags", "status")]
    grouping = _grouping(runs)
    # A group's header shows each column's minimum, and so would mix the numbers of several runs.
    if not grouping:
        columns += [_column("params", name) for name in _varying_settings(runs)]
        columns += [_column("metrics", name) for name in OTHER_SCORES]
    view = {
        "searchFilter": search_filter,
        "orderByKey": _column("metrics", "log_loss"),
        "orderByAsc": True,
        "selectedColumns": [*columns, _column("attributes", "Dataset")],
        "columnOrder": [name_column, *columns],
        "columnWidths": {name_column: NAME_PIXELS} | dict.fromkeys(columns, COLUMN_PIXELS),
        **grouping,
        **_charts(),
    }
    store.client.set_experiment_tag(experiment, VIEW_TAG + key, json.dumps(view))
    return view_page(experiment, key)


def view_page(experiment: str, key: str) -> str:
    """Return the address of a stored view, without the server's part."""
    return f"{_runs_page(experiment)}&viewStateShareKey={key}"


def _runs_page(experiment: str) -> str:
    return f"/#/experiments/{experiment}/runs?{MACHINE_LEARNING}"


def _column(kind: str, name: str) -> str:
    return f"{kind}.`{name}`"


def _varying_settings(runs: list[Run]) -> list[str]:
    """Name the settings in which the runs differ, those with the most values first."""
    settings = [run.data.params for run in runs if run.data.params]
    keys = sorted({key for values in settings for key in values} - set(UNNAMED_SETTINGS))
    counts = {key: len({values.get(key) for values in settings}) for key in keys}
    varying = [key for key in keys if counts[key] > 1]
    return sorted(varying, key=lambda key: -counts[key])[:MOST_SETTINGS]


def _grouping(runs: list[Run]) -> dict[str, Any]:
    """Rank the runs of each data set apart, because their scores do not compare."""
    inputs = [run.inputs for run in runs if run.inputs]
    digests = {used.dataset.digest for of_run in inputs for used in of_run.dataset_inputs}
    if len(digests) <= 1:
        return {}
    by_dataset = {"mode": "dataset", "groupByData": "dataset"}
    return {
        "groupBy": {"aggregateFunction": "min", "groupByKeys": [by_dataset]},
        "useGroupedValuesInCharts": False,
    }


def _charts() -> dict[str, Any]:
    """Put the curves in the first section. The interface fills the second, which is folded."""
    others = {"uuid": "others", "name": "Model metrics", "display": False, "isReordered": False}
    section = {"uuid": "curves", "name": "Loss curves", "display": True, "isReordered": True}
    charts = [
        {
            "uuid": metric,
            "type": "LINE",
            "metricSectionId": section["uuid"],
            "metricKey": metric,
            "selectedMetricKeys": [metric],
            "xAxisKey": "step",
            "xAxisScaleType": "linear",
            "scaleType": "linear",
            "lineSmoothness": 0,
            "runsCountToCompare": 10,
            "isGenerated": False,
            "deleted": False,
        }
        for metric in CURVES
    ]
    return {
        "compareRunSections": [section | {"columns": len(charts)}, others],
        "compareRunCharts": charts,
        "isAccordionReordered": True,
    }
