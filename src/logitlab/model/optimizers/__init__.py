"""One optimiser a file. Any module here that defines an `OPTIMIZER` can be chosen by its name."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from logitlab.errors import UserError, suggestion
from logitlab.model.optimizers.base import Optimizer, Training

__all__ = ["Optimizer", "Training", "optimizer_for", "optimizers"]


@cache
def optimizers() -> dict[str, Optimizer]:
    modules = (import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__))
    return {m.OPTIMIZER.name: m.OPTIMIZER for m in modules if hasattr(m, "OPTIMIZER")}


def optimizer_for(name: str, penalty: str) -> Optimizer:
    if name not in (known := optimizers()):
        raise UserError(f'There is no optimizer "{name}". {suggestion(str(name), list(known))}')
    if penalty not in known[name].penalties:
        raise UserError(
            f"optimizer={name} cannot fit penalty={penalty}. Use optimizer=auto, or penalty=ridge."
        )
    return known[name]
