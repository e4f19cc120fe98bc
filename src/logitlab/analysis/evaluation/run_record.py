"""Read what comparing, logging and promoting a run need from its `run.json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from logitlab.files import read_json

# These say which file a model learnt from, and how that file is read.
ORIGIN_KEYS = (
    "data.md5",
    "data.path",
    "data.decimal",
    "data.encoding",
    "data.separator",
    "data.header",
    "data.sheet",
    "data.time",
)
Origin = dict[str, str]  # those of ORIGIN_KEYS that have a value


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
    # A recalibrated model also learnt from the training file of the model that it was made from,
    # which comes first and is {} if unknown, and from the file of each earlier recalibration.
    earlier_files: list[Origin] = field(default_factory=list)
    old_model_md5: str | None = None  # of the model that was recalibrated
    log_loss_change: dict[str, float] | None = None  # from that model, as in `Recalibration`

    @property
    def origin(self) -> Origin:
        """Describe the file that this run read."""
        recorded = self.settings | {"data.md5": self.data_md5}
        return {key: str(recorded[key]) for key in ORIGIN_KEYS if recorded.get(key) is not None}

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.from_json(read_json(folder / "run.json"))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Read the content of a `run.json`, or the part of it that `for_comparison` gave."""
        penalty = None
        if stored := content.get("penalty"):
            penalty = PenaltyUsed(stored["name"], stored["strength"], stored["reason"])
        recalibration = content.get("recalibration", {})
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
            earlier_files=content.get("earlier_files", []),
            old_model_md5=recalibration.get("old_model_md5"),
            log_loss_change=recalibration.get("log_loss_change"),
        )

    def for_comparison(self) -> dict[str, Any]:
        """Give those of the fields that a comparison needs which this run has."""
        names = ("status", "source", "rows", "dataset", "folds", "block_losses")
        content = {name: getattr(self, name) for name in names if getattr(self, name)}
        if self.old_model_md5:
            content["recalibration"] = {
                "old_model_md5": self.old_model_md5,
                "log_loss_change": self.log_loss_change,
            }
        return content
