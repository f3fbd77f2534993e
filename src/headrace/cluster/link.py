"""This process's link with a Ray cluster: its nodes, an agent on each, and whether it is there."""

from __future__ import annotations

import logging
import secrets
import socket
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
from headrace.cluster.messages import CLUSTER_FAILED, Cargo
from headrace.errors import OperationalError, ProgrammingError
from headrace.plan.distributed import MOST_PORTIONS, ClusterShape
from headrace.storage import Table
from headrace.storage.shipping import shipped

_MEMORY_SHARE = 0.8
_CALLS_AT_ONCE = 32
_RETRIES = 3  # Of a portion whose worker dies.
_POLL_SECONDS = 0.02
_QUIET_SECONDS = 1.0  # After so long, what is known of the cluster is checked again.
_ANSWER_SECONDS = 10.0
_START_SECONDS = 120.0

ray.cloudpickle.register_pickle_by_value(agent)
_own_version = cache(agent.installed_version)
_clusters: dict[int | None, Cluster] = {}


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: int
    agent: Any


def _probe(address: str) -> None:
    """Ray tries for minutes to reach a head that is gone."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS).close()
    except (OSError, OverflowError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        message = f"The Ray cluster at {address} does not answer: {cause}."
        raise OperationalError(message, CLUSTER_FAILED) from None


def _connect(address: str) -> str:
    """Gives the head's address. Ray links a process with one cluster at a time."""
    if not ray.is_initialized():
        if address != "auto":
            _probe(address)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            message = f"Cannot join the Ray cluster at {address}. {error}"
            raise OperationalError(message, CLUSTER_FAILED) from None
        return str(ray.get_runtime_context().gcs_address)
    head = str(ray.get_runtime_context().gcs_address)
    if address != "auto" and address.rpartition(":")[2] != head.rpartition(":")[2]:
        raise ProgrammingError(f"This process is connected to the Ray cluster at {head} already.")
    return head


class Cluster:
    """Thread-safe. Its agents, with what they have read and compiled, last as long as it does."""

    def __init__(self, head: str, max_memory: int | None) -> None:
        self._head, self._max_memory = head, max_memory
        self._job = ray.get_runtime_context().get_worker_id()
        self._lock = threading.Lock()
        self._cargo = weakref.WeakKeyDictionary[Table, Cargo]()
        self._nodes: tuple[Node, ...] = ()
        self._listed_at = 0.0
        self.live_nodes(lambda: None)

    @staticmethod
    def at(address: str, max_memory: int | None) -> Cluster:
        head, known = _connect(address), _clusters.get(max_memory)
        if known is None or not known._is_linked():
            known = _clusters[max_memory] = Cluster(head, max_memory)
        return known

    def _is_linked(self) -> bool:
        return bool(ray.is_initialized() and ray.get_runtime_context().get_worker_id() == self._job)

    def shape(self, most_dop: int | None) -> ClusterShape:
        """As it was last seen. A plan for one shape runs on any other."""
        cpus = max(node.cpus for node in self._nodes)
        return ClusterShape(len(self._nodes), min(cpus, most_dop or cpus))

    def check_alive(self) -> None:
        if not self._is_linked():
            message = f"The link with the Ray cluster at {self._head} is lost. Connect again."
            raise OperationalError(message, CLUSTER_FAILED)
        _probe(self._head)

    def live_nodes(self, check: Callable[[], None], is_stale: bool = False) -> tuple[Node, ...]:
        """Those that have a CPU."""
        with self._lock:
            if is_stale or time.monotonic() > self._listed_at + _QUIET_SECONDS:
                self.check_alive()
                self._nodes = self._list_nodes(check)
                self._listed_at = time.monotonic()
            return self._nodes

    def _list_nodes(self, check: Callable[[], None]) -> tuple[Node, ...]:
        known = {node.id: node for node in self._nodes}
        listed = [n for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU", 0) >= 1]
        listed = sorted(listed, key=lambda each: each["NodeID"])[:MOST_PORTIONS]
        if not listed:
            message = f"The Ray cluster at {self._head} has no node with a CPU."
            raise OperationalError(message, CLUSTER_FAILED)
        nodes = tuple(known.get(each["NodeID"]) or self._started(each) for each in listed)
        self._check_versions([node for node in nodes if node.id not in known], check)
        return nodes

    def _started(self, listed: Mapping[str, Any]) -> Node:
        """An agent reserves no CPU, or an idle connection would keep all other jobs waiting."""
        id, resources = listed["NodeID"], listed["Resources"]
        cpus = int(resources["CPU"])
        memory = self._max_memory or int(resources["memory"] * _MEMORY_SHARE)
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
        deadline = time.monotonic() + _START_SECONDS
        for node, answer in [(node, node.agent.version.remote()) for node in nodes]:

            def check_in_time(name: str = node.name) -> None:
                check()
                if time.monotonic() > deadline:
                    message = f"Node {name} started no worker in {_START_SECONDS:.0f} seconds."
                    raise OperationalError(message, CLUSTER_FAILED)

            try:
                version = ray.get(self.first_ready([answer], check_in_time))
            except ray.exceptions.RayError as error:
                raise node_failure(node, error) from None
            if version != _own_version():
                raise OperationalError(
                    f"Node {node.name} has Headrace version {version}, and this process has "
                    f"{_own_version()}. Install the same one on every node.",
                    CLUSTER_FAILED,
                )

    def first_ready(self, references: list[Any], check: Callable[[], None]) -> Any:
        """Waits until one is in this process or its node, unless the cluster is lost first."""
        heard_at = time.monotonic()
        while True:
            check()
            ready, _ = ray.wait(references, timeout=_POLL_SECONDS)
            if ready:
                return ready[0]
            if time.monotonic() > heard_at + _QUIET_SECONDS:
                self.check_alive()
                heard_at = time.monotonic()

    def cargo_of(self, table: Table) -> Cargo:
        with self._lock:
            if table not in self._cargo:
                self._cargo[table] = loaded(shipped(table))
            return self._cargo[table]


def loaded(content: bytes) -> Cargo:
    return Cargo(secrets.token_hex(8), ray.put(content), len(content))


def node_failure(node: Node, error: Exception) -> OperationalError:
    cause = " ".join(str(getattr(error, "cause", None) or error).split())
    return OperationalError(f"Node {node.name} failed. {cause}", CLUSTER_FAILED)
