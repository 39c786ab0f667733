"""A fork server that was started early imports this last, and so waits until the command has planned its jobs."""

import importlib
import os
from contextlib import suppress
from pathlib import Path

from bench.execution.fork_server import PIPE

# What is not imported here only makes each job slower.
with suppress(KeyError, OSError, ImportError), Path(os.environ.pop(PIPE)).open(encoding="utf-8") as pipe:
    for name in pipe.readline().split():
        importlib.import_module(name)
