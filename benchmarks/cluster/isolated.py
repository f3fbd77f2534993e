"""Runs a command where Ray may be started: `python -m benchmarks.cluster.isolated COMMAND...`.

Ray's defaults probe cloud metadata addresses, and post a usage report even when told not to. So the
command gets a network namespace with nothing but loopback, and the settings that stop those.
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

_MARK = "HEADRACE_RAY_IS_ISOLATED"
_INSIDE = "--inside"


def has_only_loopback() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def is_isolated() -> bool:
    return _MARK in os.environ and has_only_loopback()


class _Discard(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *values: object) -> None:
        pass


def _run_inside(command: list[str]) -> int:
    if not has_only_loopback():
        sys.exit("The namespace has more than loopback.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with (
        HTTPServer(("127.0.0.1", 0), _Discard) as reports,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
    ):
        threading.Thread(target=reports.serve_forever, daemon=True).start()
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            _MARK: "1",
            "HOME": home,
            "RAY_TMPDIR": home,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{reports.server_port}/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        kept = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        return subprocess.run(command, env=kept | settings, check=False).returncode


if __name__ == "__main__":
    if sys.argv[1:2] == [_INSIDE]:
        sys.exit(_run_inside(sys.argv[2:]))
    os.execvp("unshare", ["unshare", "-rn", sys.executable, __file__, _INSIDE, *sys.argv[1:]])
