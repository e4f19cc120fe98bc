"""Make a run's model the champion."""

from pathlib import Path

from logitlab.errors import UserError
from logitlab.files import md5, read_json
from logitlab.pipeline.project import Project
from logitlab.tracking import registry
from logitlab.tracking.runs import MODEL_MD5, as_entry
from logitlab.tracking.store import Store


def promote(project: Project, wanted: str | None, name: str, force: bool) -> None:
    """`wanted` is a results folder, or a run's id or the start of it."""
    store = Store.of(project.home)
    with store.explaining():
        run = store.client.get_run(_run_id(store, wanted or str(project.results)))
        version, remark = registry.promote(store, run, name, force)
    uri = f"models:/{name}@{registry.CHAMPION}"
    print(f"Run {run.info.run_id} is version {version} of {name}, and the champion. {remark}\n")
    print(f"  logitlab predict FILE --model {uri}")
    print(f"  mlflow models serve --env-manager local --model-uri {uri}")


def _run_id(store: Store, wanted: str) -> str:
    experiments = [experiment.experiment_id for experiment in store.client.search_experiments()]
    folder = Path(wanted).parent if Path(wanted).is_file() else Path(wanted)
    if (folder / "model.json").is_file():
        # Runs that were validated in different ways can have the same model.
        folds = read_json(folder / "run.json").get("folds")
        runs = store.runs(experiments, {MODEL_MD5: md5(folder / "model.json")})
        runs = [
            r
            for r in runs
            if r.info.status == "FINISHED" and as_entry(r).about.get("folds") == folds
        ]
        if not runs:
            raise UserError(f"The model in {folder} is not in {store}. Run it with tracking on.")
        return runs[0].info.run_id
    start = wanted.removeprefix("runs:/").partition("/")[0] or wanted
    ids = [r.info.run_id for r in store.runs(experiments, {}) if r.info.run_id.startswith(start)]
    if len(ids) != 1:
        raise UserError(f"{wanted} is neither a results folder nor the id of one run in {store}.")
    return store.client.get_run(ids[0]).data.tags.get("best_run", ids[0])  # a sweep's winner
