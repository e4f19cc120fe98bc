"""The quick ways to the variances of the logits agree with their definition."""

import numpy as np
import pandas as pd
import pytest
from support import defaults, table_of

from logitlab.analysis.fitting.design import Design
from logitlab.model.fast.gram import MANY_LOGITS, LogitCovariances


@pytest.mark.parametrize("logits", [1, 3, MANY_LOGITS])
def test_the_variances_are_the_quadratic_forms(logits):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(3, 2, (40, 3)), columns=list("abc")).assign(y=[0, 1] * 20)
    design = Design.learn(table_of(frame), defaults().features)
    root = rng.normal(size=(4 * logits, 4 * logits))
    covariance = root @ root.T
    variances = LogitCovariances(covariance, design.scaling)

    (by_block,) = design.rows("softmax").total(lambda blocks: (list(map(variances.of, blocks)),))
    x = np.c_[np.ones(40), (design.X - design.scaling.centre) / design.scaling.scale]
    expected = np.einsum("ia,kalb,ib->ikl", x, covariance.reshape(logits, 4, logits, 4), x)
    np.testing.assert_allclose(np.concatenate(by_block), expected, atol=1e-9)
