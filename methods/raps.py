"""Regularised adaptive conformal sets (Angelopoulos et al., 2021), which are smaller where classes are many.

The nonconformity of the r-th likeliest class is that of `aps`, plus `penalty` · max(0, r − `free_ranks`). Unless both
are set, 30% of the calibration images choose them, and only the others give the threshold. `free_ranks` is then the
1 − α quantile of the true class's rank, and `penalty` is the one of five that gives the smallest sets.

A set may be empty, as in the paper's experiments. We differ from the authors' code in four ways:
- They first scale the logits by a temperature. Here `of=temperature-scaling` does that, as for `lac` and `aps`.
- Our threshold has the correction for finite samples that the guarantee needs, so it may be one rank higher.
- Without `randomised`, they still randomise the calibration scores. We do not, so our sets are no larger than needed.
- Fewer than 1 / α images have no such quantile. Then nothing is chosen, and we take 1 free rank and a penalty of 0.01.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench import Basis, Conformal, FitData, Prediction, parameter

PENALTIES = (0.001, 0.01, 0.1, 0.2, 0.5)
CHOOSING_SHARE = 0.3


class Raps(Conformal):
    name = "raps"
    label = "RAPS sets"
    penalty: float | None = parameter(None, low=0)
    free_ranks: int | None = parameter(None, low=0)
    randomised: bool = True

    @property
    def stochastic(self) -> bool:  # type: ignore[override]
        return self.randomised

    def nonconformity(self, probs: Tensor) -> Tensor:
        penalty = 0.01 if self.penalty is None else self.penalty
        free_ranks = 1 if self.free_ranks is None else self.free_ranks
        ranked, order = probs.sort(dim=1, descending=True, stable=True)
        u = torch.rand_like(probs[:, :1]) if self.randomised else 0
        beyond = (torch.ones_like(probs).cumsum(1) - free_ranks).relu()
        return probs.scatter(1, order, ranked.cumsum(1) - (1 - u) * ranked + penalty * beyond)

    def derive(self, basis: Basis, data: FitData) -> Mapping[str, Tensor]:
        count = math.ceil(CHOOSING_SHARE * len(data.val.labels))
        if None not in (self.penalty, self.free_ranks) or count < 1 / self.alpha:
            return super().derive(basis, data)
        order = torch.from_numpy(np.random.RandomState(0).permutation(len(data.val.labels)))
        choosing, rest = order[:count], order[count:]
        probs = data.val.map(lambda x: basis.predictions(x)[0].probs)
        chosen = self.choose(probs[choosing].double(), data.val.labels[choosing, None])
        basis.notes.add(f"{count:,} of its calibration samples choose its penalty, and the others give the threshold.")
        return chosen | self.having(chosen).thresholds_on(basis, data, rest)

    def choose(self, probs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        def quantile(values: Tensor) -> Tensor:
            return values.gather(1, labels).double().quantile(1 - self.alpha, interpolation="higher")

        def total_size(candidate: Mapping[str, Tensor]) -> int:
            scores = self.having(candidate).nonconformity(probs)
            return int((scores <= quantile(scores)).sum())

        ranks = probs.argsort(dim=1, descending=True, stable=True).argsort(1) + 1
        free_ranks = quantile(ranks) if self.free_ranks is None else probs.new_tensor(self.free_ranks)
        penalties = PENALTIES if self.penalty is None else [self.penalty]
        candidates = [{"penalty": probs.new_tensor(each), "free_ranks": free_ranks} for each in penalties]
        return min(candidates, key=total_size)

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        return Conformal.predict(self.having(basis.state), basis, x)

    def having(self, state: Mapping[str, Any]) -> "Raps":
        return replace(self, **{name: state[name] for name in ("penalty", "free_ranks") if name in state})
