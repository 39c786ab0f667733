"""A program or script written against a release keeps working. Each JSON file was written by the commit it names."""

import json
from pathlib import Path

import pytest

from tests.released.surface import surface

RELEASES = pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("surface-*.json")), ids=lambda f: f.stem)


def takes_the_same_calls(old, new):
    positional = [each for each in old if each[1] != "KEYWORD_ONLY"]
    added = [each for each in new if each not in old]
    kept = new[: len(positional)] == positional and all(each in new for each in old)
    return kept and all(default is not None for _, _, default in added)


@pytest.mark.parametrize(
    ("new", "same"),
    [
        ([["a", "POSITIONAL_OR_KEYWORD", "1"], ["b", "KEYWORD_ONLY", "2"]], True),
        ([["a", "POSITIONAL_OR_KEYWORD", "1"], ["b", "KEYWORD_ONLY", None]], False),
        ([["b", "POSITIONAL_OR_KEYWORD", "2"], ["a", "POSITIONAL_OR_KEYWORD", "1"]], False),
        ([["a", "POSITIONAL_OR_KEYWORD", "2"]], False),
    ],
    ids=["optional", "required", "moved", "another default"],
)
def test_only_an_optional_parameter_may_be_added(new, same):
    assert takes_the_same_calls([["a", "POSITIONAL_OR_KEYWORD", "1"]], new) == same


@RELEASES
def test_every_released_name_takes_the_same_calls(file):
    old, new = json.loads(file.read_text())["python"], surface()["python"]
    public = [name for name in old if not name.startswith("methods.")]
    assert [name for name in public if name not in new or not takes_the_same_calls(old[name], new[name])] == []


@RELEASES
def test_every_released_method_keeps_its_parameters_whatever_their_defaults(file):
    old, new = json.loads(file.read_text())["python"], surface()["python"]
    methods = [name.removesuffix(".name") for name in old if name.startswith("methods.") and name.endswith(".name")]
    assert methods
    assert [name for name in methods if not {each[0] for each in old[name]} <= {each[0] for each in new[name]}] == []


@RELEASES
def test_every_released_command_takes_the_same_options(file):
    old, new = json.loads(file.read_text())["commands"], surface()["commands"]
    # A required option may become optional.
    eased = {name for name in old if old[name]["required"] and name in new and not new[name]["required"]}
    assert {name: new.get(name) for name in old} == {
        name: each | {"required": False} if name in eased else each for name, each in old.items()
    }
