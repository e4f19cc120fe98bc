"""Fit a design, and state the result as a model."""

import numpy as np

from logitlab.config import OptimizerSettings
from logitlab.model.optimizers import Training
from logitlab.model.training import Fit
from logitlab.recipe.design import Design
from logitlab.recipe.model import Model


def training_from(settings: OptimizerSettings) -> Training:
    return Training(optimizer=settings.name, **settings.model_dump(exclude={"name"}))


def model_from(design: Design, fit: Fit, strategy: str) -> Model:
    # Ten decimals on the standardised scale are far below any standard error, and far above
    # the rounding that differs between processors: every machine writes the same file.
    beta = design.scaling.to_units(np.round(fit.theta, 10) + 0.0)
    return Model(
        data=design.table.schema,
        encoding=design.encoding,
        strategy=strategy,
        coefficients=beta.tolist(),
        status=fit.status.value,
    )
