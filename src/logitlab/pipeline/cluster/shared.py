"""The stages of one command share a cluster, the encoded files, and the passes already made."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from logitlab.pipeline.cluster.scratch import remove_scratch
from logitlab.pipeline.cluster.session import connected

if TYPE_CHECKING:
    from logitlab.config import ComputeSettings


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
