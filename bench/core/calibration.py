"""The contracts of two kinds of derived method that work on any parent's probabilities."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from bench.core.derived import Basis, Derived, FitData
from bench.core.families import Family
from bench.core.parameters import parameter
from bench.core.prediction import Prediction

# The smallest probability that has a logarithm here.
_FLOOR = 1e-30
# A probability's relative error, from that of float32 logits.
_ROUNDING = 1e-4


class _Lbfgs(torch.optim.LBFGS):
    """These two are wrapped for PyTorch's compiler, whose import takes far longer than a fit."""

    add_param_group = inspect.unwrap(torch.optim.LBFGS.add_param_group)
    zero_grad = inspect.unwrap(torch.optim.LBFGS.zero_grad)


class Calibrator(Derived):
    """Maps the parent's probabilities to better ones, as fitted on the validation set. All is in float64."""

    _required = ("fit", "calibrate")
    family = Family.CALIBRATORS
    gives = "probabilities, score"
    reads_train = False

    def fit(self, log_probs: Tensor, labels: Tensor) -> Mapping[str, Tensor]:
        """Tensors to store. Its arguments are on the CPU, and gradients are on."""
        raise NotImplementedError

    def calibrate(self, log_probs: Tensor, state: Mapping[str, Tensor]) -> Tensor:
        """The new logits."""
        raise NotImplementedError

    @staticmethod
    def minimise(loss: Callable[[], Tensor], state: dict[str, Tensor], **options: Any) -> dict[str, Tensor]:
        """Moves the tensors of `state` to the minimum of a smooth `loss`, by L-BFGS, and returns them."""
        options = options or {"max_iter": 200, "history_size": 10, "line_search_fn": "strong_wolfe"}
        optimizer = _Lbfgs(state.values(), **options)

        def closure() -> Tensor:
            optimizer.zero_grad()
            (value := loss()).backward()
            return value.detach()

        optimizer.step(closure)
        return {name: each.detach() for name, each in state.items()}

    def derive(self, basis: Basis, data: FitData) -> Mapping[str, Tensor]:
        log_probs, labels = data.val.map(lambda x: _log_probs(basis, x)).cpu(), data.val.labels.cpu()
        with torch.enable_grad():
            return self.fit(log_probs, labels)

    def head(self, basis: Basis, features: Tensor) -> Tensor:
        log_probs = basis.head(features).double().log_softmax(1)
        return self.calibrate(log_probs.clamp(min=math.log(_FLOOR)), basis.state)

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        return Prediction.from_logits(self.calibrate(_log_probs(basis, x), basis.state))


class Conformal(Derived):
    """Adds a set of classes to the parent's prediction, by split conformal prediction (Vovk et al., 2005).

    A set has the classes whose `nonconformity` is at most the ⌈(n + 1)(1 − α)⌉-th smallest of n calibration samples'
    own. It holds the true class of a sample like those with a probability of at least 1 − α. With `by_class` it does
    so for each class.
    """

    alpha: float = parameter(0.1, low=1e-6, high=0.999)
    by_class: bool = False
    _required = ("nonconformity",)
    family = Family.CONFORMAL
    cost = "one pass; its parent is fitted again"
    gives = "sets"
    reads_train = False
    needs_unseen_val = True

    def nonconformity(self, probs: Tensor) -> Tensor:
        """N×K: how badly each class would fit each sample."""
        raise NotImplementedError

    def derive(self, basis: Basis, data: FitData) -> Mapping[str, Tensor]:
        return self.thresholds_on(basis, data, slice(None))

    def thresholds_on(self, basis: Basis, data: FitData, rows: Tensor | slice) -> dict[str, Tensor]:
        """The state that these rows of the validation set give."""
        labels = data.val.labels.cpu()[rows]
        scores = data.val.map(lambda x: self.nonconformity(basis.predictions(x)[0].probs.double())).cpu()[rows]
        own = scores.gather(1, labels[:, None])[:, 0]
        groups = [own[labels == k] for k in range(basis.classes)] if self.by_class else [own]
        thresholds = torch.tensor([self._threshold(each) for each in groups], dtype=torch.float64)
        if short := int(thresholds.isinf().sum()):
            whose, result = (" a class", f"{short} of the classes") if self.by_class else ("", "all classes")
            least = math.ceil(1 / Fraction(str(self.alpha))) - 1
            basis.warnings.add(
                f"alpha = {self.alpha:g} needs {least:,} calibration samples{whose}, so every set has {result}."
            )
        return {"thresholds": thresholds}

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        parent = basis.predictions(x)[0]
        # A threshold is some sample's own score. Rounding must not split the samples that equal that one.
        thresholds = basis.state["thresholds"]
        slack = _ROUNDING * (thresholds * (1 - thresholds)).abs().clamp(max=1) + 1e-12
        return replace(parent, sets=self.nonconformity(parent.probs.double()) <= thresholds + slack)

    def _threshold(self, scores: Tensor) -> float:
        # In floats, 10 · (1 − 0.7) is a little over 3.
        rank = math.ceil((len(scores) + 1) * (1 - Fraction(str(self.alpha))))
        return scores.kthvalue(rank).values.item() if rank <= len(scores) else math.inf


def _log_probs(basis: Basis, x: Tensor) -> Tensor:
    return basis.predictions(x)[0].probs.double().clamp(min=_FLOOR).log()
