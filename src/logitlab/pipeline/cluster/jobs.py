"""Run Hydra's jobs on a cluster's workers."""

import socket
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, run_job, setup_globals
from omegaconf import open_dict

from logitlab.pipeline.cluster.session import map_in_order

Job = tuple[int, Sequence[str]]  # its number and its overrides
_one_at_a_time = threading.Lock()  # Hydra keeps a job's state in globals.


def run_jobs(client: Any, context: Any, config: Any, task: Any, jobs: list[Job]) -> list[JobReturn]:
    """Run the task for each job, once it has agreed to the machines that the workers are on."""
    hosts = set(client.run(socket.gethostname).values())
    task.require_reach(hosts)
    run_one = partial(_run_on_worker, context, config, task, Singleton.get_state())
    return list(map_in_order(client, run_one, jobs))


def _run_on_worker(context: Any, config: Any, task: Any, hydra_state: Any, job: Job) -> JobReturn:
    number, overrides = job
    with _one_at_a_time:
        setup_globals()
        Singleton.set_state(hydra_state)
        job_config = context.config_loader.load_sweep_config(config, list(overrides))
        with open_dict(job_config):
            job_config.hydra.job.id = number
            job_config.hydra.job.num = number
        return run_job(task, job_config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
