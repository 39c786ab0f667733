"""A benchmark harness for uncertainty in neural classifiers.

The names in `__all__` are the public surface. They load on first use, so that `bench --help` imports no torch.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bench import dirichlet, metrics
    from bench.api import load, load_model, run
    from bench.core.backbone import Backbone
    from bench.core.derived import Basis, Derived, FitData
    from bench.core.errors import BenchError
    from bench.core.method import Batch, Method
    from bench.core.pair import Images, Pair
    from bench.core.parameters import parameter, tunable
    from bench.core.prediction import Prediction
    from bench.core.report import Cell, Column, Figure, Report, Table, Text
    from bench.shipping.classifier import Answer, Classifier
    from bench.store.results import Results

__version__ = "0.1.0"

__all__ = [
    "Answer",
    "Backbone",
    "Basis",
    "Batch",
    "BenchError",
    "Cell",
    "Classifier",
    "Column",
    "Derived",
    "Figure",
    "FitData",
    "Images",
    "Method",
    "Pair",
    "Prediction",
    "Report",
    "Results",
    "Table",
    "Text",
    "dirichlet",
    "load",
    "load_model",
    "metrics",
    "parameter",
    "run",
    "tunable",
]

_HOMES = {
    "api": ("load", "load_model", "run"),
    "core.backbone": ("Backbone",),
    "core.derived": ("Basis", "Derived", "FitData"),
    "core.errors": ("BenchError",),
    "core.method": ("Batch", "Method"),
    "core.pair": ("Images", "Pair"),
    "core.parameters": ("parameter", "tunable"),
    "core.prediction": ("Prediction",),
    "core.report": ("Cell", "Column", "Figure", "Report", "Table", "Text"),
    "shipping.classifier": ("Answer", "Classifier"),
    "store.results": ("Results",),
}

# In a checkout the plugin folders lie beside this package; in a wheel they lie inside it.
if not (Path(__file__).parent / "methods").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'bench' has no attribute {name!r}")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"bench.{home}"), name)
        return importlib.import_module(f"bench.{name}")

    def __dir__() -> list[str]:
        return __all__
