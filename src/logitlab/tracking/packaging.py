"""`model.json` as an MLflow model that carries its own code and holds no pickle."""

import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput

from logitlab.errors import UserError
from logitlab.tracking.store import Store

PACKAGE = Path(__file__).parents[1]
NOT_FOR_SCORING = (
    "checks cli.py __main__.py cluster commands conf evaluation fitting promotion report samples "
    "stages sweep tracking workspace"
)
REQUIREMENTS = ["mlflow", "numpy", "pandas", "pyarrow", "pydantic", "scipy"]


def log_model(store: Store, experiment: str, run: str, model_json: Path) -> None:
    logged = store.client.create_logged_model(experiment, "model", source_run_id=run)
    with TemporaryDirectory() as scratch:
        code, folder = Path(scratch, "logitlab"), Path(scratch, "model")
        shutil.copytree(
            PACKAGE, code, ignore=shutil.ignore_patterns("__pycache__", *NOT_FOR_SCORING.split())
        )
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module="logitlab.scoring.serving",
            data_path=str(model_json),
            code_paths=[str(code)],
            pip_requirements=[f"{name}=={version(name)}" for name in REQUIREMENTS],
            mlflow_model=mlflow.models.Model(run_id=run, model_id=logged.model_id),
        )
        store.client.log_model_artifacts(logged.model_id, str(folder))
    store.client.finalize_logged_model(logged.model_id, "READY")
    store.client.log_outputs(run, [LoggedModelOutput(logged.model_id, step=0)])


def fetch_model(store: Store, uri: str, folder: Path) -> Path:
    """Download the `model.json` behind an MLflow URI. None of the logged code is run."""
    with store.explaining():
        local = Path(
            mlflow.artifacts.download_artifacts(
                uri, dst_path=str(folder), tracking_uri=store.uri, registry_uri=store.uri
            )
        )
    if found := local if local.is_file() else next(local.rglob("model.json"), None):
        return found
    raise UserError(f"{uri} holds no logitlab model.")
