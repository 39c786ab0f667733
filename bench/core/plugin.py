"""What methods, pairs and reports have in common."""

import dataclasses
from typing import Any, ClassVar, dataclass_transform


class Plugin:
    """A class that the registry finds by its `name`. Reports print its `label`, or else the name."""

    name: ClassVar[str]
    label: ClassVar[str] = ""


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Parameterised(Plugin):
    """A plugin whose annotated attributes are its parameters: each subclass is a frozen dataclass."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Overriding an inherited parameter without repeating its annotation sets a new default.
        own = dict(cls.__annotations__)
        for name, field in getattr(cls, "__dataclass_fields__", {}).items():
            if name in vars(cls) and name not in own:
                own[name] = field.type
                if not isinstance(vars(cls)[name], dataclasses.Field):
                    setattr(cls, name, dataclasses.field(default=vars(cls)[name], metadata=field.metadata))
        cls.__annotations__ = own
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
