from typing import Literal

import pytest

import bench
from bench import BenchError, Method, parameter, tunable
from bench.core.parameters import defaults_of, instantiate, parameters_of


class Example(Method):
    rate: float = tunable(0.1, low=0.0, high=0.3)
    wide: float = tunable(0.1, low=0.01, high=0.3, limits=(0, 1))
    count: int = parameter(3, low=1)
    flag: bool = False
    mode: Literal["fast-one", "slow"] = "slow"
    cap: float | None = None
    sizes: tuple[int, ...] = (1, 2)
    grad_clip = 5.0


@pytest.mark.parametrize(
    ("name", "written", "value"),
    [
        ("rate", " 1e-1 ", 0.1),
        ("rate", 0, 0.0),
        ("wide", "0.9", 0.9),
        ("count", "1e2", 100),
        ("flag", "TRUE", True),
        ("flag", "false", False),
        ("flag", " No ", False),
        ("mode", "Fast_One", "fast-one"),
        ("cap", "none", None),
        ("cap", "2", 2.0),
        ("sizes", "[3, 4]", (3, 4)),
        ("sizes", [5], (5,)),
    ],
)
def test_values_are_read_as_people_type_them(name, written, value):
    read = getattr(instantiate(Example, {name: written}), name)
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "written", "cause"),
    [
        ("rate", "0.4", "from 0 to 0.3"),
        ("rate", "0,1", "a number"),
        ("rate", "nan", "a number"),
        ("rate", True, "a number"),
        ("count", 0, "at least 1"),
        ("count", "2.5", "a whole number"),
        ("count", True, "a whole number"),
        ("cap", "inf", "a number"),
        ("sizes", [True], "a list"),
        ("flag", "maybe", "true or false"),
        ("mode", "quick", "'fast-one' or 'slow'"),
        ("sizes", "[a]", "a list"),
    ],
)
def test_other_values_are_refused(name, written, cause):
    with pytest.raises(BenchError, match=f"{name} must be {cause}"):
        instantiate(Example, {name: written})


def test_only_annotated_attributes_are_parameters():
    assert list(parameters_of(Example)) == ["rate", "wide", "count", "flag", "mode", "cap", "sizes"]


def test_a_subclass_sets_a_new_default_and_keeps_the_limits():
    class Child(Example):
        rate = 0.2

    assert defaults_of(Child)["rate"] == Child().rate == 0.2
    with pytest.raises(BenchError, match=r"rate.*0\.3"):
        instantiate(Child, {"rate": 1})


def test_a_default_of_a_second_base_class_can_be_overridden():
    class First(bench.SoftmaxMethod):
        weight: float = 1.0

    class Second(bench.SoftmaxMethod):
        ood: str = "gen"

    class Both(First, Second):
        ood = "syn"

    assert (Both().weight, Both().ood) == (1, "syn")
