"""How methods and rows are grouped."""

from enum import StrEnum


class RowFamily(StrEnum):
    """The headings of a table, in their order. A row's family depends on its settings and its parents."""

    ONE_NETWORK = "One network"
    SEVERAL_PASSES = "Several networks or passes"
    POST_HOC = "Post-hoc"
    TRAINED_WITH_OOD = "Trained with OOD images"

    __repr__ = str.__repr__

    @classmethod
    def of(cls, *, uses_ood: bool, has_passes: bool, is_derived: bool) -> "RowFamily":
        if uses_ood:
            return cls.TRAINED_WITH_OOD
        if has_passes:
            return cls.SEVERAL_PASSES
        return cls.POST_HOC if is_derived else cls.ONE_NETWORK
