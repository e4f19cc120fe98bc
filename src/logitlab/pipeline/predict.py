"""Score a file with a frozen model."""

from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.data.reading import read_cells
from logitlab.errors import UserError, counted
from logitlab.files import replacing
from logitlab.pipeline.project import Project
from logitlab.recipe.model import Model
from logitlab.recipe.prediction import score


def find_model(project: Project, name: str | None) -> Model:
    """`name` is a results folder, its `model.json`, or an MLflow URI."""
    if name and name.startswith(("runs:/", "models:/")):
        from logitlab.tracking.packaging import fetch_model
        from logitlab.tracking.store import Store

        with TemporaryDirectory() as scratch:
            return Model.load(fetch_model(Store(project.home), name, Path(scratch)))
    path = Path(name) if name else project.results
    path = path if path.is_file() else path / "model.json"
    if not path.exists():
        raise UserError(f"There is no {path}. Train a model first, or name one with --model.")
    return Model.load(path)


def predict(model: Model, file: Path, output: Path) -> None:
    cells = read_cells(file)
    scores = score(model, cells, file.name)
    with replacing(output) as draft:
        cells.join(scores).to_csv(draft, index=False)
    flagged = (scores["flags"] != "").sum()
    print(f"Scored {counted(len(cells), 'row')}; {flagged} flagged.\n\nPredictions: {output}")
