"""Checks that a sample gets the same answer by every route: in a batch, in a small one, alone, and from ONNX."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import BenchError
from bench.shipping.package import ModelInfo
from bench.shipping.runtime import Runtime, answer, differing, limits_of, one_minus_max
from bench.shipping.verdicts import VERDICTS, Noise, Thresholds
from bench.training.batches import PREDICTION_BATCH
from bench.training.seeding import seeded

Values = Mapping[str, Tensor]
Route = Callable[[Tensor], Values]
"""From samples as an ONNX graph takes them to the model's values."""
_BROKEN = (float("nan"), float("inf"), -float("inf"), 3e38)


@dataclass(frozen=True, eq=False)
class RouteCheck:
    runtime: Runtime
    info: ModelInfo
    """Its thresholds only name the values that are compared."""
    samples: Tensor
    """As an ONNX graph takes them."""

    @cached_property
    def ours(self) -> dict[str, Values]:
        """A stochastic method takes each sample alone under a seed of its own, so it has only one route."""
        sizes = {"in a batch": PREDICTION_BATCH, "in a small batch": 7, "alone": 1}
        wanted = list(sizes.items())[: 1 if self.runtime.model.stochastic else None]
        return {name: self.by(self._torch, size) for name, size in wanted}

    def by(self, route: Route, size: int = PREDICTION_BATCH) -> Values:
        """The values of the samples, and after them of a few broken ones, which share their batch."""
        broken = self.samples[:1].repeat_interleave(len(_BROKEN), 0).contiguous()
        # One logit of −∞ only masks its class.
        width = broken[0].numel() if broken[0].numel() == len(self.info.kind.logit_classes) else 1
        broken.flatten(1)[:, :width] = torch.tensor(_BROKEN)[:, None]
        # A table's single NaN may be an ordinary missing value.
        broken[0] = _BROKEN[0] if self.info.kind.encoding else broken[0]
        with seeded(0):
            parts = [route(each) for each in torch.cat([self.samples, broken]).split(size)]
        values = {name: torch.cat([each[name] for each in parts]).double() for name in parts[0]}
        return values | {"one_minus_max": one_minus_max(values["probs"])}

    def noise(self, routes: Sequence[Values], rows: np.ndarray, count: int) -> Noise:
        """For a validation set of `count` samples, of which these are the `rows`."""
        noise = {name: np.zeros(count) for name, each in routes[0].items() if each.ndim == 1}
        for name, each in noise.items():
            each[rows] = np.ptp([route[name][: len(rows)].numpy() for route in routes], axis=0)
        return noise

    def fault(self, routes: Mapping[str, Values], thresholds: Thresholds) -> str:
        """How some route differs from the first. Only ONNX has these thresholds built in, so ours are applied here."""
        count, (first, expected) = len(self.samples), next(iter(routes.items()))
        verdicts = {
            name: self._verdicts(each, thresholds) if name in self.ours else each["verdict"]
            for name, each in routes.items()
        }
        for name, got in routes.items():
            if (verdicts[name][count:] != VERDICTS.index("unknown")).any():
                return f"a sample that is not finite is not unknown {name}"
            numbers = [key for key in expected if key not in ("verdict", "sets")]
            if wrong := differing(*({key: each[key][:count] for key in numbers} for each in (got, expected))):
                return f"`{wrong[0]}` is not the same {name} as {first}"
            if (verdicts[name] != verdicts[first]).any():
                return f"a verdict is not the same {name} as {first}"
            # A set's threshold is fixed by then, and some lone value may lie within rounding of it.
            if "sets" in got and (got["sets"] != expected["sets"]).any(1).sum() > 1:
                return f"prediction sets are not the same {name} as {first}"
        return ""

    def _verdicts(self, values: Values, thresholds: Thresholds) -> Tensor:
        ood_score, ambiguity = (values[each].numpy() for each in (thresholds.unknown_by, thresholds.ambiguous_by))
        return torch.from_numpy(thresholds.numbers(ood_score, ambiguity, values["verdict"].numpy() > 0)).double()

    @torch.no_grad()
    def _torch(self, x: Tensor) -> Values:
        """With no threshold, so that the verdict says only which samples are broken."""
        limits = torch.full_like(limits_of(self.info.thresholds), float("inf"))
        return answer(self.runtime, self.info.kind.from_graph_input(x), self.info.kind, limits, self.info.thresholds)


def unequal_routes(fault: str, *, onnx: bool) -> BenchError:
    fix = (
        "Export it without --onnx."
        if onnx
        else "Its `predict` must treat each sample on its own; or export another row."
    )
    return BenchError(f"this model is not exported, since {fault}. {fix}")
