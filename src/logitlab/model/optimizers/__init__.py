"""One optimiser a file. To add one, list it here and give it a file in `conf/optimizer/`."""

from logitlab.errors import UserError, suggestion
from logitlab.model.optimizers.adam import adam
from logitlab.model.optimizers.auto import auto
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.gradient_descent import gradient_descent
from logitlab.model.optimizers.lbfgs import lbfgs
from logitlab.model.optimizers.newton import newton
from logitlab.model.optimizers.sgd import sgd

__all__ = ["OPTIMIZERS", "Optimizer", "Training", "optimizer_for"]

OPTIMIZERS = {
    "auto": Optimizer(auto, knows_the_gap=True),
    "gd": Optimizer(gradient_descent, ("none", "ridge", "firth"), lr=0.3),
    "sgd": Optimizer(sgd, ("none", "ridge"), lr=0.03, noisy=True),
    "adam": Optimizer(adam, ("none", "ridge"), lr=0.03, noisy=True),
    "newton": Optimizer(newton, ("none", "ridge", "firth"), knows_the_gap=True),
    "lbfgs": Optimizer(lbfgs),
}


def optimizer_for(name: str, penalty: str) -> Optimizer:
    if name not in OPTIMIZERS:
        hint = suggestion(str(name), list(OPTIMIZERS))
        raise UserError(f'There is no optimizer "{name}". {hint}')
    if penalty not in OPTIMIZERS[name].penalties:
        raise UserError(
            f"optimizer={name} cannot fit penalty={penalty}. Use optimizer=auto, or penalty=ridge."
        )
    return OPTIMIZERS[name]
