"""Which of a model's outputs each of the user's labels stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.common.errors import BenchError
from bench.common.words import some
from bench.live.datasets import MIXED
from bench.live.estimators import GivenEstimator
from bench.live.inputs import as_numpy
from bench.live.models import GivenModel
from bench.live.sources import Source


@dataclass(frozen=True)
class Classes:
    names: Sequence[Any]
    """In the order of the outputs. Empty where a new head is trained, and the labels are to show how many there are."""
    are_labels: bool = False
    """Whether the names are the labels themselves, as an estimator's `classes_` are, even if they are numbers."""

    @classmethod
    def of(cls, model: GivenModel, sources: Sequence[Source], *, keeps_head: bool) -> "Classes":
        if model.class_names and isinstance(model, GivenEstimator):
            return cls(model.class_names, are_labels=True)
        fullest = max((each.classes for each in sources), key=len)
        own = sorted(fullest, key=fullest.__getitem__) if sorted(fullest.values()) == list(range(len(fullest))) else []
        if not keeps_head:
            return cls(own)
        if model.class_names and (set(own) <= set(model.class_names) or len(own) != model.classes):
            return cls(model.class_names)
        return cls(own if len(own) == model.classes else list(map(str, range(model.classes))))

    @property
    def shown(self) -> list[str]:
        """No two are the same."""
        names = list(map(str, self.names))
        return [f"{name} ({at})" if names.count(name) > 1 else name for at, name in enumerate(names)]

    def numbering(self, source: Source) -> dict[Any, int]:
        """The output for each label of this set. A folder that lacks a class numbers the others differently."""
        if source.classes is MIXED:
            raise BenchError(
                f"the data sets that {source.name} joins have different classes, so they number them differently. Give "
                "each a folder for every class, or a target_transform."
            )
        outputs = {name: at for at, name in enumerate(self.names)}
        if self.are_labels:
            return outputs
        if source.classes and source.classes.keys() <= outputs.keys():
            return outputs | {label: outputs[name] for name, label in source.classes.items()}
        is_counted = sorted(source.classes.values()) == list(range(len(source.classes)))
        # With more classes than outputs, it may be a subset that has only the first ones, and its labels will show.
        if is_counted and 0 < len(source.classes) <= len(self.names):
            raise BenchError(
                f"{source.name} has the {len(source.classes):,} classes {some(list(source.classes))}, and the model's "
                f"{len(self.names):,} outputs are {some(self.shown)}. Give that set a target_transform to the model's "
                "outputs, or train a new head with set={'new_head': True}."
            )
        return outputs | {at: at for at in range(len(self.names))}

    def numbers(self, labels: Any, numbering: dict[Any, int], name: str) -> np.ndarray:
        """`labels` are those of one batch of the set `name`."""
        if labels is None:
            raise BenchError(f"{name} has no labels. Give (x, y), or batches with the key `labels`.")
        values = as_numpy(labels)
        if values.ndim == 2 and values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
            return self._known(values.argmax(1).tolist(), {} if self.are_labels else numbering, name)
        if values.ndim != 1 and values.shape[1:] != (1,):
            raise BenchError(
                f"the labels in a batch of {name} have the shape {values.shape}. Give each sample one class."
            )
        return self._known(values.ravel().tolist(), numbering, name)

    def _known(self, labels: list[Any], numbering: dict[Any, int], name: str) -> np.ndarray:
        def is_free(label: Any) -> bool:
            is_number = isinstance(label, int | float) and label >= 0 and label % 1 == 0
            return not numbering and is_number and (not self.names or label < len(self.names))

        for label in (each for each in dict.fromkeys(labels) if each not in numbering and not is_free(each)):
            known = some(self.shown) if self.are_labels or isinstance(label, str) else f"0 to {len(self.names) - 1}"
            known = known if self.names else "numbers from 0"
            raise BenchError(
                f"{name} has the label {label!r}, and the model's classes are {known}. Correct that label, or give "
                "the samples of other classes as ood."
            )
        return np.array([numbering.get(each, each) for each in labels], np.int64)
