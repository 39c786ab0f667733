"""Fingerprints of the code of plugins and of the engine: syntax trees, without comments or layout."""

import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from bench.common.hashing import digest
from bench.common.packages import PACKAGES

_IGNORED_FIELDS = {"kind", "type_comment", "type_ignores", "ctx"}
_PACKAGE = Path(__file__).resolve().parents[1]
_MATHEMATICS = ("curves", "dirichlet", "embeddings", "metrics", "proportions", "stats", "weights")
# All that a job runs, less what only times it, reports it or stands in for a device.
_ENGINE = (
    "core/*",
    "nets/**/*",
    "tasks/*",
    "training/*",
    "common/hashing",
    "data/encoding",
    "data/splits",
    "data/kinds/**/outliers",
    "data/kinds/**/__init__",
    "data/kinds/*",
    "curves",
    "metrics",
)
_NO_EFFECT = (
    "core/metric",
    "core/blocks",
    "tasks/timings",
    "tasks/work",
    "training/simulated",
    "training/timing",
)


def code_digest(files: Sequence[Path]) -> str:
    """One fingerprint for `files` and all that they import from their own folders, wherever those lie."""
    return _digest_of_all(with_local_imports(files))


def mathematics_digest(files: Sequence[Path]) -> str:
    """The fingerprint of the shared modules, such as `bench.embeddings`, that `files` use. Empty if they use none."""
    found: set[str] = set()
    waiting = with_local_imports(files)
    while waiting:
        new = _mathematics_in(waiting.pop().read_bytes()) - found
        found |= new
        waiting += [_PACKAGE / f"{name}.py" for name in new]
    return _digest_of_all(_PACKAGE / f"{name}.py" for name in found) if found else ""


@cache
def whole_mathematics_digest() -> str:
    return _digest_of_all(_PACKAGE / f"{name}.py" for name in _MATHEMATICS)


@cache
def engine_digest() -> str:
    """The fingerprint of the engine's code that can alter a stored result."""
    files = {file for pattern in _ENGINE for file in _PACKAGE.glob(f"{pattern}.py")}
    return _digest_of_all(files - {_PACKAGE / f"{name}.py" for name in _NO_EFFECT})


def _digest_of_all(files: Iterable[Path]) -> str:
    return digest(sorted(_digest_of(file.read_bytes()) for file in files))


@cache
def _mathematics_in(source: bytes) -> frozenset[str]:
    nodes = nodes_in(source)
    names = [f"{n.module}.{alias.name}" for n in nodes if isinstance(n, ast.ImportFrom) for alias in n.names]
    imported = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [alias.name for alias in imported]
    # After `import bench`, the modules are its attributes.
    if any(name.partition(".")[0] == "bench" for name in (alias.name for alias in imported)):
        names += [f"bench.{node.attr}" for node in nodes if isinstance(node, ast.Attribute)]
    return frozenset(
        each for each in _MATHEMATICS for name in names if f"{name}.".startswith((f"bench.{each}.", "bench.*"))
    )


def with_local_imports(files: Sequence[Path]) -> list[Path]:
    found: dict[Path, None] = {}
    waiting = [(file.resolve(), file.resolve().parent) for file in reversed(files)]
    while waiting:
        file, root = waiting.pop()
        if file not in found:
            found[file] = None
            waiting += [(each, root) for each in _local_imports(_imports_in(file.read_bytes(), file), file, root)]
    return list(found)


@cache
def nodes_in(source: bytes) -> list[ast.AST]:
    """The whole module comes first."""
    return list(ast.walk(ast.parse(source)))


@cache
def _imports_in(source: bytes, file: Path) -> list[ast.Import | ast.ImportFrom]:
    try:
        return [node for node in nodes_in(source) if isinstance(node, ast.Import | ast.ImportFrom)]
    except SyntaxError as error:
        error.filename = str(file)
        raise


@cache
def _digest_of(source: bytes) -> str:
    tree = ast.parse(source)
    for node in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        node.body = [line for line in node.body if not _is_label(line)]
    return digest(tree_as_json(tree))


def _is_label(line: ast.stmt) -> bool:
    """Changing a label does not retrain."""
    return isinstance(line, ast.Assign) and list(map(ast.unparse, line.targets)) == ["label"]


def tree_as_json(node: object) -> object:
    """Empty fields are left out, since new versions of Python add them."""
    if isinstance(node, ast.Constant):
        return repr(node.value) if not isinstance(node.value, str) else ["str", node.value]
    if isinstance(node, ast.JoinedStr):
        parts = [part for part in node.values if not (isinstance(part, ast.Constant) and part.value == "")]
        return ["JoinedStr", tree_as_json(parts)]
    if isinstance(node, ast.AST):
        fields = {name: tree_as_json(value) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS}
        return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]
    if isinstance(node, list):
        return [tree_as_json(item) for item in node if not _is_docstring(item)]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _local_imports(imports: Iterable[ast.AST], file: Path, root: Path) -> Iterator[Path]:
    for node in imports:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name, root)
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else root
            for alias in node.names:
                yield from _files_of(f"{node.module}.{alias.name}" if node.module else alias.name, start, node.level)


def _files_of(module: str, start: Path, level: int = 0) -> Iterator[Path]:
    """The files that importing `module` runs, looked for beside the plugin and one folder up (the user's project)."""
    parts = module.split(".")
    if parts[0] == "bench" and not level:
        # The engine has its own fingerprint; only the plugins that ship with it count as local code.
        if parts[1:2] != ["methods"]:
            return
        parts, starts = parts[2:], [builtin_folder("methods")]
    else:
        starts = [start] if level else [start, start.parent]
    for folder in starts:
        if "site-packages" in folder.name:
            continue
        for part in parts:
            if os.path.isfile(f"{folder}/{part}.py"):  # noqa: PTH113 - pathlib is several times slower
                yield folder / f"{part}.py"
            if not os.path.isdir(f"{folder}/{part}"):  # noqa: PTH112
                break
            if (package := (folder := folder / part) / "__init__.py").is_file():
                yield package


@cache
def builtin_folder(kind: str) -> Path:
    """Where the shipped plugins of a kind lie, in a wheel or in a checkout."""
    return _PACKAGE / PACKAGES[kind] if (_PACKAGE / "methods").is_dir() else _PACKAGE.parent / kind


def is_engine(module: str | None) -> bool:
    """The engine's code is no part of a plugin's, wherever in the engine it lies."""
    package, _, rest = (module or "").partition(".")
    return package == "bench" and rest.partition(".")[0] not in PACKAGES.values()
