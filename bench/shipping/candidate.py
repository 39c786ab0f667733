"""A fitted model as an export takes it, and what the user asks of its thresholds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bench.common.errors import BenchError
from bench.core.predictions import Predictions
from bench.core.roles import Role
from bench.data.info import DataInfo
from bench.shipping.bound import Bound, NoBound
from bench.shipping.verdicts import KEEP, Noise, Thresholds, fit_thresholds
from bench.training.spec import ModelSpec


@dataclass(frozen=True)
class Candidate:
    row: str
    label: str
    model: ModelSpec
    seed: int
    data: DataInfo
    predictions: Mapping[Role, Predictions]
    samples: Mapping[str, np.ndarray]
    """Some validation `inputs` and their `rows`, on which the export checks itself. It may be empty."""
    why: Sequence[str]
    """Sentences for the card: why this row was chosen."""
    cautions: Sequence[str]
    measured: Sequence[str]
    training: Sequence[str]
    stored_answers: tuple[np.ndarray, np.ndarray] | None = None
    """Samples with their scores, where only those can show that its plugins are unchanged."""


@dataclass(frozen=True, kw_only=True)
class Strictness:
    keep: float = KEEP
    max_error: float | None = None
    ood_share: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.keep <= 1:
            raise BenchError(f"--keep must be a share above 0 and up to 1, such as 0.95, not {self.keep:g}.")
        if self.max_error is not None and not 0 < self.max_error < 1:
            raise BenchError(f"--max-error must be a share between 0 and 1, such as 0.01, not {self.max_error:g}.")
        if self.ood_share is not None and not 0 <= self.ood_share < 1:
            raise BenchError(f"--ood-share must be a share from 0 to below 1, such as 0.1, not {self.ood_share:g}.")
        if self.ood_share is not None and self.max_error is None:
            raise BenchError("--ood-share says what traffic a bound is for. Give that bound with --max-error.")

    @property
    def bound(self) -> Bound | None:
        return Bound(self.max_error, self.ood_share or 0.0) if self.max_error else None

    def thresholds(self, candidate: Candidate, noise: Noise) -> Thresholds:
        data, made = candidate.data, candidate.predictions
        if not self.bound:
            return fit_thresholds(made[Role.VAL], self.keep, noise)
        if not data.pools and Role.CALIBRATION not in made:
            fix = "Run the same command again, which sets some aside."
            other = f"Give the pair {data.pair} a `calibration` set, or run your own data with --images or --features."
            raise NoBound(
                f"a bound needs {data.noun}s that chose nothing, and this run's validation {data.noun}s chose the "
                f"epoch, the seed or the row. {fix if data.is_own else other}"
            )
        sets = {role: each for role, each in made.items() if role.stage != Role.TEST}
        return self.bound.fit(sets, data.pools, self.keep, noise, data.noun)
