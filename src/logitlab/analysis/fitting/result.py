"""The result of the train stage: the delivered model, and what is known about its fit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from logitlab.files import read_json, write_json
from logitlab.model.training import Status
from logitlab.scoring.model import Model


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    coefficients: pd.DataFrame  # the content of coefficients.csv
    status: Status
    message: str  # how the fit ended
    inference: str  # how the errors and intervals were found, or why there are none
    statistics: dict[str, float]  # of the whole model, such as the likelihood-ratio test
    curve: list[float]  # the training log-loss at each step

    def save(self, folder: Path) -> None:
        self.model.save(folder / "model.json")
        self.coefficients.to_parquet(folder / "coefficients.parquet")
        fit = {
            "status": self.status,
            "message": self.message,
            "inference": self.inference,
            "statistics": self.statistics,
            "curve": self.curve,
        }
        write_json(folder / "fit.json", fit)

    @classmethod
    def load(cls, folder: Path) -> Self:
        fit = read_json(folder / "fit.json")
        return cls(
            model=Model.load(folder / "model.json"),
            coefficients=pd.read_parquet(folder / "coefficients.parquet"),
            status=Status(fit["status"]),
            message=fit["message"],
            inference=fit["inference"],
            statistics=fit["statistics"],
            curve=fit["curve"],
        )
