"""What this process may use of the machine, within its affinity and its container's limits."""

import math
import os
from collections import defaultdict
from pathlib import Path

DEFAULT_MEMORY_SHARE = 0.8  # Of a machine's or a node's, that an engine takes.


def _cgroup_numbers(*names: str) -> list[int]:
    """The numbers in control-group files; none if a file is missing or sets no limit."""
    try:
        words = [
            word for name in names for word in Path("/sys/fs/cgroup", name).read_text().split()
        ]
        numbers = [int(word) for word in words]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []


def _allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cores_of_one_node(topology: Path = Path("/sys/devices/system/cpu")) -> int:
    """The most physical cores that this process may use within one NUMA node.

    Where the system does not describe its CPUs, each counts as a core of the same node.
    """
    cores: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for cpu in _allowed_cpus():
        folder = topology / f"cpu{cpu}"
        siblings = folder / "topology/thread_siblings_list"
        node = tuple(link.name for link in folder.glob("node[0-9]*"))
        cores[node].add(siblings.read_text() if siblings.exists() else str(cpu))
    return max(map(len, cores.values()))


def usable_cpus() -> int:
    count = len(_allowed_cpus())
    limit = _cgroup_numbers("cpu.max") or _cgroup_numbers(
        "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"
    )
    if limit:
        quota, period = limit
        count = min(count, math.ceil(quota / period))
    return count


def usable_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = _cgroup_numbers("memory.max") or _cgroup_numbers("memory/memory.limit_in_bytes")
    return min([physical, *limit])
