"""Where a result came from: software, commit and hardware."""

import importlib.metadata
import json
import platform
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import bench


@cache
def software() -> dict[str, str]:
    return versions() | {"commit": _commit()}


@cache
def versions() -> dict[str, str]:
    """`software` without the commit, which takes a process to find."""
    libraries = {name: importlib.metadata.version(name) for name in ("torch", "numpy", "pillow")}
    return {"bench": bench.__version__, "commit": "unknown", "python": platform.python_version(), **libraries}


@cache
def cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _commit() -> str:
    """The commit of bench itself: its checkout's, or the one that pip installed."""
    root = Path(bench.__file__).parents[1]
    if (root / ".git").exists():
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    with suppress(importlib.metadata.PackageNotFoundError, KeyError):
        origin = importlib.metadata.distribution("uncertainty-bench").read_text("direct_url.json")
        return str(json.loads(origin or "{}")["vcs_info"]["commit_id"][:12])
    return "unknown"
