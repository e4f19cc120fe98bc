"""Each optimiser is one file. A module here that defines `OPTIMIZER` can be chosen by its name."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from logitlab.errors import UserError, suggestion
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.penalties import Penalty

__all__ = ["Optimizer", "Training", "optimizer_for", "optimizer_named", "optimizers"]


@cache
def optimizers() -> dict[str, Optimizer]:
    """Return the optimisers of this folder, by name."""
    by_name = {}
    for module_info in iter_modules(__path__):
        module = import_module(f"{__name__}.{module_info.name}")
        if hasattr(module, "OPTIMIZER"):
            by_name[module.OPTIMIZER.name] = module.OPTIMIZER
    return by_name


def optimizer_named(name: str) -> Optimizer:
    known = optimizers()
    if name not in known:
        raise UserError(f'There is no optimizer "{name}". {suggestion(str(name), list(known))}')
    return known[name]


def optimizer_for(name: str, penalty_name: str) -> Optimizer:
    """Return the optimiser, or refuse it for this penalty before any data has been read."""
    optimizer = optimizer_named(name)
    optimizer.require(Penalty(penalty_name, strength=1.0))
    return optimizer
