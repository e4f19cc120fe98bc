"""Run Hydra's jobs on a cluster's workers."""

import socket
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, run_job, setup_globals
from omegaconf import open_dict

from logitlab.cluster.session import each

Job = tuple[int, Sequence[str]]
_one_at_a_time = threading.Lock()  # Hydra keeps a job's state in globals


def run_jobs(client: Any, context: Any, config: Any, task: Any, jobs: list[Job]) -> list[JobReturn]:
    task.require_reach(set(client.run(socket.gethostname).values()))
    return list(each(client, partial(_run, context, config, task, Singleton.get_state()), jobs))


def _run(context: Any, config: Any, task: Any, state: Any, job: Job) -> JobReturn:
    number, overrides = job
    with _one_at_a_time:
        setup_globals()
        Singleton.set_state(state)
        own = context.config_loader.load_sweep_config(config, list(overrides))
        with open_dict(own):
            own.hydra.job.id = own.hydra.job.num = number
        return run_job(task, own, "hydra.sweep.dir", "hydra.sweep.subdir", context)
