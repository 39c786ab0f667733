"""Imports a plugin file by its path."""

import ast
import importlib
import inspect
import sys
import traceback
import types
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from bench.common.checksums import sha256
from bench.common.hashing import digest
from bench.common.packages import PACKAGES
from bench.core.plugin import Plugin
from bench.plugins.code import builtin_folder, code_digest, is_engine, mathematics_digest, nodes_in, with_local_imports
from bench.plugins.objects import GivenPlugin

KINDS = tuple(PACKAGES)
PluginName = tuple[str, str]
"""The folder of its kind, such as `methods`, and its name. A method and a network may share a name."""
PluginFiles = Mapping[PluginName, Path | GivenPlugin]
"""Where a job finds each plugin."""

_ENGINE = Path(__file__).resolve().parents[1]
_loaded: dict[Path, tuple[str, types.ModuleType]] = {}


def looks_like_plugin(file: Path) -> bool:
    """Whether `file` imports `bench` or names a subclass. A project's own `datasets/download.py` must not be run."""
    return _declares_plugin(file.read_bytes())


@cache
def _declares_plugin(source: bytes) -> bool:
    try:
        nodes = nodes_in(source)
    except (SyntaxError, ValueError):
        return b"bench" in source
    modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    subclasses = [node for node in ast.iter_child_nodes(nodes[0]) if isinstance(node, ast.ClassDef) and node.bases]
    assigned = [line.targets[0] for node in subclasses for line in node.body if isinstance(line, ast.Assign)]
    return any(module.split(".")[0] == "bench" for module in modules) or "name" in map(ast.unparse, assigned)


def classes_in(file: Path, *, anew: bool = False) -> list[type[Plugin]]:
    """The plugin classes that `file` defines, named or not. `anew` runs the file again, as a new process would."""
    module = (_execute if anew else _import)(file.resolve())
    members = (member for member in vars(module).values() if inspect.isclass(member))
    return [each for each in members if issubclass(each, Plugin) and each.__module__ == module.__name__]


def code_of(plugin: type[Plugin]) -> str:
    """The fingerprint of its and its base classes' files, their local imports, its data, and the shared mathematics."""
    files = files_of(plugin)
    return digest(code_digest(files), list(map(sha256, data_files_of(plugin))), mathematics_digest(files))


def files_of(plugin: type[Plugin]) -> list[Path]:
    owners = [each for each in plugin.__mro__ if issubclass(each, Plugin)]
    return [Path(inspect.getfile(each)) for each in owners if not is_engine(each.__module__)]


def is_shipped(plugin: type[Plugin]) -> bool:
    return files_of(plugin)[0].parent in map(builtin_folder, KINDS)


def data_files_of(plugin: type[Plugin]) -> list[Path]:
    owner = next(each for each in plugin.__mro__ if "data_files" in vars(each))
    names = [plugin.data_files] if isinstance(plugin.data_files, str | Path) else plugin.data_files
    return [(Path(inspect.getfile(owner)).parent / name).resolve() for name in names]


def describe_failure(error: BaseException, file: Path) -> str:
    """The error, at the last line that it passed in the plugin's folder."""
    place = str(file)
    for frame in traceback.extract_tb(error.__traceback__):
        passed = Path(frame.filename)
        foreign = passed.is_relative_to(_ENGINE) or "site-packages" in passed.parts
        if passed == file or (passed.is_relative_to(file.parent) and not foreign):
            place = f"{frame.filename}, line {frame.lineno}"
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    return f"{place}: {type(error).__name__}: {error}"


def _import(file: Path) -> types.ModuleType:
    code = digest(list(map(sha256, with_local_imports([file]))))
    if file in _loaded and _loaded[file][0] == code:
        return _loaded[file][1]
    shipped = {builtin_folder(kind): f"bench.{package}" for kind, package in PACKAGES.items()}
    if file.parent in shipped and file not in _loaded and file.stem.isidentifier():
        importlib.invalidate_caches()
        module = importlib.import_module(f"{shipped[file.parent]}.{file.stem}")
    else:
        module = _execute(file)
    _loaded[file] = code, module
    return module


def _execute(file: Path) -> types.ModuleType:
    """Runs the source itself: cached bytecode misses an edit that keeps the file's size within the same second."""
    package_name = f"bench_plugins_{digest(str(file.parent))}"
    package = sys.modules.setdefault(package_name, types.ModuleType(package_name))
    package.__path__ = [str(file.parent)]
    module = types.ModuleType(f"{package_name}.{file.stem.replace('.', '_')}")
    module.__file__, module.__package__ = str(file), package_name
    sys.modules[module.__name__] = module
    # Last on the path, so that `import helper` works and no neighbour shadows an installed package.
    sys.path += [str(folder) for folder in file.parents[:2] if str(folder) not in sys.path]
    importlib.invalidate_caches()
    exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    return module
