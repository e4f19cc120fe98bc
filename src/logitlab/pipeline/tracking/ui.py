"""Serve MLflow's web interface on this machine alone."""

import os

from mlflow.exceptions import MlflowException

from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.tracking.views import runs_page, save_view
from logitlab.ports import LOOPBACK, require_free_port

# With its job runners and four workers, MLflow would start sixteen processes.
LEAN = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
NEWEST_RUNS = 200  # these choose the view's columns, so that a large store opens as quickly


def ranked_page(store: Store, experiment: str) -> str:
    """Return the address, without the server's part, that shows all the runs ranked."""
    runs = store.client.search_runs([experiment], max_results=NEWEST_RUNS)
    return save_view(store, experiment, "ranked", runs)


def _first_page(store: Store, experiment_name: str) -> str:
    """Return the best page that this user may have. A reader cannot store a view."""
    page = "/"
    try:
        experiment = store.experiment(experiment_name)
        page = runs_page(experiment)
        return ranked_page(store, experiment)
    except MlflowException as error:
        if error.error_code != "PERMISSION_DENIED":
            raise
        return page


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
