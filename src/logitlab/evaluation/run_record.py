"""Read what comparing, logging and promoting a run need from its `run.json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from logitlab.files import read_json


@dataclass(frozen=True)
class PenaltyUsed:
    """This is the penalty that a run ended up with, which differs from the setting `auto`."""

    name: str
    strength: float
    reason: str


@dataclass(frozen=True)
class RunRecord:
    """A record says how a run ended, and on which rows it was scored.

    Only the status is always known. A trial may fail before it reads its data, a run without
    validation has no folds, and the MLflow store keeps only the fields that a comparison needs.
    """

    status: str
    message: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted key
    source: str | None = None  # the name of the data file
    rows: int | None = None
    data_md5: str | None = None
    dataset: str | None = None  # a hash of the file, the target, the outcomes and the weights
    folds: str | None = None  # a hash of the rows that were held out
    block_losses: list[float] = field(default_factory=list)  # each block's part of the log-loss
    penalty: PenaltyUsed | None = None
    reference_verdict: str | None = None  # how the fit compares with scikit-learn's

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.from_json(read_json(folder / "run.json"))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Read the content of a `run.json`, or the part of it that `for_comparison` gave."""
        penalty = None
        if stored := content.get("penalty"):
            penalty = PenaltyUsed(stored["name"], stored["strength"], stored["reason"])
        return cls(
            status=content["status"],
            message=content.get("message", ""),
            settings=content.get("settings", {}),
            source=content.get("source"),
            rows=content.get("rows"),
            data_md5=content.get("data_md5"),
            dataset=content.get("dataset"),
            folds=content.get("folds"),
            block_losses=content.get("block_losses", []),
            penalty=penalty,
            reference_verdict=content.get("reference", {}).get("verdict"),
        )

    def for_comparison(self) -> dict[str, Any]:
        """Give those of the fields that a comparison needs which this run has."""
        names = ("status", "source", "rows", "dataset", "folds", "block_losses")
        return {name: getattr(self, name) for name in names if getattr(self, name)}
