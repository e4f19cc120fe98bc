"""Folds given as weights divide every row's weight, and keep the classes in proportion."""

import numpy as np
import pytest

from logitlab.model.tuning import share_among_folds, stratified_folds


def test_a_count_is_shared_as_evenly_as_whole_observations_allow():
    counts = np.array([1.0, 7.0, 3.0, 1.0])
    observations = share_among_folds(counts, 3) * counts
    assert observations.sum(axis=0) == pytest.approx(counts)
    assert observations.sum(axis=1) == pytest.approx([4, 4, 4])
    assert sorted(observations[:, 1]) == pytest.approx([2, 2, 3])


def test_each_row_is_held_out_once_and_each_fold_has_its_share_of_a_class():
    y = np.repeat([0, 1], [40, 10])
    folds = stratified_folds(y, None, 5, seed=0)
    assert (sum(held_out for _, held_out in folds) == 1).all()
    for fitted, held_out in folds:
        assert (fitted + held_out == 1).all()
        assert np.bincount(y, held_out).tolist() == [8, 2]
