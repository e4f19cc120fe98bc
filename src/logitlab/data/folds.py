"""Stratified folds."""

from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats
from logitlab.data.table import Table


@dataclass(frozen=True)
class Split:
    """The weight that each row of a table has in training and in testing."""

    train: Floats
    test: Floats


def cross_validation(table: Table, folds: int, seed: int) -> list[Split]:
    shuffled = np.random.default_rng(seed).permutation(len(table))
    by_class = shuffled[np.argsort(table.y[shuffled], kind="stable")]
    fold = np.argsort(by_class) % folds
    return [Split(table.weight * (fold != k), table.weight * (fold == k)) for k in range(folds)]
