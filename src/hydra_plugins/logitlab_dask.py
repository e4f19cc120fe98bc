"""This launcher is `hydra/launcher=dask`.

Hydra takes launchers only from this package, and imports it at every start. So the work is done in
`logitlab.pipeline.cluster`, which is imported only when jobs are launched.
"""

from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher


class DaskLauncher(Launcher):
    """The launcher runs a sweep's trials on a cluster, or on new workers on this machine."""

    def __init__(self, address: str | None, workers: int | None) -> None:
        self.address = address
        self.workers = workers

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.context = hydra_context
        self.task = task_function
        self.config = config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from logitlab.pipeline.cluster.session import connected
        from logitlab.pipeline.sweep.search import run_jobs

        jobs = list(enumerate(job_overrides, initial_job_idx))
        with connected(self.address, self.workers) as client:
            return run_jobs(client, self.context, self.config, self.task, jobs)
