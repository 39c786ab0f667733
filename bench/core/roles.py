"""What a set of samples is for, and how an epoch is chosen. Both are stored as their text, and are equal to it."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, ClassVar

_OOD_TEST, _SHIFTED, _ASIDE, _OOD_CALIBRATION = "test-ood:", "test-shift:", "val-ood:", "calibration-ood:"


class Role(str):
    """What a set of samples is for. Each OOD or shifted test set has a role of its own."""

    TRAIN: ClassVar["Role"]
    VAL: ClassVar["Role"]
    CALIBRATION: ClassVar["Role"]
    """It backs an export's error bound, so nothing is fitted on it, chosen by it or reported of it."""
    TEST: ClassVar["Role"]
    TRAIN_OOD: ClassVar["Role"]
    VAL_OOD: ClassVar["Role"]

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, handler: Callable[[type], Any]) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(cls, handler(str))

    @classmethod
    def ood_test(cls, name: str) -> "Role":
        return cls(_OOD_TEST + name)

    @classmethod
    def aside(cls, name: str) -> "Role":
        """A part of an OOD set that chooses the recommended row and shows a faulty score, and nothing else."""
        return cls(_ASIDE + name)

    @classmethod
    def ood_calibration(cls, name: str) -> "Role":
        """A part of an OOD set that backs an error bound, and nothing else."""
        return cls(_OOD_CALIBRATION + name)

    @classmethod
    def shifted(cls, name: str) -> "Role":
        return cls(_SHIFTED + name)

    @property
    def shift(self) -> str:
        """The name of a shifted test set; empty for the other roles."""
        return self.removeprefix(_SHIFTED) if self.startswith(_SHIFTED) else ""

    @property
    def ood_set(self) -> str:
        """The name of an OOD test set; empty for the other roles."""
        return self.removeprefix(_OOD_TEST) if self.startswith(_OOD_TEST) else ""

    @property
    def aside_from(self) -> str:
        """The name of the OOD set that it was set aside from; empty for the other roles."""
        return self.removeprefix(_ASIDE) if self.startswith(_ASIDE) else ""

    @property
    def stage(self) -> "Role":
        """The ID set at the same stage: `TRAIN`, `VAL`, `CALIBRATION` or `TEST`."""
        return Role(self.partition("-")[0])

    @property
    def is_ood(self) -> bool:
        return self.startswith(f"{self.stage}-ood")


Role.TRAIN, Role.VAL, Role.CALIBRATION, Role.TEST = map(Role, ("train", "val", "calibration", "test"))
Role.TRAIN_OOD, Role.VAL_OOD = Role("train-ood"), Role("val-ood")


class Selection(StrEnum):
    """The rule that chooses which epoch of a fit is kept."""

    PAPER = "paper"
    ID_ONLY = "id-only"
    ACCURACY = "accuracy"
    LAST = "last"

    __repr__ = str.__repr__

    @property
    def criterion(self) -> str:
        """What it chooses by. `last` chooses no epoch, so its criterion only chooses the seed of an export."""
        return "validation " + {Selection.PAPER: "AUROC", Selection.ACCURACY: "accuracy"}.get(self, "NLL")

    @property
    def description(self) -> str:
        return "the last epoch" if self is Selection.LAST else f"the epoch with the best {self.criterion}"

    @property
    def sees_ood(self) -> bool:
        return self is Selection.PAPER


USUAL_SELECTIONS = (Selection.ID_ONLY, Selection.PAPER)
"""Those of a grid that names none. The first of any list of selections leads the report."""
