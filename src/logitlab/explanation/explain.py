"""`explain` turns a dataset and settings into an explanation."""

import pandas as pd

from logitlab.config import Settings
from logitlab.explanation.result import Explanation
from logitlab.fitting.dataset import Dataset


def explain(dataset: Dataset, settings: Settings) -> Explanation:
    """Return what the rows say about each column. A Dask dataset must be opened."""
    return Explanation(pd.DataFrame(), "There are no odds ratios: no explanatory fit was made.")
