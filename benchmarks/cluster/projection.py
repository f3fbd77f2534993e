"""Scales what was measured on this machine to a cluster that was not."""

from dataclasses import dataclass

from benchmarks.cluster.measure import CPUS, MB
from benchmarks.speed.measure import Table

NODES = 16
_SCALE = 1000  # TPC-H's scale factor for 1 TB.
_NODE_CPUS = 16
_NETWORK_BYTES_PER_SECOND = 10e9 / 8
_STORAGE_BYTES_PER_SECOND = 1e9


@dataclass(frozen=True)
class Measured:
    """Races at two scale factors, and the bytes that crossed between `NODES` at the larger."""

    small_scale: float
    small: Table
    scale: float
    large: Table
    crossed_bytes: int


def print_projection(measured: Measured) -> None:
    """Of first runs, which read the files. The parts are added, though some would overlap."""
    small, large = (sum(t["first"].values()) / 1000 for t in (measured.small, measured.large))
    if large < 2 * small:
        print("\nNo projection: too little of the time grows with the data. Raise --scale.")
        return
    seconds_per_scale = (large - small) / (measured.scale - measured.small_scale)
    fixed = large - seconds_per_scale * measured.scale
    read_bytes = sum(measured.large["MB read"].values()) * MB
    print(f"\nMeasured at scale factor {measured.scale:g}, for all the queries")
    print(f"CPU seconds that grow with the data: {(large - fixed) * CPUS:.1f}")
    print(f"Bytes read: {read_bytes / MB:,.0f} MB")
    print(f"Bytes between {NODES} nodes: {measured.crossed_bytes / MB:,.0f} MB")

    share = _SCALE / measured.scale / NODES  # Of one node, in times what was measured.
    parts = {
        "Fixed: planning, compiling and starting stages": fixed,
        f"Computing, on {_NODE_CPUS} CPUs": (large - fixed) * CPUS * share / _NODE_CPUS,
        f"Reading, at {_STORAGE_BYTES_PER_SECOND / 1e9:g} GB/s": (
            read_bytes * share / _STORAGE_BYTES_PER_SECOND
        ),
        f"Sending, at {_NETWORK_BYTES_PER_SECOND * 8 / 1e9:g} Gbit/s": (
            measured.crossed_bytes * share / _NETWORK_BYTES_PER_SECOND
        ),
    }
    print(f"\nA projection, not a measurement: scale factor {_SCALE} on {NODES} nodes")
    for name, seconds in (parts | {"In all": sum(parts.values())}).items():
        print(f"{name:<50}{seconds:>8.0f} s")
