"""Refuse settings that cannot work together, before any data is read."""

from logitlab.config import Settings
from logitlab.model.optimizers import optimizer_for
from logitlab.recipe.fitting import training_from


def preflight(settings: Settings) -> list[str]:
    """Raises for a mistake. Returns notices of settings that will have no effect."""
    optimizer = optimizer_for(training_from(settings.optimizer))
    if settings.optimizer.lr is not None and not optimizer.has_learning_rate:
        name = settings.optimizer.name
        return [f"optimizer={name} has no learning rate, so optimizer.lr has no effect on it."]
    return []
