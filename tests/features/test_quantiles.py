"""A weight counts as that many rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitlab.features.quantiles import quantiles


@given(st.lists(st.tuples(st.integers(-50, 50), st.integers(1, 5)), min_size=1), st.floats(0, 1))
def test_weighted_quantiles_are_those_of_repeated_values(pairs, level):
    values, counts = np.array(pairs).T
    expected = np.quantile(values.repeat(counts), level)
    assert quantiles(values * 1.0, counts * 1.0, np.array([level]))[0] == pytest.approx(expected)
