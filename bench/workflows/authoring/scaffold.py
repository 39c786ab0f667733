"""Writes a new plugin's file."""

import re
from pathlib import Path
from typing import Literal

import jinja2

from bench.common.errors import BenchError
from bench.common.words import canonical
from bench.config.grid import built_in_rows
from bench.nets.backbones import BACKBONES
from bench.plugins.registry import Registry


def write_plugin(
    kind: Literal["method", "augmentation", "network", "metric"], written: str, registry: Registry
) -> tuple[str, Path]:
    """The plugin's name, and its file in its kind's folder of the current directory. It overwrites none."""
    name = canonical(written.removesuffix(".py"))
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 60:
        raise BenchError(
            f"{written!r} cannot name a file and a class. Use letters, digits and hyphens, as in my-{kind}."
        )
    path = Path("backbones" if kind == "network" else f"{kind}s", f"{name.replace('-', '_')}.py")
    if path.exists():
        raise BenchError(f"{path} exists, and is left as it is. Choose another name.")
    taken = {
        "method": lambda: [*registry.methods, *built_in_rows(), "gan"],
        "augmentation": lambda: [*registry.augmentations, *registry.methods, "gan", "none"],
        "network": lambda: [*registry.networks, *BACKBONES],
        "metric": lambda: list(registry.metrics),
    }
    if name in map(canonical, taken[kind]()):
        raise BenchError(f"the name {name!r} is in use; see `bench list`. Choose another, such as my-{name}.")
    template = Path(__file__).with_name(f"{kind}.py.jinja").read_text("utf-8")
    # The suffix keeps a name such as "none" or "batch" from shadowing a keyword or an import.
    class_name = name.removesuffix(f"-{kind}").title().replace("-", "") + kind.title()
    source = jinja2.Template(template, keep_trailing_newline=True).render(name=name, class_name=class_name)
    path.parent.mkdir(exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(source)
    return name, path
