"""Runs the real command, and watches its time and memory."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import ROOT, command


@dataclass
class Watched:
    seconds: float = 0.0
    coordinator_mb: float = 0.0
    worker_mb: float = 0.0
    worker_peak_mb: float = 0.0
    """With the mapped files and the libraries."""
    records: list = field(default_factory=list)

    @property
    def job_seconds(self):
        """From the first job's start to the last one's end, without the timings, which run one at a time."""
        jobs = [each for each in self.records if "batches" not in each]
        return max(each["finished"] for each in jobs) - min(each["finished"] - each["seconds"] for each in jobs)


def anonymous_megabytes(session, key="RssAnon:"):
    """Of each process in a session. By default mapped files do not count; pages shared with the fork server do."""
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((folder / "stat").read_text().rpartition(") ")[2].split()[3]) == session:
                yield int(folder.name), int((folder / "status").read_text().split(key)[1].split()[0]) / 1024


def watch(out, *options):
    watched, start = Watched(), time.perf_counter()
    with (
        Path("output").open("w") as log,
        command("run", "--out", out, *options, stdout=log, start_new_session=True) as run,
    ):
        while run.poll() is None:
            for pid, megabytes in anonymous_megabytes(run.pid):
                name = "coordinator_mb" if pid == run.pid else "worker_mb"
                setattr(watched, name, max(getattr(watched, name), megabytes))
            peaks = (each for pid, each in anonymous_megabytes(run.pid, "VmHWM:") if pid != run.pid)
            watched.worker_peak_mb = max([watched.worker_peak_mb, *peaks])
            with suppress(subprocess.TimeoutExpired):
                run.wait(0.2)
    watched.seconds = time.perf_counter() - start
    assert run.returncode == 0, Path("output").read_text()
    watched.records = [json.loads(file.read_text()) for file in Path(out).glob("*/*/record.json")]
    return watched


def measured(module, *arguments):
    """What that module of the benchmarks prints in a process of its own."""
    line = [sys.executable, "-m", f"tests.benchmarks.{module}", *map(str, arguments)]
    return json.loads(subprocess.run(line, cwd=ROOT, capture_output=True, check=True).stdout)
