"""Widens a table's rows into what a network takes. A set stores the narrow rows, and each batch is widened."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch
    from torch import Tensor

MISSING = -98304.0
"""Stands for a missing value, in standardised units. It is finite, since a row with NaN is unknown."""


@dataclass(frozen=True)
class Encoding:
    """The columns that pass as they are, then one-hot codes, then piecewise-linear ones (Gorishniy et al., 2022)."""

    levels: Sequence[tuple[int, float, float]]
    """A column, the value that turns the unit on, and the unit's mean in training."""
    ramps: Sequence[tuple[int, float, float, float]]
    """A column, the values between which the unit rises from 0 to 1, and its mean."""
    passed: Sequence[int]

    @property
    def width(self) -> int:
        return len(self.levels) + len(self.ramps) + len(self.passed)

    def on(self, device: "torch.device") -> Callable[["Tensor"], "Tensor"]:
        """From N×C×1×1 to N×`width`×1×1. A missing number counts as the column's mean."""
        import torch

        def fields(units: Sequence[Sequence[float]], count: int) -> tuple["Tensor", ...]:
            table = torch.tensor(units, dtype=torch.float32).reshape(-1, count)
            return table[:, 0].long().to(device), *table[:, 1:, None].to(device).unbind(1)

        (level_of, value, level_mean), (ramp_of, start, end, ramp_mean) = fields(self.levels, 3), fields(self.ramps, 4)
        passed, rise = torch.tensor(self.passed, dtype=torch.long, device=device), end - start

        def encoded(x: "Tensor") -> "Tensor":
            # In the transpose, each unit reads one contiguous row.
            given = x.flatten(1).T.contiguous()
            filled = torch.where(given == MISSING, 0.0, given)
            parts = [filled.index_select(0, passed)] if self.passed else []
            parts += [(given.index_select(0, level_of) == value).float() - level_mean] if self.levels else []
            parts += [((filled.index_select(0, ramp_of) - start) / rise).clamp(0, 1) - ramp_mean] if self.ramps else []
            return torch.cat(parts).T.contiguous()[:, :, None, None]

        return encoded
