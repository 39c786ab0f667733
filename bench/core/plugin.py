"""What methods, pairs and reports have in common."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, dataclass_transform

from bench.core.families import Family

WHERE_STATE_BELONGS = (
    "State belongs in the network, where it is saved and restored: add a buffer with `net.register_buffer` in `adapt`. "
    "A derived method returns it from `derive`."
)


class Plugin:
    """A class that the registry finds by its `name`. Reports print its `label`, or else the name."""

    name: ClassVar[str]
    label: ClassVar[str] = ""
    data_files: ClassVar[Sequence[str]] = ()
    """The files that it reads, counted from its own file's folder. An edit to one is like an edit to its code."""
    _required: ClassVar[Sequence[str]] = ()
    """The methods that a plugin of this kind must define."""


def _refuse_state(_plugin: object, name: str, _value: object) -> None:
    raise dataclasses.FrozenInstanceError(
        f"a method cannot assign to `self.{name}`. A parameter is a line such as `k: int = 3` in the class, and needs "
        f"no `__init__`. {WHERE_STATE_BELONGS}"
    )


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Configurable(Plugin):
    """Its annotated attributes are its parameters: a subclass is a frozen dataclass."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Overriding an inherited parameter without repeating its annotation sets a new default.
        own = dict(cls.__annotations__)
        inherited = (each for base in cls.__mro__ for each in vars(base).get("__dataclass_fields__", {}).items())
        for name, field in inherited:
            if name in vars(cls) and name not in own:
                own[name] = field.type
                if not isinstance(vars(cls)[name], dataclasses.Field):
                    setattr(cls, name, dataclasses.field(default=vars(cls)[name], metadata=field.metadata))
        cls.__annotations__ = own
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        cls.__setattr__ = _refuse_state  # type: ignore[method-assign]


class Parameterised(Configurable):
    """A trained or a derived method."""

    family: ClassVar[str] = Family.OWN
    cost = "one pass"
    """For each sample, at the default parameters."""
    gives = "probabilities, score"
    """The parts of a prediction that are its own."""
    stochastic = False
    """Whether `predict` draws random numbers."""
    needs_pixels = False
    """Whether `x` must be an image. Under a frozen backbone it is the image's features, and the method is refused."""
