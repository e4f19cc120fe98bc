"""A folder of `cases/`: a small invented input, and a `case.json` that says what is right."""

from pathlib import Path

import pytest
from support import coefficients, load

CASES = Path(__file__).parent / "cases"


class Case:
    """One folder of `cases/` holds the data to fit, and the values that must come out."""

    def __init__(self, cli, name):
        self.cli = cli
        self.folder = CASES / name
        description = load(self.folder / "case.json")
        self.target = description["target"]
        self.values = description["values"]

    def __getitem__(self, key):
        return self.values[key]

    def fit(self, *overrides, status=0):
        return self.cli.fit(self.folder / "train.csv", self.target, *overrides, status=status)

    def predict(self):
        return self.cli.predict(self.folder / "new.csv")

    def gives(self, key="coef", column="estimate"):
        return coefficients()[column].to_dict() == pytest.approx(self[key], rel=1e-5, abs=1e-9)
