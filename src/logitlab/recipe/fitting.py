"""Fit a design, and state the result as a model."""

import numpy as np

from logitlab.config import Settings
from logitlab.data.folds import holdout
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.training import Fit, Watcher, train
from logitlab.model.tuning import Fold, train_stopping_early
from logitlab.recipe.design import Design
from logitlab.recipe.model import Model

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
    # Eleven decimals on the standardised scale are far below any standard error, and far above
    # the rounding that differs between processors: every machine writes the same file.
    beta = design.scaling.to_units(np.round(fit.theta, 11) + 0.0)
    return Model(
        data=design.table.schema,
        encoding=design.encoding,
        strategy=strategy,
        coefficients=beta.tolist(),
        status=fit.status.value,
        class_counts=design.table.totals.tolist(),
    )
