"""Open, resume and close the parent run under which a sweep's trials are logged."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mlflow.entities import Run, RunTag

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.files import fingerprint
from logitlab.pipeline.tracking.packaging import LONGEST_TAG
from logitlab.pipeline.tracking.runs import DESCRIPTION, PARENT, shortened
from logitlab.pipeline.tracking.runs import IDENTITY as TRIAL_IDENTITY
from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.tracking.ui import MACHINE_LEARNING, save_view, view_page
from logitlab.ports import LOOPBACK

PLACE = "logitlab.sweep.place"  # a hash of the machine and the results folder
IDENTITY = "logitlab.sweep"  # a hash of the settings and the code
OUR_DESCRIPTION = "logitlab.sweep.description"  # a hash of the description that we last wrote
BEST_RUN = "best_run"
BEST_RUN_NAME = "best_run_name"
UI_PORT = 5000  # where `logitlab ui` listens unless it is given --port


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
        """Take up an earlier run of the same sweep, if its trials' files are as they were.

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
        run = store.client.create_run(experiment, tags=tags, run_name=shortened(name))
        return cls(store, experiment, run.info.run_id)

    def children(self) -> list[Run]:
        """Return the trials, without any run that the user has put under this one."""
        nested = self.store.runs([self.experiment], {PARENT: self.run_id})
        return [run for run in nested if TRIAL_IDENTITY in run.data.tags]

    def report(
        self, files: list[Path], winner: Entry | None, trial_ids: set[str], summary: str = ""
    ) -> None:
        """Attach the sweep's files to this run, describe it, and give the winner its report."""
        client = self.store.client
        self._delete_redone_failures(trial_ids)
        for path in files:
            client.log_artifact(self.run_id, str(path))
        trials = self.children()
        only_trials = f"tags.`{PARENT}` = '{self.run_id}'"
        page = save_view(self.store, self.experiment, self.run_id, trials, only_trials)
        # The interface fades a description out after its first lines, so the links stand there.
        links = [f"[See the trials ranked]({page.removeprefix('/')}), {len(trials)} in all."]
        if winner:
            links.append(self._mark_winner(winner, files))
        description = "\n\n".join([" ".join(links), _as_markdown(summary)]).strip()
        self._describe(description[:LONGEST_TAG])

    def where_to_look(self) -> str:
        """Say at which address the trials show ranked, once `report` has stored their view."""
        page = view_page(self.experiment, self.run_id)
        if self.store.is_server:
            return f"To see the trials ranked, open\n  {str(self.store).rstrip('/')}{page}"
        address = f"http://{LOOPBACK}:{UI_PORT}{page}"
        return f"To see the trials ranked, start `logitlab ui` and open\n  {address}"

    def _describe(self, description: str) -> None:
        """Write the run's description, unless the user has written in it."""
        tags = self.store.client.get_run(self.run_id).data.tags
        present = tags.get(DESCRIPTION)
        if present and fingerprint(present) != tags.get(OUR_DESCRIPTION):
            return
        new_tags = [
            RunTag(DESCRIPTION, description),
            RunTag(OUR_DESCRIPTION, fingerprint(description)),
        ]
        self.store.client.log_batch(self.run_id, tags=new_tags)

    def _mark_winner(self, winner: Entry, files: list[Path]) -> str:
        """Record the winner, add the report to its run, and return a sentence that names it."""
        client = self.store.client
        name = client.get_run(winner.run_id).info.run_name
        client.log_metric(self.run_id, "best_log_loss", winner.log_loss)
        client.set_tag(self.run_id, BEST_RUN, winner.run_id)
        client.set_tag(self.run_id, BEST_RUN_NAME, name)
        for path in files:
            if path.name == "report.html":
                client.log_artifact(winner.run_id, str(path))
        page = f"#/experiments/{self.experiment}/runs/{winner.run_id}?{MACHINE_LEARNING}"
        return (
            f"The best trial is [{_as_markdown(name)}]({page}), "
            f"with an out-of-sample log-loss of {winner.log_loss:.4f}."
        )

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


def _as_markdown(text: str) -> str:
    """Escape the signs that a description would show as formatting, a link or HTML."""
    return re.sub(
        r"[\\`*\[\]<>&]|(?<![^\W_])_|_(?![^\W_])", lambda sign: f"&#{ord(sign[0])};", text
    )
