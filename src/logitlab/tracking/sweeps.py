"""Open, resume and close the parent run under which a sweep's trials are logged."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mlflow.entities import Run

from logitlab.evaluation.comparison import Entry
from logitlab.tracking.runs import IDENTITY as TRIAL_IDENTITY
from logitlab.tracking.runs import PARENT
from logitlab.tracking.store import Store

PLACE = "logitlab.sweep.place"  # a hash of the machine and the results folder
IDENTITY = "logitlab.sweep"  # a hash of the settings and the code
BEST_RUN = "best_run"


@dataclass(frozen=True)
class Parent:
    """A parent is the MLflow run that stands for a whole sweep."""

    store: Store
    experiment: str
    run_id: str

    @classmethod
    def open(
        cls,
        store: Store,
        experiment: str,
        name: str,
        tags: dict[str, str],
        is_current: Callable[[Run], bool],
    ) -> "Parent":
        """Take up an earlier run of the same sweep, if all its trials' data is as it was.

        The caller has locked the sweep's folder, so any run from there that seems alive is dead.
        """
        resumed = None
        for run in store.runs([experiment], {PLACE: tags[PLACE]}):
            earlier = cls(store, experiment, run.info.run_id)
            if run.info.status == "RUNNING":
                earlier.close("KILLED")
            is_same_sweep = run.data.tags[IDENTITY] == tags[IDENTITY]
            if resumed is None and is_same_sweep and all(map(is_current, earlier.children())):
                resumed = earlier
        if resumed:
            store.client.update_run(resumed.run_id, "RUNNING")
            return resumed
        run = store.client.create_run(experiment, tags=tags, run_name=name)
        return cls(store, experiment, run.info.run_id)

    def children(self) -> list[Run]:
        """Return the trials, without any run that the user has put under this one."""
        nested = self.store.runs([self.experiment], {PARENT: self.run_id})
        return [run for run in nested if TRIAL_IDENTITY in run.data.tags]

    def report(self, files: list[Path], winner: Entry | None, trial_ids: set[str]) -> None:
        """Attach the sweep's summary to this run, and name its winner."""
        client = self.store.client
        self._delete_redone_failures(trial_ids)
        for path in files:
            client.log_artifact(self.run_id, str(path))
        if winner:
            client.log_metric(self.run_id, "best_log_loss", winner.log_loss)
            client.set_tag(self.run_id, BEST_RUN, winner.run_id)

    def _delete_redone_failures(self, trial_ids: set[str]) -> None:
        """Delete an earlier attempt at a trial only if it gave no model and has been redone."""
        children = [child.info for child in self.children()]
        redone = {child.run_name for child in children if child.run_id in trial_ids}
        for child in children:
            is_earlier_attempt = child.run_id not in trial_ids and child.run_name in redone
            if is_earlier_attempt and child.status != "FINISHED":
                self.store.client.delete_run(child.run_id)

    def close(self, status: str) -> None:
        """End this run, and mark any trial that never finished logging as killed."""
        for child in self.children():
            if child.info.status == "RUNNING":
                self.store.client.set_terminated(child.info.run_id, "KILLED")
        self.store.client.set_terminated(self.run_id, status)
