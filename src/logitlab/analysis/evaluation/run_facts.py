"""The facts of a run say what was scored and how. They are stored as `run.json`."""

from pathlib import Path
from typing import Any, Self

from logitlab.analysis.evaluation.reference import ReferenceComparison
from logitlab.analysis.fitting.penalty import PenaltyChoice
from logitlab.data.schema import Record
from logitlab.files import read_json, write_json


class Bounded(Record):
    """An estimate has a standard error and a 95% interval, where those are valid."""

    value: float
    se: float | None = None
    degrees_of_freedom: float | None = None
    low: float | None = None
    high: float | None = None


class Recalibration(Record):
    """This says how a model was made from an older one, and how that one did on the same rows."""

    old_model_md5: str
    slope: Bounded
    intercepts: dict[str, Bounded]  # by the label of the logit
    old_threshold: float
    old_scores: dict[str, float]  # those that are defined, by their keys in metrics.json
    log_loss_change: Bounded  # the new model's, out of sample, less the old model's
    # These count the file's observations. Earlier files do not have them.
    decisions: int | None = None
    decisions_changed: int | None = None  # by the new model at its own threshold
    newly_flagged: int | None = None  # None with several classes

    def metrics(self) -> dict[str, float]:
        """Return the keys that a recalibration adds to `metrics.json`."""
        estimates = {"recalibration_slope": self.slope, "log_loss_change": self.log_loss_change}
        for label, intercept in self.intercepts.items():
            ending = f"_of_{label}" if len(self.intercepts) > 1 else ""
            estimates[f"recalibration_intercept{ending}"] = intercept
        metrics = {f"old_{name}": value for name, value in self.old_scores.items()}
        for key, estimate in estimates.items():
            metrics[key] = estimate.value
            if estimate.low is not None and estimate.high is not None:
                metrics[f"{key}_low"] = estimate.low
                metrics[f"{key}_high"] = estimate.high
        return metrics


class Period(Record):
    """These are the held-out scores of the rows from one time to another."""

    first: str
    last: str
    rows: int
    event_rate: float | None  # of two classes
    scores: dict[str, float]  # those that are defined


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
    selection: str | None = None  # how many columns `features.select` kept
    penalty: PenaltyChoice | None = None
    inference: str | None = None  # how the standard errors were found, or why there are none
    reference: ReferenceComparison | None = None
    reference_note: str | None = None  # of a matched study, which has no probabilities to compare
    data_md5: str
    dataset: str | None = None  # is equal for runs that predict the same outcomes of the same rows
    settings: dict[str, Any] | None = None
    threshold: str | None = None  # why the threshold has its value
    folds: str | None = None  # is equal for runs that were validated on the same folds
    block_losses: list[float] | None = None  # see `Predictions.block_losses`
    validation: str | None = None  # how the scores were obtained
    periods: list[Period] | None = None  # of an out-of-time validation
    cautions: dict[str, str] | None = None  # what a reader of the scores must know, by topic
    earlier_files: list[dict[str, str]] | None = None  # see `RunRecord.earlier_files`
    recalibration: Recalibration | None = None

    def save(self, folder: Path) -> None:
        facts = {name: value for name, value in self.model_dump().items() if value is not None}
        write_json(folder / "run.json", facts)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / "run.json"))
