"""Fit a design, and state the result as a model."""

import numpy as np

from logitlab.arrays import Floats, significant
from logitlab.config import Settings
from logitlab.features.encoders import CategoryEncoder
from logitlab.fitting.design import Design
from logitlab.fitting.splits import holdout
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.scaling import Scaling
from logitlab.model.training import Fit, Watcher, train
from logitlab.model.tuning import Fold, train_stopping_early
from logitlab.scoring.model import Model
from logitlab.table.schema import Schema

EARLY_STOPPING_SHARE = 0.2


def training_from(settings: Settings) -> Training:
    values = settings.optimizer.model_dump(exclude={"name", "patience"})
    return Training(optimizer=settings.optimizer.name, seed=settings.seed, **values)


def fit_objective(
    design: Design, objective: Objective, settings: Settings, watch: Watcher | None = None
) -> Fit:
    training, patience = training_from(settings), settings.optimizer.patience
    if not patience:
        return train(objective, training, watch)
    (split,) = holdout(design.table, EARLY_STOPPING_SHARE, settings.seed)
    fold = Fold(objective, split.train, split.test)
    return train_stopping_early(objective, training, fold, patience, watch)


def model_from(design: Design, fit: Fit, strategy: str) -> Model:
    return Model(
        data=_without_rare_values(design),
        recipe=design.recipe,
        strategy=strategy,
        coefficients=_portable(fit.theta, design.scaling).tolist(),
        status=fit.status.value,
        class_counts=design.table.totals.tolist(),
    )


def _without_rare_values(design: Design) -> Schema:
    """Return the schema with only the values that are levels, since a rare one may be private."""
    schema = design.table.schema
    columns = []
    for column in schema.columns:
        encoder = design.recipe.by_column.get(column.name)
        if isinstance(encoder, CategoryEncoder):
            levels = [level for level in column.levels if level in encoder.levels]
            column = column.model_copy(update={"levels": levels})
        columns.append(column)
    return schema.model_copy(update={"columns": columns})


def _portable(theta: Floats, scaling: Scaling) -> Floats:
    """Coefficients in the user's units, without the last bits, which differ between processors.

    What is cut is far below any standard error. The intercept is worked out from the slopes as
    they were cut, so that a column far from zero does not magnify the cut.
    """
    theta = theta.reshape(-1, len(scaling.divisors)).round(11)
    slopes = significant(theta[:, 1:] / scaling.scale, 12)
    intercepts = (theta[:, 0] - slopes @ scaling.centre).round(11)
    return np.column_stack([intercepts, slopes]) + 0.0
