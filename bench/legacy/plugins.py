"""The methods and networks that a model of format 1 or 2 was made with."""

import ast
import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.common.checksums import sha256
from bench.common.hashing import digest
from bench.core.plugin import Plugin
from bench.nets.names import HUBS
from bench.plugins.code import builtin_folder, tree_as_json, with_local_imports
from bench.plugins.loading import code_of, data_files_of, files_of, is_shipped
from bench.plugins.objects import GIVEN

# It starts the codes of those formats, so that they are still known once their folder is saved in today's.
_EARLIER = "earlier:"


def marked(model: dict[str, Any]) -> dict[str, Any]:
    """A stored `ModelSpec` or `EncoderSpec`, with the marks on its codes."""
    changed: dict[str, Any] = {"code": _EARLIER + model["code"]} if "code" in model else {}
    if model.get("definition") and not model["backbone"].startswith(HUBS):
        changed["definition"] = _EARLIER + model["definition"]
    if model.get("encoder"):
        changed["encoder"] = marked(model["encoder"])
    return model | changed | {"parents": list(map(marked, model.get("parents", ())))}


def has_code(plugin: type[Plugin], code: str) -> bool:
    """Whether it is the plugin that a stored model was made with. A shipped one reads all that its releases stored."""
    if not code.startswith(_EARLIER):
        # A class that was given as such has another code in a file, so an export tries its answers.
        return code.startswith(GIVEN) or code == code_of(plugin)
    return is_shipped(plugin) or must_be_tried(plugin, code) or code == _EARLIER + _earlier_code_of(plugin)


def must_be_tried(plugin: type[Plugin], code: str) -> bool:
    """Whether only its answers can show it to be unchanged, as its code covered an earlier shipped method's."""
    if not code.startswith(_EARLIER) or is_shipped(plugin):
        return False
    return any(file.parent == builtin_folder("methods") for file in with_local_imports(files_of(plugin)))


def edited_since(plugins: Iterable[type[Plugin]], time: float) -> Path | None:
    """One of the user's own files of these plugins that was written after that time."""
    files = (file for each in plugins for file in (*with_local_imports(files_of(each)), *data_files_of(each)))
    own = (file for file in files if file.parent != builtin_folder("methods"))
    return next((file for file in own if file.stat().st_mtime > time), None)


def as_stored(plugin: Any, code: str) -> Any:
    """The class that predicts as `plugin` did when it had this code."""
    if code.startswith(_EARLIER) and is_shipped(plugin):
        return getattr(importlib.import_module("bench.legacy.methods"), plugin.__name__, plugin)
    return plugin


def _earlier_code_of(plugin: type[Plugin]) -> str:
    trees = (tree_as_json(ast.parse(file.read_bytes())) for file in with_local_imports(files_of(plugin)))
    code = digest(sorted(map(digest, trees)))
    return digest(code, list(map(sha256, data))) if (data := data_files_of(plugin)) else code
