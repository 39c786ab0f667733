"""How the models that formats 1 and 2 stored predict, where today's method would read their tensors otherwise.

An export's thresholds hold only for the score that they were set for, so such a model keeps that score. These classes
are never fitted, and the registry does not list them. `as_stored` finds each by its name.
"""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from bench import embeddings
from bench.core.backbone import Backbone
from bench.core.derived import Basis
from bench.core.prediction import Prediction
from bench.methods import (
    aps,
    ash,
    batch_ensemble,
    duq,
    fdbd,
    gram,
    knn,
    mahalanobis_layers,
    neco,
    nnguide,
    openmax,
    rankfeat,
    raps,
    sngp,
    vbll,
)


class Aps(aps.Aps):
    def nonconformity(self, probs: Tensor) -> Tensor:
        return super().nonconformity(probs) + (0 if self.randomised else probs)


class Raps(raps.Raps):
    def nonconformity(self, probs: Tensor) -> Tensor:
        return super().nonconformity(probs) + (0 if self.randomised else probs)


class Ash(ash.Ash):
    """ASH-B on the signed features."""

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        count = max(1, features.shape[1] - round(self.quantile * features.shape[1]))
        kept = torch.zeros_like(features).scatter(1, features.topk(count).indices, 1.0)
        shaped = basis.head(kept * features.sum(1, keepdim=True) / count)
        return -shaped.double().logsumexp(1)


class BatchEnsemble(batch_ensemble.BatchEnsemble):
    """The members have no biases of their own."""

    def adapt(self, net: Backbone) -> Backbone:
        for layer in list((net := super().adapt(net)).modules()):
            if isinstance(getattr(layer, "c", None), batch_ensemble.Offsets):
                layer.c = nn.Identity()
        return net


class DecisionBoundary(fdbd.DecisionBoundary):
    """With the power 0, nothing divides the margin."""

    def score(self, basis: Basis, features: Tensor, logits: Tensor) -> Tensor:
        found = super().score(basis, features, logits)
        return found if self.power else found * features.norm(dim=1)


class Duq(duq.Duq):
    """Every network has batch norm on its features."""

    def adapt(self, net: Backbone) -> Backbone:
        net = super().adapt(net)
        net.head.get_submodule("embed").add_module("0", nn.BatchNorm1d(net.head.in_features))
        return net


class Gram(gram.Gram):
    """It reads the stages, and leaves the confidence out."""

    def deviations(self, basis: Basis, bounds: Mapping[str, Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
        stages, features = basis.net.feature_maps(x, self.row_sums)
        logits, found = basis.head(features), []
        for stage, values in enumerate(stages):
            low, high = (bounds[f"{stage}.{name}"][logits.argmax(1)] for name in ("amin", "amax"))
            below, above = (low - values).relu() / (low.abs() + 1e-6), (values - high).relu() / (high.abs() + 1e-6)
            found.append((below + above).sum(1))
        return torch.stack(found, 1), logits


class MultiLayerMahalanobis(mahalanobis_layers.MultiLayerMahalanobis):
    """The plain sum over the stages, without the stem."""

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        means, features = basis.net.feature_maps(x, lambda maps: maps.mean((2, 3)))
        distances = [embeddings.distances(each, basis.state, f"{stage}.") for stage, each in enumerate(means)]
        return Prediction.from_logits(basis.head(features)).with_score(torch.stack(distances).sum(0))


class NearestNeighbours(knn.NearestNeighbours):
    """Format 1 uses the full k. Only the state of format 2 has `classes`."""

    def neighbours(self, basis: Basis) -> int:
        return super().neighbours(basis) if "classes" in basis.state else self.k


class Neco(neco.Neco):
    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        return super().predict(having(basis, std=torch.ones_like(basis.state["mean"])), x)


class NnGuide(nnguide.NnGuide):
    """k is held to an eighth of a small class."""

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        k = embeddings.neighbours(self.k, len(basis.state["guides"]), basis.classes, basis.notes)
        return nnguide.NnGuide(k=k).predict(basis, x)


class OpenMax(openmax.OpenMax):
    distance = "euclidean"

    def predict(self, basis: Basis, x: Tensor) -> Prediction:
        return super().predict(having(basis, centring=basis.state["scale"].new_ones(())), x)


class RankFeat(rankfeat.RankFeat):
    blocks = 1


class Sngp(sngp.Sngp):
    """The output layer has a bias, and `mean_field` is always given."""

    def adapt(self, net: Backbone) -> Backbone:
        net = super().adapt(net)
        net.head.add_module("1", nn.Linear(self.random_features, net.head.out_features))
        del net.usual_mean_field
        return net


class Vbll(vbll.Vbll):
    """The logits have no noise."""

    def adapt(self, net: Backbone) -> Backbone:
        net = super().adapt(net)
        net.register_buffer("class_mass", torch.full((net.head.out_features,), torch.inf), persistent=False)
        return net


def having(basis: Basis, **state: Tensor) -> Basis:
    return replace(basis, state={**basis.state, **state})
