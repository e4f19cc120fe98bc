"""Join a Dask cluster, or start one that listens on this machine alone."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from logitlab.errors import UserError
from logitlab.model.rows import CORES

LOOPBACK = "127.0.0.1"


@contextmanager
def connected(address: str | None, workers: int | None, memory: str | None = None) -> Iterator[Any]:
    try:
        import dask
        from distributed import Client, KilledWorker, LocalCluster
    except ImportError:
        raise UserError(
            "Dask is not installed. Put `--extra cluster` after `uv run`, or install "
            "logitlab[cluster]."
        ) from None
    with ExitStack() as stack:
        # Our tasks hold nothing that Dask could spill, so a worker that paused would never resume.
        stack.enter_context(dask.config.set({"distributed.worker.memory.pause": False}))
        try:
            cluster = address or stack.enter_context(
                LocalCluster(
                    host=LOOPBACK,
                    processes=True,
                    n_workers=workers or CORES,
                    threads_per_worker=1,
                    memory_limit=memory or "auto",
                    # Without an address, the status pages would listen on every interface.
                    dashboard_address=f"{LOOPBACK}:0",
                    worker_dashboard_address=f"{LOOPBACK}:0",
                    scheduler_kwargs={"dashboard": False},
                    local_directory=stack.enter_context(TemporaryDirectory()),
                    silence_logs=logging.CRITICAL,
                )
            )
            client = stack.enter_context(
                Client(cluster, timeout="5s" if address else "60s", set_as_default=False)
            )
            client.wait_for_workers(1, timeout=60)
        except (OSError, ValueError) as error:
            raise UserError(
                f"No Dask cluster with workers at {address or LOOPBACK}: {error}"
            ) from None
        try:
            yield client
        except KilledWorker:
            raise UserError("Dask's workers keep dying. Give each more memory.") from None


def each(client: Any, function: Any, items: list[Any], *arguments: Any) -> Iterator[Any]:
    """`function(item, *arguments)` on the workers, in order, so that sums always round alike.

    Nothing stays on a worker between calls, so Dask can repeat any that a lost worker had.
    """
    for start in range(0, len(items), 256):
        batch = items[start : start + 256]
        futures = [client.submit(function, item, *arguments, pure=False) for item in batch]
        while futures:
            yield futures.pop(0).result()
