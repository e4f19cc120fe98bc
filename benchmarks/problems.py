"""Define the speed benchmark's problems, and judge answers with code that no contender uses."""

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
    """Every contender minimises the same penalised log-loss on these rows."""

    X: Any
    y: np.ndarray
    strength: float
    strategy: str = "softmax"
    penalty: str = "ridge"

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1

    @property
    def is_multinomial(self) -> bool:
        return self.classes > 2 and self.strategy == "softmax"

    def objectives(self, intercept: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Return the objective of each binary model, or the one objective of a softmax model."""
        logits = self.X @ coef.T + intercept
        sizes = np.abs(coef) if self.penalty == "lasso" else coef**2 / 2
        penalties = sizes.sum(axis=1) * self.strength * len(self.y)
        if self.is_multinomial:
            true_logits = logits[np.arange(len(logits)), self.y]
            loss = (logsumexp(logits, axis=1) - true_logits).sum()
            return np.array([loss + penalties.sum()])
        losses = []
        for model, (rows, event) in enumerate(self._binary_models()):
            signs = np.where(self.y[rows] == event, 1, -1)
            losses.append(np.logaddexp(0, -signs * logits[rows, model]).sum())
        return losses + penalties

    def _binary_models(self) -> Iterator[tuple[Any, int]]:
        """Yield the rows that each binary model sees, and the class that is its event."""
        all_rows = slice(None)
        if self.classes == 2:
            yield all_rows, 1
        elif self.strategy == "ovo":
            for other, event in combinations(range(self.classes), 2):
                yield (self.y == other) | (self.y == event), event
        else:
            for event in range(self.classes):
                yield all_rows, event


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


# Each problem has a function that makes it, and the speed-up over the best peer that we aim for.
SYNTHETIC: dict[str, tuple[Callable[[], Problem], float]] = {
    "w1": (lambda: Problem(*workloads.w1()), 15),
    "w1-none": (lambda: Problem(*workloads.w1()[:2], 0.0, penalty="none"), 8),
    "w2-none": (lambda: Problem(*workloads.w2()[:2], 0.0, penalty="none"), 10),
    "w3-none": (lambda: Problem(*workloads.w3(0.5)[:2], 0.0, penalty="none"), 8),
    "w2": (lambda: Problem(*workloads.w2()), 15),
    "w3": (lambda: Problem(*workloads.w3()), 10),
    "w4": (lambda: Problem(*workloads.w4()), 5),
    "w5-ovr": (lambda: Problem(*workloads.w5(), strategy="ovr"), 20),
    "w5-ovo": (lambda: Problem(*workloads.w5(), strategy="ovo"), 10),
    "w7": (lambda: Problem(*workloads.w7(), penalty="lasso"), 15),
    "w8": (lambda: Problem(*workloads.w8()), 1.5),
    "w9": (lambda: Problem(*workloads.w9()), 8),
    "w10": (lambda: Problem(*workloads.w10()), 10),
}
REAL = {"adult": (adult, 3), "mnist": (mnist, 3), "sms": (sms, 3)}
