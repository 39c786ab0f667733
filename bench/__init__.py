"""A benchmark harness for uncertainty in neural classifiers.

`__init__.pyi` lists the public names. They load on first use, so that `bench --help` imports no torch.
"""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

import lazy_loader

from bench.common.packages import PACKAGES

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# In a wheel the plugin folders lie inside this package. In a checkout they lie beside it, and are attached here.
for _kind, _package in PACKAGES.items():
    if not (Path(__file__).parent / _package).is_dir():
        _spec = importlib.machinery.ModuleSpec(f"bench.{_package}", None)
        _spec.submodule_search_locations = [str(Path(__file__).parents[1] / _kind)]
        sys.modules[_spec.name] = globals()[_package] = importlib.util.module_from_spec(_spec)
