"""No worker outlives its command."""

import os
import subprocess
import sys
import time

import psutil

from logitlab.processes import worker_processes

HOLDS_A_WORKER = """
import os, time
from logitlab.processes import worker_processes
with worker_processes(1) as pool:
    print(pool.submit(os.getpid).result(), flush=True)
    pool.submit(time.sleep, 600).result()
"""


def test_a_busy_worker_ends_with_the_block():
    with worker_processes(1) as pool:
        worker = pool.submit(os.getpid).result()
        pool.submit(time.sleep, 600)
    assert not psutil.pid_exists(worker)


def test_a_worker_ends_when_its_command_is_killed():
    command = subprocess.Popen([sys.executable, "-c", HOLDS_A_WORKER], stdout=subprocess.PIPE)
    assert int(command.stdout.readline()) != command.pid
    command.kill()
    # The output ends only when every process that shares it has gone.
    assert command.communicate(timeout=60)[0] == b""
