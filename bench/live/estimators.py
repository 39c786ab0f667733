"""A user's estimator with `predict_proba`. The logarithms of its probabilities serve as features and as logits."""

import copy
import hashlib
import io
import math
import pickle
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.common.errors import BenchError
from bench.common.hashing import digest
from bench.data.kinds.in_memory import Layout
from bench.live.inputs import Inputs, Parts, as_numpy, inputs_in, layouts_for
from bench.live.models import PROBED, GivenModel
from bench.nets.cut import Cut

# The NLL has the same floor. A forest answers with exact zeros.
_LEAST_PROBABILITY = 1e-8
# The ends of the names of an estimator's attributes that change no answer.
_NO_EFFECT = ("_id", "_version", "n_jobs", "verbose")


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenEstimator(GivenModel):
    estimator: Any

    @classmethod
    def of(cls, estimator: Any, classes: int, layout: Layout) -> "GivenEstimator":
        head = nn.Linear(classes, classes)
        head.load_state_dict({"weight": torch.eye(classes), "bias": torch.zeros(classes)})
        return cls(
            name=type(estimator).__name__,
            layout=layout,
            cut=Cut(classes, (classes,), plain=False),
            head=head,
            class_names=np.asarray(getattr(estimator, "classes_", ())).tolist(),
            gives_probabilities=True,
            estimator=copy.deepcopy(estimator),
        )

    @classmethod
    def tried_on(cls, estimator: Any, batch: Parts, name: str) -> "GivenEstimator":
        layout = next(layouts_for(batch, lambda x: x))
        few = _as_arrays(inputs_in(batch, layout, name))[:PROBED]
        return cls.of(estimator, _probabilities(estimator, few).shape[1], layout)

    @cached_property
    def checksum(self) -> str:
        """Of its arrays and settings, since a pickle also has addresses in memory and unused bytes."""
        found: set[str] = set()

        class Collector(pickle.Pickler):
            def persistent_id(self, value: Any) -> str | None:
                if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                    columns = [value[name] for name in value.dtype.names] if value.dtype.names else [value]
                    found.update(hashlib.sha256(each.tobytes()).hexdigest() for each in columns)
                    return ""
                if isinstance(value, bytes | bytearray):
                    found.add(hashlib.sha256(value).hexdigest())
                if isinstance(value, dict):
                    plain = ((str(key), each) for key, each in value.items() if np.isscalar(each))
                    found.update(f"{key}={each!s}" for key, each in plain if not key.endswith(_NO_EFFECT))
                return "" if isinstance(value, type) or hasattr(value, "__code__") else None

        with suppress(pickle.PicklingError, TypeError):
            Collector(io.BytesIO()).dump(self.estimator)
        return digest(sorted(found))

    def prepared(self, inputs: Inputs) -> Inputs:
        return _as_arrays(inputs)

    def features(self, inputs: Inputs) -> Tensor:
        return torch.from_numpy(np.log(_probabilities(self.estimator, inputs).clip(_LEAST_PROBABILITY))).float()


def _as_arrays(inputs: Inputs) -> Inputs:
    return replace(inputs, values=[as_numpy(each) if isinstance(each, Tensor) else each for each in inputs.values])


def _probabilities(estimator: Any, inputs: Inputs) -> np.ndarray:
    found = inputs.passed_to(estimator.predict_proba)
    probs = np.zeros(0) if isinstance(found, list) else np.asarray(found, float)
    if probs.ndim != 2 or probs.shape[1] < 2 or not math.isclose(np.nanmedian(probs.sum(1)), 1, abs_tol=1e-3):
        raise BenchError("predict_proba must give each sample a probability for every class, and those must sum to 1.")
    return probs
