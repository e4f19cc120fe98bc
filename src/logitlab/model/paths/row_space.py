"""With more columns than rows, a ridge can be fitted in the space of the rows.

A ridge's coefficients are a combination of the rows, and its penalty does not change when the
columns are rotated. So the principal components, of which there are no more than rows, give the
same predictions at every strength (Hastie and Tibshirani, 2004). That holds for any number of
classes, and for any fold of these rows. The rotation does not look at the outcome.
"""

import numpy as np

from logitlab.model.objective import Objective
from logitlab.model.paths.fold import rows_in_memory
from logitlab.model.rows import Rows
from logitlab.model.scaling import Scaling

MOST_ROWS = 3000  # The decomposition grows with the cube of the rows, and takes seconds here.
ZERO_EIGENVALUE = 1e-13  # As a share of the largest, anything less is rounding error.


def in_row_space(objective: Objective) -> Objective:
    """Restate a ridge on its principal components if that makes it smaller, or else return it."""
    rows = rows_in_memory(objective)
    if rows.is_sparse or rows.count >= rows.columns or rows.count > MOST_ROWS:
        return objective
    standardised = rows.X - objective.scaling.centre
    standardised /= objective.scaling.scale
    eigenvalues, eigenvectors = np.linalg.eigh(standardised @ standardised.T)
    is_kept = eigenvalues >= ZERO_EIGENVALUE * eigenvalues[-1]
    components = np.ascontiguousarray(eigenvectors[:, is_kept] * np.sqrt(eigenvalues[is_kept]))
    columns = components.shape[1]
    rotated = Rows(components, rows.y, rows.weight, rows.strategy)
    return Objective(rotated, objective.penalty, Scaling(np.zeros(columns), np.ones(columns)))
