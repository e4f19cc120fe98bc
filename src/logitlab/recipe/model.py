"""The fitted model: everything that prediction needs, stored as `model.json`."""

from pathlib import Path

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.data.encoding import Encoding
from logitlab.data.schema import Record, Schema
from logitlab.files import read_json, write_json
from logitlab.model.kernels import logits
from logitlab.model.strategies import Strategy, strategy_for


class Model(Record):
    format_version: int = 1
    data: Schema
    encoding: Encoding
    strategy: str
    coefficients: list[list[float]]  # for each logit, the intercept and then the terms
    threshold: float = 0.5
    status: str

    @property
    def classifier(self) -> Strategy:
        return strategy_for(self.strategy, len(self.data.classes))

    def log_probabilities(self, features: pd.DataFrame) -> Floats:
        """(classes, rows)"""
        z = logits(self.encoding.matrix(features), np.array(self.coefficients))
        return self.classifier.log_probabilities(z)

    def save(self, path: Path) -> None:
        write_json(path, self.model_dump())

    @classmethod
    def load(cls, path: Path) -> "Model":
        return cls.model_validate(read_json(path))


def decide(probabilities: Floats, threshold: float) -> Ints:
    """The event from the threshold up; of several classes, the likeliest."""
    if len(probabilities) == 2:
        return (probabilities[1] >= threshold).astype(int)
    return probabilities.argmax(axis=0)
