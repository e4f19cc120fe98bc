"""Wrap `model.json` as an MLflow model that carries its own code and holds no pickle."""

import re
import shutil
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput
from mlflow.models import ModelSignature
from mlflow.models.model import MLMODEL_FILE_NAME
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

from logitlab.data.schema import Schema as TableSchema
from logitlab.errors import UserError, listing
from logitlab.files import read_json
from logitlab.pipeline.tracking.store import Store
from logitlab.scoring.model import migrated
from logitlab.scoring.reasons import NO_REASONS

PACKAGE = Path(__file__).parents[2]
LOADER = "logitlab.recipe.serving"
# A served model needs the scoring layer, the layers below it, and the modules that they import.
SCORING_FOLDERS = ["recipe", "scoring", "features", "model", "data"]
SCORING_MODULES = ["__init__", "arrays", "errors", "files", "memory", "progress"]
REQUIREMENTS = ["mlflow", "numpy", "pandas", "pyarrow", "pydantic", "scipy"]
MOST_NAMES = 100  # in one tag
LONGEST_TAG = 5000  # which every MLflow store accepts


def log_model(store: Store, experiment: str, run_id: str, name: str, model_json: Path) -> None:
    """Log the model as an output of the run."""
    # Only the columns and classes are read. To check a whole wide model takes a second.
    content = migrated(read_json(model_json))
    schema = TableSchema.model_validate(content["data"])
    logged = store.client.create_logged_model(experiment, name, run_id, _input_tags(schema))
    description = mlflow.models.Model(run_id=run_id, model_id=logged.model_id)
    with TemporaryDirectory() as scratch:
        code_folder = Path(scratch, "logitlab")
        model_folder = Path(scratch, "model")
        _copy_scoring_code(code_folder)
        mlflow.pyfunc.save_model(
            str(model_folder),
            loader_module=LOADER,
            data_path=str(model_json),
            code_paths=[str(code_folder)],
            pip_requirements=_pinned_requirements(),
            mlflow_model=description,
        )
        # `save_model` would write the signature twice, which is slow for thousands of columns.
        description.signature = signature_of(schema, "scorecard" in content)
        description.save(str(model_folder / MLMODEL_FILE_NAME))
        store.client.log_model_artifacts(logged.model_id, str(model_folder))
    store.client.finalize_logged_model(logged.model_id, "READY")
    store.client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])


def fetch_model(store: Store, uri: str, folder: Path) -> Path:
    """Download the `model.json` behind an MLflow URI. None of the logged code is run."""
    with store.explaining():
        uri = _without_run_alias(store, uri)
        downloaded = mlflow.artifacts.download_artifacts(
            uri, dst_path=str(folder), tracking_uri=store.uri, registry_uri=store.uri
        )
    path = Path(downloaded)
    if path.is_file():
        return path
    model_json = next(path.rglob("model.json"), None)
    if model_json is None:
        raise UserError(f"{uri} holds no logitlab model.")
    return model_json


def _without_run_alias(store: Store, uri: str) -> str:
    """Let `runs:/ID/model` stand for the run's model, whatever that model is called."""
    match = re.fullmatch(r"runs:/(\w+)/model/?", uri)
    outputs = store.client.get_run(match[1]).outputs if match else None
    if outputs and outputs.model_outputs:
        return f"models:/{outputs.model_outputs[0].model_id}"
    return uri


def _input_tags(schema: TableSchema) -> dict[str, str]:
    """Name the inputs of each kind, as in `inputs.number`, since the signature cannot."""
    names = defaultdict(list)
    for column in schema.inputs:
        names[column.kind].append(column.name)
    return {
        f"inputs.{kind}": listing(of_kind, most=MOST_NAMES)[:LONGEST_TAG]
        for kind, of_kind in names.items()
    }


def signature_of(schema: TableSchema, is_scorecard: bool = False) -> ModelSignature:
    """List the columns that go in and come out, and leave reading their cells to the model.

    MLflow would refuse a blank or a whole number in a typed column, so no input has a type.
    Every column is required, though any of its cells may be blank.
    """
    inputs = [ColSpec(AnyType(), column.name) for column in schema.inputs]
    outputs = [ColSpec("string", "prediction")]
    outputs += [ColSpec("double", f"probability_{label}") for label in schema.classes]
    outputs += [ColSpec("long", "score")] if is_scorecard else []
    outputs += [ColSpec("string", "flags")]
    params = ParamSchema([ParamSpec("reasons", "long", NO_REASONS)])
    return ModelSignature(Schema([*inputs]) if inputs else None, Schema([*outputs]), params)


@cache
def _pinned_requirements() -> tuple[str, ...]:
    return tuple(f"{package}=={version(package)}" for package in REQUIREMENTS)


def _copy_scoring_code(destination: Path) -> None:
    without_bytecode = shutil.ignore_patterns("__pycache__")
    for name in SCORING_FOLDERS:
        shutil.copytree(PACKAGE / name, destination / name, ignore=without_bytecode)
    for name in SCORING_MODULES:
        shutil.copyfile(PACKAGE / f"{name}.py", destination / f"{name}.py")
