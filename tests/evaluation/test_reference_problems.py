"""scikit-learn starts from our coefficients, and must leave them if they are wrong."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from support import simulated

from logitlab.analysis.evaluation.reference import ReferenceProblem


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("l1", "l2"), [(0.0, 0.0), (0.0, 5.0), (5.0, 0.0), (4.0, 1.0)])
def test_a_wrong_start_leads_to_the_same_minimum(classes, l1, l2):
    X, y = simulated(150, 12, classes)
    problem = ReferenceProblem(X, y, np.ones(len(y)), l1, l2)
    strength = l1 + l2 or 1e-12
    peer = LogisticRegression(
        C=1 / strength, l1_ratio=l1 / strength, solver="saga", tol=1e-9, random_state=0
    )
    peer.set_params(max_iter=2000).fit(X, y)
    minimum = np.column_stack([peer.intercept_, peer.coef_])
    half_of_the_columns = minimum * (np.arange(13) % 2)
    for start in (1.01 * minimum, half_of_the_columns, 0 * minimum, np.nan * minimum):
        reached = problem.objective(problem.solve(start))
        assert reached == pytest.approx(problem.objective(minimum), rel=1e-9)
