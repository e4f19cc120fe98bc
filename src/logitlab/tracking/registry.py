"""Register a run's model, and move the `champion` alias to it if it has earned that."""

from mlflow.entities import Run

from logitlab.errors import UserError
from logitlab.tracking.runs import as_entry
from logitlab.tracking.store import Store

CHAMPION = "champion"


def promote(store: Store, run: Run, name: str, force: bool) -> tuple[str, str]:
    """The new version, and a remark on how it compares."""
    client, run_id = store.client, run.info.run_id
    if not (run.outputs and run.outputs.model_outputs) or run.info.status != "FINISHED":
        raise UserError(f"Run {run_id} has no model: it failed, or it is not a logitlab fit.")
    with store.locked():
        known = [model for model in client.search_registered_models() if model.name == name]
        version = known[0].aliases.get(CHAMPION) if known else None
        champion = version and client.get_run(client.get_model_version(name, version).run_id or "")
        if champion and champion.info.run_id == run_id:
            return str(version), "It was the champion already."
        remark, objection = _compared(run, champion or None)
        if objection and not force:
            raise UserError(f"Run {run_id} {objection}. To promote it anyway, add --force.")
        if not known:
            client.create_registered_model(name)
        model_id = run.outputs.model_outputs[0].model_id
        new = client.create_model_version(name, f"models:/{model_id}", run_id, model_id=model_id)
        client.set_registered_model_alias(name, CHAMPION, new.version)
    return str(new.version), f"It {objection}." if objection else remark


def _compared(run: Run, champion: Run | None) -> tuple[str, str]:
    """A remark, or an objection."""
    new = as_entry(run)
    if new.about["status"] != "converged":
        return "", f'has not converged: it ended as "{new.about["status"]}"'
    if champion is None:
        return "It is the first champion.", ""
    old = as_entry(champion)
    if old.about["dataset"] != new.about["dataset"]:
        return "The last champion was trained on other data, so the two were not compared.", ""
    if "log_loss" not in old.metrics:
        return "The last champion had no out-of-sample score.", ""
    if "log_loss" not in new.metrics:
        return "", "has no out-of-sample score to set against the champion's"
    losses = f"{new.log_loss:.6f} against {old.log_loss:.6f}"
    if new.log_loss > old.log_loss + 1e-7:
        return "", f"is worse than the champion on the same data: its log-loss is {losses}"
    return f"Its log-loss is {losses} for the last champion.", ""
