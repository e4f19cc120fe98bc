"""The facts of a run say what was scored and how. They are stored as `run.json`."""

from pathlib import Path
from typing import Any, Self

from logitlab.evaluation.reference import ReferenceComparison
from logitlab.files import read_json, write_json
from logitlab.fitting.penalty import PenaltyChoice
from logitlab.table.schema import Record


class RunFacts(Record):
    """A fact that does not apply is None, and is left out of the file.

    A frozen model that is evaluated on new rows has no facts of training. A fit that failed has
    no facts of scoring.
    """

    status: str
    message: str  # how the fit ended
    source: str  # the name of the data file
    rows: int
    sample: str = ""  # says what came from a sample, if the data were too large for memory
    target: str
    classes: list[str]
    penalty: PenaltyChoice | None = None
    inference: str | None = None  # how the standard errors were found, or why there are none
    reference: ReferenceComparison | None = None
    data_md5: str
    dataset: str | None = None  # is equal for runs that predict the same outcomes of the same rows
    settings: dict[str, Any] | None = None
    threshold: str | None = None  # why the threshold has its value
    folds: str | None = None  # is equal for runs that were validated on the same folds
    block_losses: list[float] | None = None  # see `Predictions.block_losses`
    validation: str | None = None  # how the scores were obtained

    def save(self, folder: Path) -> None:
        facts = {name: value for name, value in self.model_dump().items() if value is not None}
        write_json(folder / "run.json", facts)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / "run.json"))
