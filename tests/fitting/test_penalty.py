"""The automatic penalty makes no unpenalised fit where counts already show separation."""

import numpy as np
import pandas as pd
from support import defaults, table_of

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.design import Design
from logitlab.analysis.fitting.penalty import choose_penalty


def test_a_level_without_events_gets_a_ridge_without_an_unpenalised_fit(monkeypatch):
    rng = np.random.default_rng(0)
    shops = rng.choice(["north", "south", "west"], 600, p=[0.6, 0.3, 0.1])
    events = rng.integers(2, size=600) * (shops != "west")
    table = table_of(pd.DataFrame({"shop": shops, "y": events}))
    monkeypatch.delattr(Design, "unpenalised_fit")
    choice = choose_penalty(MemoryDataset(table, defaults().features), defaults(), list)
    assert (choice.name, choice.reason, choice.tuned) == ("ridge", "the data are separated", True)
