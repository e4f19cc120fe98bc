"""Find the model that the user names."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.errors import UserError
from logitlab.io.raw_table import ReadOptions
from logitlab.scoring.model import Model
from logitlab.workspace.project import Project
from logitlab.workspace.results import recover


def find_model(project: Project, name: str | None) -> Model:
    """`name` is a results folder, its `model.json`, or an MLflow URI."""
    if name and ":/" in name and not Path(name).exists():
        from logitlab.tracking.packaging import fetch_model
        from logitlab.tracking.store import Store

        with TemporaryDirectory() as scratch:
            return Model.load(fetch_model(Store.of(project.home), name, Path(scratch)))
    path = Path(name) if name else project.results
    if path.is_dir():
        recover(path)
    places = [path, path / "model.json", path / "data" / "model.json"]  # the last is MLflow's
    if found := next((place for place in places if place.is_file()), None):
        return Model.load(found)
    raise UserError(
        f"There is no model in {path}. Train one with `dvc repro`, or name one, as in "
        "--model outputs/run."
    )


def reading_for(model: Model, options: ReadOptions) -> ReadOptions:
    wanted = tuple(column.name for column in model.data.columns)
    return replace(options, wanted=wanted, label=model.data.target)
