"""Dirichlet calibration (Kull et al., 2019): softmax(W ln p + b), with W = (1 + t) I + D.

t, D and b minimise the summed validation NLL plus the paper's ODIR penalty: `off_diagonal` times the squares of D off
its diagonal, and `intercept` times ‖b‖². The authors' code adds these to the mean NLL of 5,000 images, so our search
ranges are 5,000 times theirs. They have no defaults: they choose both by cross-validation, and average the folds' maps.
We fit one map, and use fixed strengths, since a few hundred images cannot choose among hundreds of settings.

The authors leave the diagonal free, as with `ridge=0`. We add `ridge` · (t² + 10‖diag D‖²), which matters only where
the images are few for the classes.
"""

from collections.abc import Mapping

from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Calibrator, tunable

DECADES = tuple(5000 * 10.0**power for power in range(-5, 7))
FINER = tuple(share * each for each in DECADES for share in (0.25, 0.5, 1))


class DirichletCalibration(Calibrator):
    name = "dirichlet-calibration"
    label = "Dirichlet calibration"
    ridge: float = tunable(5.0, low=0.01, high=1000.0, log=True, limits=(0, 1e9))
    off_diagonal: float = tunable(1000.0, low=FINER[0], high=FINER[-1], log=True, limits=(0, 1e12), grid=FINER)
    intercept: float = tunable(5.0, low=DECADES[0], high=DECADES[-1], log=True, limits=(0, 1e12), grid=DECADES)

    def fit(self, log_probs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        count, classes = log_probs.shape
        strengths = {
            "t": log_probs.new_full((1,), self.ridge),
            "D": log_probs.new_full((classes, classes), self.off_diagonal).fill_diagonal_(10 * self.ridge),
            "b": log_probs.new_full((classes,), self.intercept),
        }
        free = {name: each.new_zeros(each.shape, requires_grad=True) for name, each in strengths.items()}

        def state() -> dict[str, Tensor]:
            # L-BFGS stalls under a strong penalty, unless the values under it move in smaller units.
            return {name: each / (1 + strengths[name] / count).sqrt() for name, each in free.items()}

        def loss() -> Tensor:
            penalty = sum((strengths[name] * each.square()).sum() for name, each in state().items())
            return cross_entropy(self.calibrate(log_probs, state()), labels) + penalty / count

        self.minimise(loss, free)
        return {name: each.detach() for name, each in state().items()}

    def calibrate(self, log_probs: Tensor, state: Mapping[str, Tensor]) -> Tensor:
        return (1 + state["t"]) * log_probs + log_probs @ state["D"].T + state["b"]
