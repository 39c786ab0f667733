"""The packages that only an extra installs."""

import importlib
import importlib.util
import os
from typing import Any

from bench.common.errors import BenchError

_QUIET = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error", "TOKENIZERS_PARALLELISM": "false"}


def hub_library(package: str, extra: str) -> Any:
    """A library of pretrained models, with its telemetry off."""
    if importlib.util.find_spec(package) is None:
        raise BenchError(f"this backbone needs an extra: pip install -e '.[{extra}]' in bench's folder.")
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    return importlib.import_module(package)
