"""Newton's step divides the gradient by the Hessian. Here are three ways to do that.

`Exact` uses the Hessian itself. `ByClass` and `Shared` use rough ones that cost much less. Each is
called with a gradient, (problems, size), and returns minus the step that it suggests.
"""

from logitlab.model.curvature.by_class import ByClass
from logitlab.model.curvature.exact import (
    FLOAT32_LIMIT,
    MOST_PARAMETERS,
    Exact,
    Solver,
    fits_exactly,
)
from logitlab.model.curvature.shared import Shared

__all__ = [
    "FLOAT32_LIMIT",
    "MOST_PARAMETERS",
    "ByClass",
    "Exact",
    "Shared",
    "Solver",
    "fits_exactly",
]
