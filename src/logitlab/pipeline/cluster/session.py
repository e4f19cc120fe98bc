"""Join a Dask cluster, or start one that listens on this machine alone, and send it tasks.

The stages of one command share the cluster, its encoded files, and the passes already made.
"""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from logitlab.errors import UserError
from logitlab.pipeline.cluster.scratch import remove_scratch
from logitlab.ports import LOOPBACK

if TYPE_CHECKING:
    from logitlab.config import ComputeSettings

SECONDS_TO_JOIN = 5  # A running scheduler answers at once, so a wrong address should fail soon.
SECONDS_TO_START = 60  # New workers must first import their libraries.
SECONDS_TO_REPLACE = 30  # Dask restarts a worker that has died, which takes a few seconds.
SECONDS_BETWEEN_LOOKS = 2  # While a task is under way, we look this often for a living worker.
MOST_TASKS_AT_ONCE = 256  # Results wait for their turn, and this bounds the memory that they take.

Answer = TypeVar("Answer")


@dataclass
class Cluster:
    """A running cluster, and what has been left on it."""

    client: Any
    scratch: str  # the name of a folder in each machine's temporary folder
    sums_by_request: dict[str, bytes] = field(default_factory=dict)  # the latest passes, pickled


@dataclass
class _Sharing:
    stack: ExitStack
    cluster: Cluster | None = None


_sharing: ContextVar[_Sharing | None] = ContextVar("sharing", default=None)


@contextmanager
def one_cluster() -> Iterator[None]:
    """Keep the first cluster that is asked for until the end of this block.

    The data and the settings must stay the same throughout.
    """
    with ExitStack() as stack:
        stack.callback(_sharing.reset, _sharing.set(_Sharing(stack)))
        yield


@contextmanager
def cluster_for(compute: "ComputeSettings") -> Iterator[Cluster]:
    """Give the shared cluster or, outside `one_cluster`, one for this block alone."""
    sharing = _sharing.get()
    if sharing is None:
        with _started(compute) as cluster:
            yield cluster
        return
    if sharing.cluster is None:
        sharing.cluster = sharing.stack.enter_context(_started(compute))
    yield sharing.cluster


@contextmanager
def _started(compute: "ComputeSettings") -> Iterator[Cluster]:
    scratch = f"logitlab-{uuid4().hex}"
    with connected(compute.address, compute.workers, compute.memory_limit) as client:
        try:
            yield Cluster(client, scratch)
        finally:
            # If the cluster is gone, that error matters more, and its workers tidy up as they end.
            if client.status == "running":
                with suppress(OSError):
                    client.run(remove_scratch, scratch, on_error="ignore")
            remove_scratch(scratch)


@contextmanager
def connected(address: str | None, workers: int | None, memory: str | None = None) -> Iterator[Any]:
    """Give a client of the cluster at `address` or, with none, of a new cluster on this machine."""
    try:
        import dask
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise UserError(
            "Dask is not installed. Put `--extra cluster` after `uv run`, or install "
            "logitlab[cluster]."
        ) from None
    with ExitStack() as stack:
        # Our tasks hold nothing that Dask could spill, so a worker that paused would never resume.
        stack.enter_context(dask.config.set({"distributed.worker.memory.pause": False}))
        try:
            cluster = address or stack.enter_context(_local_cluster(workers, memory))
            timeout = SECONDS_TO_JOIN if address else SECONDS_TO_START
            client = stack.enter_context(Client(cluster, timeout=timeout, set_as_default=False))
            client.wait_for_workers(1, timeout=SECONDS_TO_START)
        except (OSError, ValueError) as error:
            place = address or LOOPBACK
            raise UserError(f"No Dask cluster with workers at {place}: {error}") from None
        try:
            yield client
        except KilledWorker:
            raise UserError("Dask's workers keep dying. Give each more memory.") from None
        except Exception as error:
            # Dask's error depends on the call that was under way when the scheduler went.
            if client.status == "running" and not isinstance(
                error, CancelledError | CommClosedError
            ):
                raise
            with silence_logging_cmgr(logging.CRITICAL):  # Its attempt to reconnect ends noisily.
                client.close()
            raise UserError(
                f"The Dask scheduler at {address or LOOPBACK} was lost, or has cancelled the work. "
                "See its log, and run again once it is back."
            ) from None


def map_in_order(
    client: Any, function: Callable[..., Answer], items: Sequence[Any], *arguments: Any
) -> Iterator[Answer]:
    """Run `function(item, *arguments)` on the workers for each item.

    The answers come in the items' order, so that sums always round alike. Nothing stays on a
    worker between calls, so Dask can repeat any call that a lost worker had.
    """
    from distributed.protocol.pickle import dumps

    # A worker dies of a task that it cannot unpickle. So ours are sent as bytes, and are opened
    # by a nested function, which is pickled whole and needs no logitlab.
    def logitlab_task(pickled_call: bytes, pickled_item: bytes) -> Any:
        function, arguments = pickle.loads(pickled_call)
        return function(pickle.loads(pickled_item), *arguments)

    call = dumps((function, arguments))
    for start in range(0, len(items), MOST_TASKS_AT_ONCE):
        batch = items[start : start + MOST_TASKS_AT_ONCE]
        futures = [client.submit(logitlab_task, call, dumps(item), pure=False) for item in batch]
        while futures:
            yield _answer(client, futures.pop(0))  # Dask frees a result once its future is dropped.


def _answer(client: Any, future: Any) -> Any:
    """Wait for a task's result. Dask itself would wait for ever once the last worker is gone."""
    seconds = SECONDS_BETWEEN_LOOKS
    while True:
        try:
            return future.result(timeout=seconds)
        except ImportError as error:
            raise UserError(
                f"A Dask worker cannot run logitlab: {error}. Install the same version of "
                "logitlab[cluster] for every worker."
            ) from None
        except TimeoutError:
            if future.status == "error":  # The task has failed, perhaps with this very error.
                return future.result()
        if future.done():  # The result is large, and needs longer to arrive.
            seconds *= 2
        try:
            client.wait_for_workers(1, timeout=SECONDS_TO_REPLACE)
        except TimeoutError:
            raise UserError(
                f"The Dask cluster has had no worker for {SECONDS_TO_REPLACE} s. See the workers' "
                "logs, start them again, and run again."
            ) from None


@contextmanager
def _local_cluster(workers: int | None, memory: str | None) -> Iterator[Any]:
    import dask
    from dask.system import CPU_COUNT
    from distributed import LocalCluster

    with (
        # By Dask's default, each array goes back to the system, and the next is slow to touch.
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
        TemporaryDirectory() as scratch,
        LocalCluster(
            host=LOOPBACK,
            processes=True,
            n_workers=workers or CPU_COUNT,
            threads_per_worker=1,
            memory_limit=memory or "auto",
            # Without an address, the status pages would listen on every interface.
            dashboard_address=f"{LOOPBACK}:0",
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=scratch,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
