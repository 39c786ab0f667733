"""How methods and rows are grouped."""

from enum import StrEnum


class Family(StrEnum):
    """The headings under which `bench list` shows methods, in their order."""

    SOFTMAX = "Softmax networks, by their loss or data"
    DIRICHLET = "Dirichlet networks"
    DISTANCE_AWARE = "Distance-aware networks"
    OUTLIER_TRAINING = "Softmax networks that train on outliers"
    POSTERIORS = "Weight averages and posteriors"
    ENSEMBLES = "Ensembles"
    CALIBRATORS = "Calibrators"
    CONFORMAL = "Conformal sets"
    LOGIT_DETECTORS = "OOD detectors on the logits"
    FEATURE_DETECTORS = "OOD detectors on the features"
    MAP_DETECTORS = "OOD detectors on the pixels or inner maps"
    OWN = "Your own"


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
