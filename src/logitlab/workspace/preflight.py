"""Refuse settings that cannot work together, before any data is read."""

from logitlab.checks import CHECKS
from logitlab.config import Settings
from logitlab.errors import UserError, suggestion
from logitlab.fitting.fit import training_from
from logitlab.model.optimizers import optimizer_for
from logitlab.model.penalties import Penalty


def preflight(settings: Settings) -> list[str]:
    """Raises for a mistake. Returns notices of settings that will have no effect."""
    name, penalty = settings.optimizer.name, settings.penalty.name
    used = "ridge" if penalty == "auto" else penalty
    optimizer = optimizer_for(name, used)
    training_from(settings)
    for check in set(settings.checks.accept) - set(CHECKS):
        raise UserError(f'There is no check "{check}". {suggestion(check, list(CHECKS))}')
    if settings.inference.errors == "clustered" and not settings.data.group:
        raise UserError("inference.errors=clustered needs the clusters: set data.group=COLUMN.")
    if settings.validation.name == "bootstrap" and settings.data.time:
        raise UserError(
            "The bootstrap mixes earlier and later rows, so it cannot honour data.time. "
            "Use validation=cv or validation=holdout."
        )
    decision = settings.decision
    ways = [decision.threshold != 0.5, decision.costs, decision.recall, decision.precision]
    if sum(map(bool, ways)) > 1:
        raise UserError("Set only one of decision.threshold, .costs, .recall and .precision.")
    notices = []
    if settings.compute.name == "dask":
        if settings.optimizer.patience or (optimizer.noisy and settings.optimizer.batch_size):
            raise UserError(
                "Mini-batches and early stopping need the rows in memory. With compute=dask, set "
                "optimizer.batch_size=null and optimizer.patience=null, or use optimizer=auto."
            )
        if settings.validation.name in ("cv", "bootstrap"):
            notices.append("With compute=dask, the scores come from a holdout.")
    elif settings.compute.address:
        raise UserError("compute.address names a Dask cluster. To use it, set compute=dask.")
    if settings.optimizer.lr is not None and not optimizer.lr:
        notices.append(f"optimizer={name} has no learning rate, so optimizer.lr has no effect.")
    if settings.penalty.strength is not None and not Penalty(used).has_strength:
        notices.append(f"penalty={penalty} has no strength, so penalty.strength has no effect.")
    return notices
