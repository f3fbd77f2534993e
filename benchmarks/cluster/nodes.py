"""Starts Ray nodes on this machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from benchmarks.cluster.isolated import is_isolated


def add_node(cluster: Any, cpus: int, memory: int = 4 << 30, object_store: int = 512 << 20) -> None:
    cluster.add_node(
        num_cpus=cpus,
        memory=memory,
        object_store_memory=object_store,
        node_ip_address="127.0.0.1",
        include_dashboard=False,
    )


@contextmanager
def started_cluster(cpus: Sequence[int], *sizes: int) -> Iterator[Any]:
    """A `ray.cluster_utils.Cluster` with a node for each of `cpus`, of `add_node`'s sizes."""
    if not is_isolated():
        raise RuntimeError("Start Ray only under `python -m benchmarks.cluster.isolated`.")
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for count in cpus:
            add_node(cluster, count, *sizes)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()
