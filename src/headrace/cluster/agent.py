"""The Ray actor on each node.

This module travels by value, and imports the rest only once it is known to match, so that it can
report a node whose Headrace is missing or different.
"""

import hashlib
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ray


def installed_version() -> str:
    """With a digest of the source, as plans and hashes must agree in every detail."""
    package = find_spec("headrace")
    if package is None or package.origin is None:
        return "none"
    folder, digest = Path(package.origin).parent, hashlib.sha256()
    for path in sorted(folder.rglob("*.py")):
        digest.update(path.read_bytes())
    number = next((each.version for each in metadata.distributions(name="headrace")), "source")
    return f"{number} ({digest.hexdigest()[:10]})"


class Agent:
    def __init__(self, version: str, schedulers: int, max_memory: int) -> None:
        self._version, self._engine = installed_version(), None
        if self._version == version:
            from headrace.cluster.node import NodeEngine

            self._engine = NodeEngine(schedulers, max_memory, ray.get)

    def version(self) -> str:
        return self._version

    def run(self, request: Any, *inputs: Any) -> tuple[Any, ...]:
        if self._engine is None:
            raise RuntimeError(f"Its Headrace is now version {self._version}.")
        return self._engine.run(request, inputs, ray.get_runtime_context().is_canceled)
