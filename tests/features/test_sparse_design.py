"""A sparse design must hold the same numbers as a dense one, in far fewer cells."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import defaults, table_of

from logitlab.analysis.fitting.design import Design
from logitlab.data.labels import OTHER
from logitlab.features.recipe import learn_recipe, stack_sparse
from logitlab.features.steps.category import COMMONEST_LEVELS


def shops(rows, levels):
    rng = np.random.default_rng(0)
    shop = rng.integers(levels, size=rows)
    return pd.DataFrame(
        {
            "price": rng.normal(size=rows).round(3),
            "shop": pd.Series([f"shop {k}" for k in shop]).mask(rng.random(rows) < 0.05),
            "size": rng.choice(["small", "medium", "large"], rows),
            "y": rng.integers(2, size=rows),
        }
    )


def test_a_sparse_design_equals_the_dense_one(monkeypatch):
    frame = shops(2500, 30)
    frame["age"] = 500 + np.random.default_rng(1).normal(size=len(frame)).round(3)
    frame["copy_of_size"] = frame["size"]
    frame["price_and_age"] = (frame["price"] + frame["age"]).round(3)
    table = table_of(frame)
    interactions = ["shop:size", "price:shop"]
    settings = defaults().features.model_copy(update={"interactions": interactions})
    dense = Design.learn(table, settings)
    monkeypatch.setattr("logitlab.features.recipe.FEWEST_CELLS_FOR_SPARSE", 0)
    monkeypatch.setattr("logitlab.features.recipe.BAND_CELLS", 1)
    ours = Design.learn(table, settings)
    assert sparse.issparse(ours.X) and not sparse.issparse(dense.X)
    assert np.array_equal(ours.X.toarray(), dense.X)
    assert ours.aliases == dense.aliases and len(ours.aliases) == 3
    assert ours.scaling.scale == pytest.approx(dense.scaling.scale, rel=1e-9)
    one_row = ours.recipe.matrix(table.features.iloc[[7]])
    assert np.array_equal(one_row.toarray(), dense.X[[7]])
    gaps = np.flatnonzero(table.features["shop"].isna())[:3]
    assert np.array_equal(ours.recipe.matrix(table.features.iloc[gaps]).toarray(), dense.X[gaps])
    expected = dense.unpenalised_fit("softmax").theta
    assert ours.unpenalised_fit("softmax").theta == pytest.approx(expected, abs=1e-6)


def test_a_number_far_from_zero_keeps_its_digits(monkeypatch):
    frame = shops(600, 30)
    frame["price"] += 1e6
    monkeypatch.setattr("logitlab.features.recipe.FEWEST_CELLS_FOR_SPARSE", 0)
    design = Design.learn(table_of(frame), defaults().features)
    assert design.scaling.scale[0] == pytest.approx(frame["price"].std(ddof=0), rel=1e-9)


def test_a_gap_among_many_levels_has_few_entries():
    table = table_of(shops(9000, 1400))
    recipe = learn_recipe(table, defaults().features)
    assert len(recipe.levels("shop")) > 1000 and OTHER in recipe.levels("shop")
    of_shop = [i for i, term in enumerate(recipe.terms) if term.columns == ("shop",)]
    gaps = recipe.matrix(table.features[table.features["shop"].isna()])[:, of_shop]
    assert np.diff(gaps.indptr).max() <= COMMONEST_LEVELS
    assert gaps.sum(axis=1) == pytest.approx(1, abs=0.05)  # The reference has the rest.


def test_bands_of_mixed_parts_stack_as_scipy_stacks_them(monkeypatch):
    monkeypatch.setattr("logitlab.features.recipe.BAND_CELLS", 1)
    monkeypatch.setattr("logitlab.features.recipe.FEWEST_BAND_ROWS", 7)
    rng = np.random.default_rng(0)
    parts = [
        sparse.random_array((50, width), density=0.3, format="csr", rng=rng)
        if rng.random() < 0.5
        else rng.normal(size=(50, width))
        for width in rng.integers(0, 5, 30)
    ]
    expected = sparse.hstack([sparse.csr_array(part) for part in parts]).toarray()
    stacked = stack_sparse(parts, 50)
    assert stacked.has_canonical_format
    assert np.array_equal(stacked.toarray(), expected)
