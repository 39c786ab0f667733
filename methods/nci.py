"""The neural-collapse inspired score, NCI (Liu and Qin, 2025): score = −w_ŷ · (f − μ) / ‖f − μ‖ − α ‖f‖₁.

The authors choose α from the grid on validation data, as `bench tune --grid-search` does.
"""

from torch import Tensor
from torch.nn.functional import normalize

from bench import Basis, Detector, FitData, embeddings, tunable


class NeuralCollapse(Detector):
    name = "nci"
    label = "NCI"
    alpha: float = tunable(
        1e-4, low=1e-4, high=0.1, log=True, limits=(0, 1e3), retrain=False, grid=(1e-4, 1e-3, 1e-2, 0.1)
    )

    def derive(self, basis: Basis, data: FitData) -> dict[str, Tensor]:
        counts, means = embeddings.class_means(data.train.stream(basis.net.features), basis.classes)
        return {"mean": counts @ means / counts.sum(), "weight": basis.linear[0]}

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        alignment = (normalize(features - basis.state["mean"]) * basis.state["weight"][logits.argmax(1)]).sum(1)
        return -alignment - self.alpha * features.abs().sum(1)
