"""A table made ready for the mathematics."""

from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats, Matrix
from logitlab.data.encoding import Encoding, learn_encoding
from logitlab.data.table import Table
from logitlab.model.objective import Objective
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy


@dataclass(frozen=True)
class Design:
    table: Table
    encoding: Encoding
    X: Matrix  # in the user's units
    scaling: Scaling

    @classmethod
    def learn(cls, table: Table) -> "Design":
        encoding = learn_encoding(table)
        X = encoding.matrix(table.features)
        kinds = {column.name: column.kind for column in table.schema.columns}
        pixels = np.array([kinds[name] == "pixel" for name in encoding.sources])
        numbers = np.array([kinds[name] == "number" for name in encoding.sources])
        return cls(table, encoding, X, _scaling(X, table.weight, numbers, pixels))

    def objective(self, strategy: Strategy, penalty: Penalty) -> Objective:
        rows = Rows(self.X, self.table.y, self.table.weight, strategy)
        return Objective(rows, penalty, self.scaling)


def _scaling(X: Floats, weight: Floats, numbers: np.ndarray, pixels: np.ndarray) -> Scaling:
    centre = np.average(X, axis=0, weights=weight)
    scale = np.where(numbers, np.sqrt(np.average((X - centre) ** 2, axis=0, weights=weight)), 1.0)
    if pixels.any():
        scale[pixels] = np.ptp(X[:, pixels])
    return Scaling(centre, scale)
