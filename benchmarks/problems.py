"""The problems that the speed benchmark solves, and an objective that no contender computes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import workloads
from scipy.special import logsumexp
from sklearn.feature_extraction.text import TfidfVectorizer


@dataclass
class Problem:
    X: Any
    y: np.ndarray
    strength: float
    strategy: str = "softmax"
    penalty: str = "ridge"

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1

    def objectives(self, intercept: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """One for each binary model of one-vs-rest and one-vs-one, and otherwise just one."""
        z = self.X @ coef.T + intercept
        size = (np.abs(coef) if self.penalty == "lasso" else coef**2 / 2).sum(axis=1)
        size = size * self.strength * len(self.y)
        if self.classes > 2 and self.strategy == "softmax":
            loss = logsumexp(z, axis=1) - z[np.arange(len(z)), self.y]
            return np.array([loss.sum() + size.sum()])
        losses = [
            np.logaddexp(0, np.where(self.y[rows] == event, -z[rows, k], z[rows, k])).sum()
            for k, (rows, event) in enumerate(self._binary_models())
        ]
        return losses + size

    def _binary_models(self) -> Iterator[tuple[Any, int]]:
        if self.strategy == "ovo":
            for i, j in combinations(range(self.classes), 2):
                yield (self.y == i) | (self.y == j), j
        else:
            yield from ((slice(None), k) for k in range(self.classes == 2, self.classes))


def adult(folder: Path) -> Problem:
    frame = pd.read_csv(folder / "adult.csv.gz")
    y = (frame.pop("income") == ">50K").to_numpy(int)
    numbers = frame.select_dtypes("number")
    frame[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
    X = np.ascontiguousarray(pd.get_dummies(frame, drop_first=True), float)
    return Problem(X, y, 1 / len(y))


def mnist(folder: Path) -> Problem:
    frame = pd.read_csv(folder / "mnist_5k.csv.gz")
    y = frame.pop("digit").to_numpy()
    return Problem(np.ascontiguousarray(frame / 255), y, 1 / len(y))


def sms(folder: Path) -> Problem:
    frame = pd.read_csv(folder / "sms_spam.csv")
    y = (frame.pop("label") == "spam").to_numpy(int)
    return Problem(TfidfVectorizer().fit_transform(frame.iloc[:, 0]), y, 1 / len(y))


# Name: (how to make it, the speed-up that is aimed for)
SYNTHETIC: dict[str, tuple[Callable[[], Problem], float]] = {
    "w1": (lambda: Problem(*workloads.w1()), 15),
    "w2": (lambda: Problem(*workloads.w2()), 15),
    "w3": (lambda: Problem(*workloads.w3()), 10),
    "w4": (lambda: Problem(*workloads.w4()), 5),
    "w5-ovr": (lambda: Problem(*workloads.w5(), strategy="ovr"), 20),
    "w5-ovo": (lambda: Problem(*workloads.w5(), strategy="ovo"), 10),
    "w7": (lambda: Problem(*workloads.w7(), penalty="lasso"), 15),
    "w8": (lambda: Problem(*workloads.w8()), 1.5),
    "w9": (lambda: Problem(*workloads.w9()), 8),
}
REAL = {"adult": (adult, 3), "mnist": (mnist, 3), "sms": (sms, 3)}
