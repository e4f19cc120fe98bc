"""Refuse settings that cannot work together, before any data is read."""

from logitlab.analysis.fitting.fit import training_from
from logitlab.checks import check_names
from logitlab.config import DecisionSettings, Settings
from logitlab.errors import UserError, suggestion
from logitlab.model.optimizers import Optimizer, optimizer_for
from logitlab.model.penalties import Penalty
from logitlab.pipeline.workspace.project import Project

NEUTRAL_THRESHOLD = 0.5  # it picks the likelier class, so it expresses no choice of the user's


def preflight(settings: Settings, project: Project) -> list[str]:
    """Raise an error for a mistake, and return notices of settings that will have no effect.

    The project may have checks of its own.
    """
    # `auto` may turn out to be a ridge, so the other settings must suit one.
    penalty_name = "ridge" if settings.penalty.name == "auto" else settings.penalty.name
    optimizer = optimizer_for(settings.optimizer.name, penalty_name)
    training_from(settings)  # this refuses values that the training loop cannot use
    _require_known_checks(settings.checks.accept, project)
    _require_suitable_data(settings)
    require_one_threshold_rule(settings.decision)
    _require_suitable_compute(settings, optimizer)
    return _idle_settings(settings, optimizer, Penalty(penalty_name))


def _require_known_checks(accepted: list[str], project: Project) -> None:
    if not accepted:
        return
    known = check_names(project.root)
    for name in accepted:
        if name not in known:
            raise UserError(f'There is no check "{name}". {suggestion(name, known)}')


def _require_suitable_data(settings: Settings) -> None:
    if settings.inference.errors == "clustered" and not settings.data.group:
        raise UserError("inference.errors=clustered needs the clusters: set data.group=COLUMN.")
    if settings.data.weight_kind and not settings.data.weight:
        raise UserError("data.weight_kind needs the weights: set data.weight=COLUMN.")
    if settings.data.trials and settings.data.positive not in (None, "1"):
        raise UserError("With data.trials, the target counts the events. Set data.positive=null.")
    if settings.validation.after is not None and not settings.data.time:
        raise UserError("validation.after needs the rows' times: set data.time=COLUMN.")
    if settings.validation.after is not None and settings.validation.name == "none":
        raise UserError("validation.after sets a test, which validation=none rules out.")
    if settings.validation.name == "bootstrap" and settings.data.time:
        raise UserError(
            "The bootstrap mixes earlier and later rows, so it cannot honour data.time. "
            "Use validation=cv or validation=holdout."
        )


def require_one_threshold_rule(decision: DecisionSettings) -> None:
    rules_in_use = [
        decision.threshold != NEUTRAL_THRESHOLD,
        decision.costs is not None,
        decision.recall is not None,
        decision.precision is not None,
    ]
    if sum(rules_in_use) > 1:
        raise UserError("Set only one of decision.threshold, .costs, .recall and .precision.")


def _require_suitable_compute(settings: Settings, optimizer: Optimizer) -> None:
    if settings.compute.name != "dask":
        if settings.compute.address:
            raise UserError("compute.address names a Dask cluster. To use it, set compute=dask.")
        return
    if settings.evaluation.by:
        raise UserError(
            "evaluation.by needs the rows in memory. With compute=dask, set 'evaluation.by=[]'. "
            "Then score the groups on a file of new rows, with `logitlab evaluate`."
        )
    if settings.report.table_one_by is not None:
        raise UserError(
            "report.table_one_by needs the rows in memory. With compute=dask, set "
            "report.table_one_by=null."
        )
    stops_early = settings.optimizer.patience is not None
    uses_mini_batches = optimizer.noisy and settings.optimizer.batch_size is not None
    if stops_early or uses_mini_batches:
        raise UserError(
            "Mini-batches and early stopping need the rows in memory. With compute=dask, set "
            "optimizer.batch_size=null and optimizer.patience=null, or use optimizer=auto."
        )


def _idle_settings(settings: Settings, optimizer: Optimizer, penalty: Penalty) -> list[str]:
    notices = []
    if settings.compute.name == "dask" and settings.validation.name in ("cv", "bootstrap"):
        notices.append("With compute=dask, the scores come from a holdout.")
    if settings.optimizer.lr is not None and not optimizer.lr:
        notices.append(
            f"optimizer={optimizer.name} has no learning rate, so optimizer.lr has no effect."
        )
    if settings.penalty.strength is not None and not penalty.has_strength:
        notices.append(
            f"penalty={penalty.name} has no strength, so penalty.strength has no effect."
        )
    return notices
