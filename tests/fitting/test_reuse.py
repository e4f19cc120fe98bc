"""What is kept, freed or computed by a quicker route gives the same answers."""

import numpy as np
import pandas as pd
import pytest
from support import defaults, patients, settings_for, table_of

from logitlab.analysis.fitting import dataset as datasets
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.design import Design, counts_show_separation
from logitlab.analysis.fitting.fit import fit_model
from logitlab.arrays import significant
from logitlab.features.quantiles import summarise_numbers
from logitlab.model.penalties import Penalty


@pytest.fixture
def dataset():
    frame = patients(300)
    frame.loc[::4, "dose"] = None
    return MemoryDataset(table_of(frame, "ill"), defaults().features)


@pytest.mark.parametrize("digits", [1, 3, 9, 13])
def test_significant_digits_are_those_that_print(digits):
    rng = np.random.default_rng(0)
    powers = 10.0 ** np.arange(-30, 30)
    ties = (rng.integers(10 ** (digits - 1), 10**digits, 2000) + 0.5) / 10.0 ** (digits + 1)
    special = [0.0, np.inf, -np.inf, np.nan, 5e-324, 1.7e308]
    ordinary = rng.normal(size=5000) * rng.choice(powers, 5000)
    values = np.r_[ordinary, ties, powers, np.nextafter(powers, 0), powers * (1 - 3e-13), special]
    printed = [float(f"{value:.{digits}g}") for value in values]
    assert np.array_equal(significant(values, digits), printed, equal_nan=True)


def test_the_default_fit_is_the_one_that_the_checks_made(dataset):
    checked = dataset.design.unpenalised_fit("softmax")
    assert fit_model(dataset, defaults(), Penalty()).fit is checked
    loose = settings_for("optimizer.tolerance=1e-3", path="x", target="y")
    assert fit_model(dataset, loose, Penalty()).fit is not checked


def test_a_small_fold_is_learnt_once_for_each_seed(dataset):
    def first_fold(seed):
        return dataset.training_part(dataset.splits(defaults().validation, seed)[0])

    fold = first_fold(0)
    assert first_fold(0).design.X is fold.design.X
    assert not first_fold(1).table.rows.equals(fold.table.rows)


def test_a_large_matrix_makes_room_for_a_fold_and_comes_back(dataset, monkeypatch):
    monkeypatch.setattr(datasets, "MOST_KEPT_CELLS", 10)
    before = dataset.design
    fit = before.unpenalised_fit("softmax")
    split = dataset.splits(defaults().validation, 0)[0]
    assert dataset.training_part(split).design.X is not dataset.training_part(split).design.X
    assert dataset.design.X is not before.X
    assert np.array_equal(dataset.design.X, before.X)
    assert dataset.design.unpenalised_fit("softmax") is fit


@pytest.mark.parametrize("most_weight", [1, 3])
def test_summaries_are_numpys_of_the_repeated_rows(most_weight):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 4)).round(3)).add_prefix("x")
    frame.loc[:10, "x1"] = None
    frame.loc[:19, "x2"] = None
    frame.loc[:39, "x3"] = None
    weight = rng.integers(1, most_weight + 1, 60) * (np.arange(60) < 40)
    table = table_of(frame.assign(y=np.arange(60) % 2)).weighted(weight.astype(float))
    summaries = summarise_numbers(table, list(frame))
    for name in "x0", "x1", "x2":
        values = frame[name].repeat(weight)
        expected = values.min(), values.median(), values.max(), name != "x0"
        assert summaries[name] == pytest.approx(expected)
    assert summaries["x3"] == (0, 0, 0, True)


def test_a_fold_of_words_is_the_design_of_its_own_texts():
    rng = np.random.default_rng(0)
    pieces = ["İs", "Straße", "a-b", "42!", "東京", "...", *(f"w{'o' * n}rd" for n in range(60))]
    notes = [" ".join(rng.choice(pieces, rng.integers(0, 12))) for _ in range(80)]
    table = table_of(pd.DataFrame({"note": notes, "y": np.arange(80) % 2}), text=["note"])
    dataset = MemoryDataset(table, defaults().features)
    split = dataset.splits(defaults().validation, 0)[0]
    ours = dataset.training_part(split).design
    alone = Design.learn(table.weighted(split.train), defaults().features)
    assert ours.has_text
    assert ours.recipe == alone.recipe
    assert np.array_equal(ours.X.toarray(), alone.X.toarray())
    held_out = alone.recipe.matrix(table.weighted(split.test).features)
    assert np.array_equal(dataset.held_out_rows(split, ours, "ovr").X.toarray(), held_out.toarray())
    assert not counts_show_separation(ours)


def test_a_large_fold_is_encoded_again_but_learnt_once(dataset, monkeypatch):
    monkeypatch.setattr(datasets, "CELLS_A_TERM", 0)
    monkeypatch.setattr(datasets, "MOST_KEPT_CELLS", 10)
    split = dataset.splits(defaults().validation, 0)[0]
    first, second = (dataset.training_part(split).design for _ in range(2))
    assert first.recipe is second.recipe
    assert first.X is not second.X
    assert np.array_equal(first.X, second.X)
