"""Each file in this folder holds one step, and is found without being registered."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from logitlab.features.step import Step


@cache
def step_types() -> dict[str, type[Step]]:
    """Return the class of every step by its stored kind, in the order of fitting."""
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    classes = sorted((module.STEP for module in modules), key=lambda step_type: step_type.order)
    return {step_type.model_fields["kind"].default: step_type for step_type in classes}
