"""A fork server that was started early imports this last, and so waits until the command has planned its jobs."""

import importlib
import os
import select
from contextlib import suppress
from pathlib import Path

from bench.execution.fork_server import FOR_TRAINING, PIPE

# What is not imported here only makes each job slower.
with suppress(KeyError, OSError, ImportError), Path(os.environ.pop(PIPE)).open(encoding="utf-8") as pipe:
    # Its only socket takes requests for processes, and a plugin may make one while the command still plans.
    sockets = [int(each.name) for each in Path("/proc/self/fd").iterdir() if int(each.name) > 2 and each.is_socket()]
    is_planned = pipe.fileno() in select.select([pipe.fileno(), *sockets], [], [])[0]
    for name in pipe.readline().split() if is_planned else [FOR_TRAINING]:
        importlib.import_module(name)
