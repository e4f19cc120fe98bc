"""Find the model that the user names."""

from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.errors import UserError
from logitlab.files import md5
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import recover
from logitlab.scoring.model import Model


def find_model(project: Project, name: str | None) -> Model:
    """Load the model of a results folder, a `model.json` or an MLflow URI.

    With no name, this is the pipeline's model.
    """
    return find_model_and_md5(project, name)[0]


def find_model_and_md5(project: Project, name: str | None) -> tuple[Model, str]:
    """Also give the MD5 of its `model.json`, by which MLflow's runs and `dvc.lock` know it."""
    with TemporaryDirectory() as scratch:
        if name and ":/" in name and not Path(name).exists():
            path = _download_model(project, name, Path(scratch))
        else:
            path = model_file(Path(name) if name else project.results)
        return Model.load(path), md5(path)


def model_file(path: Path) -> Path:
    """Find the `model.json` that a path names: itself, or the one in a folder."""
    if path.is_dir():
        recover(path)
    in_mlflow_model = path / "data" / "model.json"
    for place in (path, path / "model.json", in_mlflow_model):
        if place.is_file():
            return place
    raise UserError(
        f"There is no model in {path}. Train one with `dvc repro`, or name one, as in "
        "--model outputs/run."
    )


def _download_model(project: Project, uri: str, folder: Path) -> Path:
    from logitlab.pipeline.tracking.packaging import fetch_model  # MLflow is slow to import
    from logitlab.pipeline.tracking.store import Store

    return fetch_model(Store.of(project.home), uri, folder)
