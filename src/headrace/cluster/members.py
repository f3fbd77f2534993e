"""The nodes of a cluster, as Ray lists them, and the agent on each."""

from __future__ import annotations

import secrets
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from headrace.cluster import agent
from headrace.cluster.link import QUIET_SECONDS, Link
from headrace.cluster.messages import Cargo, cluster_error
from headrace.errors import OperationalError
from headrace.plan.distributed import MOST_PORTIONS, ClusterShape
from headrace.runtime.hardware import DEFAULT_MEMORY_SHARE
from headrace.storage import Table
from headrace.storage.shipping import shipped

_CALLS_AT_ONCE = 32
_RETRIES = 3  # Of a portion whose worker dies.
_PATIENCE_SECONDS = 90.0  # For a worker to start, or for Ray to give a node up.

ray.cloudpickle.register_pickle_by_value(agent)
_own_version = cache(agent.installed_version)
_clusters: dict[int | None, Cluster] = {}


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: int
    agent: Any

    def failure(self, error: Exception) -> OperationalError:
        cause = " ".join(str(getattr(error, "cause", None) or error).split())
        return cluster_error(f"Node {self.name} failed. {cause}")


class Cluster:
    """Thread-safe. Its agents, with what they have read and compiled, last as long as it does."""

    def __init__(self, link: Link, max_memory: int | None) -> None:
        self.link, self._max_memory = link, max_memory
        self._lock = threading.Lock()
        self._cargo = weakref.WeakKeyDictionary[Table, Cargo]()
        self._nodes: tuple[Node, ...] = ()
        self._listed_at = 0.0
        self.live_nodes(lambda: None, is_stale=True)

    @staticmethod
    def at(address: str, max_memory: int | None) -> Cluster:
        """The connections of a process share agents, if they ask for the same memory."""
        link, known = Link.to(address), _clusters.get(max_memory)
        if known is None or known.link is not link:
            known = _clusters[max_memory] = Cluster(link, max_memory)
        return known

    def shape(self, most_dop: int | None) -> ClusterShape:
        """As it was last seen. A plan for one shape runs on any other."""
        nodes = self._nodes
        cpus = max(node.cpus for node in nodes)
        return ClusterShape(len(nodes), min(cpus, most_dop or cpus))

    def live_nodes(self, check: Callable[[], None], is_stale: bool = False) -> tuple[Node, ...]:
        """Those that have a CPU."""
        self.link.check()
        with self._lock:
            if is_stale or time.monotonic() > self._listed_at + QUIET_SECONDS:
                self._nodes = self._list_nodes(check)
                self._listed_at = time.monotonic()
            return self._nodes

    def is_gone(self, node: Node, check: Callable[[], None]) -> bool:
        """Of a node that has failed: waits until it answers again, or Ray gives it up."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while node in self.live_nodes(check, is_stale=True):
            try:
                self._version(node, node.agent.version.remote(), deadline, check)
                return False
            except ray.exceptions.RayError:
                time.sleep(QUIET_SECONDS / 10)
        return True

    def _list_nodes(self, check: Callable[[], None]) -> tuple[Node, ...]:
        known = {node.id: node for node in self._nodes}
        listed = [n for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU", 0) >= 1]
        listed = sorted(listed, key=lambda each: each["NodeID"])[:MOST_PORTIONS]
        if not listed:
            raise cluster_error(f"The Ray cluster at {self.link.head} has no node with a CPU.")
        nodes = tuple(known.get(each["NodeID"]) or self._started(each) for each in listed)
        self._check_versions([node for node in nodes if node.id not in known], check)
        return nodes

    def _started(self, listed: Mapping[str, Any]) -> Node:
        """An agent reserves no CPU, or an idle connection would keep all other jobs waiting."""
        id, resources = listed["NodeID"], listed["Resources"]
        cpus = int(resources["CPU"])
        memory = self._max_memory or int(resources["memory"] * DEFAULT_MEMORY_SHARE)
        actor = ray.remote(
            num_cpus=0,
            max_concurrency=_CALLS_AT_ONCE,
            max_restarts=-1,
            max_task_retries=_RETRIES,
            enable_task_events=False,
            scheduling_strategy=NodeAffinitySchedulingStrategy(id, soft=False),
        )(agent.Agent)
        name = f"{listed['NodeManagerAddress']} ({id[:8]})"
        return Node(id, name, cpus, actor.remote(_own_version(), cpus, memory))

    def _check_versions(self, nodes: Sequence[Node], check: Callable[[], None]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for node, answer in [(node, node.agent.version.remote()) for node in nodes]:
            try:
                version = self._version(node, answer, deadline, check)
            except ray.exceptions.RayError as error:
                raise node.failure(error) from None
            if version != _own_version():
                raise cluster_error(
                    f"Node {node.name} has Headrace version {version}, and this process has "
                    f"{_own_version()}. Install the same one on every node."
                )

    def _version(self, node: Node, answer: Any, deadline: float, check: Callable[[], None]) -> str:
        def check_in_time() -> None:
            check()
            if time.monotonic() > deadline:
                raise cluster_error(f"Node {node.name} does not answer.")

        return str(ray.get(self.link.first_ready([answer], check_in_time)))

    def cargo_of(self, table: Table) -> Cargo:
        with self._lock:
            if table not in self._cargo:
                self._cargo[table] = loaded(shipped(table))
            return self._cargo[table]


def loaded(content: bytes) -> Cargo:
    return Cargo(secrets.token_hex(8), ray.put(content), len(content))
