"""Describes the public surface. For a release, save it: `python -m tests.released.surface > surface-COMMIT.json`."""

import inspect
import json
from importlib import import_module
from pathlib import Path

import typer.main

import bench
from bench.cli import app


def parameters(function):
    """Each as its name, its kind, and its default (None if it is required)."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def members(name, value):
    if inspect.ismodule(value):
        for each in value.__all__:
            yield from members(f"{name}.{each}", getattr(value, each))
    elif inspect.isclass(value):
        yield name, [] if issubclass(value, Exception | str) else parameters(value)
        ours = [each for each in value.__mro__ if each.__module__.startswith("bench")]
        for each in sorted({key for owner in ours for key in vars(owner) if not key.startswith("_")}):
            member = getattr(value, each)
            yield f"{name}.{each}", parameters(member) if inspect.isfunction(member) or inspect.ismethod(member) else []
    else:
        yield name, parameters(value) if callable(value) else []


def commands(name, command):
    """An option under its flag, and an argument under its position."""
    for word, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", each)
    for position, each in enumerate(command.params):
        flag = each.opts[0] if each.param_type_name == "option" else f"argument {position}"
        about = {"required": each.required, "repeatable": each.multiple, "values": each.nargs}
        yield f"{name} {flag}", about | {"default": repr(each.default)}


def surface():
    names = {name: getattr(bench, name) for name in bench.__all__}
    for file in sorted(Path(bench.__file__).parents[1].glob("methods/[!_]*.py")):
        module = import_module(f"bench.methods.{file.stem}")
        own = {key: each for key, each in vars(module).items() if getattr(each, "__module__", "") == module.__name__}
        names |= {f"methods.{file.stem}.{key}": each for key, each in own.items()}
    return {
        "python": dict(each for name, value in names.items() for each in members(name, value)),
        "commands": dict(commands("bench", typer.main.get_command(app))),
    }


if __name__ == "__main__":
    parts = (
        json.dumps(title) + ": {\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) + "\n}"
        for title, part in surface().items()
    )
    print("{" + ",\n".join(parts) + "}")
