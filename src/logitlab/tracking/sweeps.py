"""The parent run under which a sweep's trials are logged."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mlflow.entities import Run

from logitlab.tracking.runs import PARENT
from logitlab.tracking.store import Store

PLACE, IDENTITY = "logitlab.sweep.place", "logitlab.sweep"


@dataclass(frozen=True)
class Parent:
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
            same = not resumed and run.data.tags[IDENTITY] == tags[IDENTITY]
            if same and all(map(is_current, earlier.children())):
                resumed = earlier
        if resumed:
            store.client.update_run(resumed.run_id, "RUNNING")
            return resumed
        run = store.client.create_run(experiment, tags=tags, run_name=name)
        return cls(store, experiment, run.info.run_id)

    def children(self) -> list[Run]:
        return self.store.runs([self.experiment], {PARENT: self.run_id})

    def report(self, files: list[Path], log_loss: float, winner: str, trials: set[str]) -> None:
        client = self.store.client
        for child in self.children():  # a trial that failed last time, and has now been redone
            if child.info.run_id not in trials:
                client.delete_run(child.info.run_id)
        for path in files:
            client.log_artifact(self.run_id, str(path))
        if winner:
            client.log_metric(self.run_id, "best_log_loss", log_loss)
            client.set_tag(self.run_id, "best_run", winner)

    def close(self, status: str) -> None:
        for child in self.children():
            if child.info.status == "RUNNING":
                self.store.client.set_terminated(child.info.run_id, "KILLED")
        self.store.client.set_terminated(self.run_id, status)
