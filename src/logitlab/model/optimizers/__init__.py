"""One optimiser a file. To add one, list it here and give it a file in `conf/optimizer/`."""

from logitlab.errors import UserError, suggestion
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.gradient_descent import gradient_descent
from logitlab.model.optimizers.newton import newton

__all__ = ["OPTIMIZERS", "Optimizer", "Training", "optimizer_for"]

OPTIMIZERS = {
    "auto": Optimizer(newton),
    "gd": Optimizer(gradient_descent, has_learning_rate=True),
    "newton": Optimizer(newton),
}


def optimizer_for(training: Training) -> Optimizer:
    name = training.optimizer
    if name not in OPTIMIZERS:
        raise UserError(f'There is no optimizer "{name}". {suggestion(name, list(OPTIMIZERS))}')
    if OPTIMIZERS[name].has_learning_rate and training.lr is None:
        raise UserError(f"optimizer={name} needs a learning rate, such as optimizer.lr=0.1.")
    return OPTIMIZERS[name]
