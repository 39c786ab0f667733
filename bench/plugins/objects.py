"""Plugins that are given as classes. One from a notebook has no file, and a script's file holds much else."""

import hashlib
import inspect
import pickle
import sys
import sysconfig
import types
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.common.checksums import sha256
from bench.common.errors import BenchError, first_line
from bench.common.hashing import digest
from bench.core.plugin import Plugin
from bench.plugins.code import code_digest, is_engine, whole_mathematics_digest

GIVEN = "given:"
"""It starts the code of such a plugin."""
_LIBRARIES = {Path(sysconfig.get_path(each)) for each in ("stdlib", "purelib", "platlib")}


class GivenPlugin:
    """Stands in the place of a plugin's file. A worker gets the class by value, with all that it refers to."""

    def __init__(self, plugin: type[Plugin]) -> None:
        self.plugin = plugin
        functions = (each for each in vars(plugin).values() if inspect.isfunction(each))
        files = [each.__code__.co_filename for each in functions if not is_engine(each.__module__)]
        self.file = Path(next((each for each in files if each != "<string>"), plugin.__qualname__))

    @cached_property
    def plugin(self) -> type[Plugin]:
        """A worker opens it only when it needs it, so that a failure is that job's alone."""
        return pickle.loads(self.pickled)

    @cached_property
    def pickled(self) -> bytes:
        import cloudpickle

        # A worker could import a module, but its file or its values may have changed since this process did.
        seen: dict[int, Any] = {}
        with suppress(Exception):
            list(_facts(self.plugin, seen))
        used = [each for _, each in seen.values() if isinstance(each, types.ModuleType) and _is_own(each)]
        modules = [
            each for each in used if sys.modules.get(each.__name__) is each and not each.__name__.startswith("bench.")
        ]
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            return cloudpickle.dumps(self.plugin)
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
            raise BenchError(
                f"{self.plugin.__name__} refers to something that cannot be sent to a worker ({first_line(error)}). "
                "Remove that, or run it in this process with workers=0."
            ) from None
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def __getstate__(self) -> dict[str, Any]:
        return {"file": self.file, "pickled": self.pickled}


def code_of_class(plugin: type[Plugin]) -> str:
    """A fingerprint of its functions, and of the functions and values that they refer to.

    It is the same in every process. Where some value cannot be read it is random, so that no stale result is reused.
    """
    names = [plugin.data_files] if isinstance(plugin.data_files, str | Path) else plugin.data_files
    data = [sha256(Path(name).resolve()) for name in names]
    try:
        return GIVEN + digest(list(_facts(plugin, {})), data, whole_mathematics_digest())
    except Exception:
        return GIVEN + uuid.uuid4().hex[:16]


def _facts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    """`seen` holds on to what has been described, since a freed object's address may be used again."""
    if value is None or isinstance(value, str | int | float | complex | Path | types.BuiltinFunctionType):
        yield repr(value).partition(" at 0x")[0] if callable(value) else repr(value)
    elif isinstance(value, bytes | bytearray):
        yield hashlib.sha256(value).hexdigest()
    elif isinstance(value, set | frozenset):
        yield from sorted(digest(list(_facts(each, dict(seen)))) for each in value)
    elif id(value) in seen and not isinstance(value, tuple):
        yield f"again {seen[id(value)][0]}"
    else:
        if not isinstance(value, tuple):
            seen[id(value)] = len(seen), value
        yield f"{type(value).__name__}("
        for part in _parts(value):
            yield from _facts(part, seen)
        yield ")"


def _parts(value: Any) -> Iterator[object]:
    if isinstance(value, types.ModuleType):
        yield value.__name__
        yield _digest_of(value) if _is_own(value) else ""
    elif isinstance(value, type | types.FunctionType):
        module = sys.modules.get(value.__module__)
        yield from (module, value.__qualname__)
        # A plugin counts wherever it lies, since an installed one may be upgraded.
        if isinstance(value, type) and issubclass(value, Plugin) and not is_engine(value.__module__):
            yield _digest_of(module)
            yield from _class_parts(value)
        elif not module or _is_own(module):
            yield from _class_parts(value) if isinstance(value, type) else _function_parts(value)
        elif "<locals>" in value.__qualname__ and not isinstance(value, type):
            # A library's decorator, such as `torch.no_grad()`, holds the user's function.
            yield getattr(value, "__wrapped__", None)
    elif isinstance(value, types.CodeType):
        yield from (value.co_code, value.co_names, value.co_consts)
    elif isinstance(value, types.MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, property | cached_property):
        yield value.fget if isinstance(value, property) else value.func
    elif hasattr(value, "__wrapped__"):
        yield value.__wrapped__
    elif isinstance(value, Mapping | list | tuple):
        yield from value.items() if isinstance(value, Mapping) else value
    elif hasattr(value, "is_cuda"):
        yield from (str(value.dtype), value.detach().cpu().double().numpy())
    elif isinstance(recipe := value.__reduce_ex__(4), str):
        yield recipe
    else:
        yield from (list(each) if isinstance(each, Iterator) else each for each in recipe)


def _digest_of(module: types.ModuleType | None) -> str:
    """A script's own file is left out, or each edit to the script would compute its rows anew."""
    file = getattr(module, "__file__", None)
    return code_digest([Path(file)]) if module and file and module.__name__ != "__main__" else ""


def _class_parts(owner: type) -> Iterator[object]:
    yield owner.__bases__
    for name, each in vars(owner).items():
        is_bookkeeping = name.startswith(("__", "_abc_")) and not inspect.isfunction(each)
        if not is_bookkeeping and name != "label":
            yield name, each


def _function_parts(function: types.FunctionType) -> Iterator[object]:
    if function.__code__.co_filename == "<string>" and function.__name__.startswith("__"):
        # A dataclass has made it from the attributes.
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    yield (enclosed := [cell.cell_contents for cell in function.__closure__ or ()])
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
        yield (used := [function.__globals__[name] for name in code.co_names if name in function.__globals__])
        # A value of the user's own module, as in `config.LIMIT`, may have been set since it was imported.
        for module in (each for each in (*used, *enclosed) if isinstance(each, types.ModuleType) and _is_own(each)):
            yield [vars(module)[name] for name in code.co_names if name in vars(module)]


def _is_own(module: types.ModuleType) -> bool:
    """Whether it is the user's or a shipped plugin, and neither a library nor the engine."""
    name, file = module.__name__, getattr(module, "__file__", None)
    if name == "__main__" or name.startswith("bench."):
        return not is_engine(name)
    is_installed = not file or "site-packages" in file or any(map(Path(file).is_relative_to, _LIBRARIES))
    return name != "bench" and not is_installed
