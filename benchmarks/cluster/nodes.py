"""Starts Ray nodes on this machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from benchmarks.cluster.isolated import is_isolated


@contextmanager
def started_cluster(
    cpus: Sequence[int], memory: int = 4 << 30, object_store: int = 512 << 20
) -> Iterator[Any]:
    """A `ray.cluster_utils.Cluster` with a node for each of `cpus`. The sizes are of each."""
    if not is_isolated():
        raise RuntimeError("Start Ray only under `python -m benchmarks.cluster.isolated`.")
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for count in cpus:
            cluster.add_node(
                num_cpus=count,
                memory=memory,
                object_store_memory=object_store,
                node_ip_address="127.0.0.1",
                include_dashboard=False,
            )
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()
