"""Vector scaling (Guo et al., 2017): softmax(w ∘ z + b), with z the parent's log-probabilities less their mean.

w = 1 + t + δ and b minimise the summed validation NLL plus `ridge` · (t² + 10‖δ‖² + ‖b‖²). That prior matters only
where the images are few for the classes.

The paper has no prior, as with `ridge=0`, and it scales the logits themselves. Ours are those less their mean, so that
a parent without logits, such as an ensemble, can be calibrated too.
"""

from collections.abc import Mapping

from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Calibrator, tunable


class VectorScaling(Calibrator):
    name = "vector-scaling"
    label = "Vector scaling"
    ridge: float = tunable(5.0, low=0.01, high=1000.0, log=True, limits=(0, 1e9))

    def fit(self, log_probs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        sizes = {"t": 1, "delta": log_probs.shape[1], "b": log_probs.shape[1]}
        state = {name: log_probs.new_zeros(size, requires_grad=True) for name, size in sizes.items()}

        def loss() -> Tensor:
            prior = state["t"].square().sum() + 10 * state["delta"].square().sum() + state["b"].square().sum()
            return cross_entropy(self.calibrate(log_probs, state), labels) + self.ridge * prior / len(labels)

        return self.minimise(loss, state)

    def calibrate(self, log_probs: Tensor, state: Mapping[str, Tensor]) -> Tensor:
        return (1 + state["t"] + state["delta"]) * (log_probs - log_probs.mean(1, keepdim=True)) + state["b"]
