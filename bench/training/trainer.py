"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from bench import metrics
from bench.core.backbone import Backbone
from bench.core.errors import BenchError
from bench.core.method import Batch, Method
from bench.core.recipe import LAST, Recipe
from bench.training.images import TrainingData
from bench.training.models import snapshot
from bench.training.ood import OodSource
from bench.training.predict import predict_set

Seeds = Callable[..., int]
"""A seed for each purpose, such as `seeds("order", epoch)`."""

# The validation metric that each selection maximises, after multiplying by the sign.
_CRITERIA = {"paper": ("val_auroc", 1), "id-only": ("val_nll", -1)}


@dataclass
class Trained:
    history: list[dict[str, float]] = field(default_factory=list)
    chosen: dict[str, int] = field(default_factory=dict)
    """The epoch of each selection."""
    weights: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    def add(self, measured: dict[str, float], net: Backbone) -> None:
        self.history.append(measured)
        for selection, (metric, sign) in _CRITERIA.items():
            # A tie goes to the later epoch.
            if metric in measured and all(sign * measured[metric] >= sign * past[metric] for past in self.history):
                self.chosen[selection] = len(self.history)
                self.weights[selection] = snapshot(net.state_dict())


class Trainer:
    def __init__(
        self, method: Method, net: Backbone, recipe: Recipe, data: TrainingData, ood: OodSource | None, seeds: Seeds
    ) -> None:
        self.method, self.net, self.recipe, self.data, self.ood, self.seeds = method, net, recipe, data, ood, seeds
        self.parameters = [each for each in net.parameters() if each.requires_grad]
        self.optimizer = torch.optim.Adam(self.parameters, recipe.lr, weight_decay=recipe.weight_decay, fused=True)

    def fit(self, on_epoch: Callable[[dict[str, float]], None]) -> Trained:
        trained = Trained()
        for epoch in range(1, self.recipe.epochs + 1):
            measured = {"epoch": epoch, "train_loss": self.train_epoch(epoch), **self.validate(epoch)}
            trained.add(measured, self.net)
            on_epoch(measured)
        if self.data.val is None:
            trained.chosen[LAST], trained.weights[LAST] = self.recipe.epochs, snapshot(self.net.state_dict())
        return trained

    def train_epoch(self, epoch: int) -> float:
        """The mean loss. An epoch's random draws depend on its number alone, not on what ran before it."""
        train = self.data.train
        indices = train.shuffled(self.seeds("order", epoch)).split(self.recipe.batch_size)
        outliers = self.ood([len(index) for index in indices], self.seeds("ood", epoch)) if self.ood else None
        torch.manual_seed(self.seeds("noise", epoch))
        self.net.train()
        losses = []
        for index in indices:
            x_ood = next(outliers) if outliers else None
            losses.append(self.step(Batch(train.take(index), train.labels[index], x_ood, epoch)))
        # Read once an epoch: reading at every step would make a GPU wait.
        loss = torch.stack(losses).mean().item()
        if not math.isfinite(loss):
            raise BenchError(f"the loss is not finite ({loss}) in epoch {epoch}. Lower `lr`, or check `loss`.")
        return loss

    def step(self, batch: Batch) -> Tensor:
        loss = self.method.loss(self.net, batch)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise BenchError("`loss` must return one number as a tensor. Take the `.mean()` over the batch.")
        self.optimizer.zero_grad()
        loss.backward()
        if math.isfinite(self.method.grad_clip):
            torch.nn.utils.clip_grad_norm_(self.parameters, self.method.grad_clip)
        self.optimizer.step()
        return loss.detach()

    def validate(self, epoch: int) -> dict[str, float]:
        if self.data.val is None:
            return {}
        torch.manual_seed(self.seeds("validation", epoch))
        predict = partial(self.method.validate, self.net.eval())
        classes = self.net.head.out_features - self.method.extra_outputs
        known = predict_set(predict, self.data.val, classes)
        measured = {
            "val_accuracy": metrics.accuracy(known.probs, known.labels),
            "val_nll": metrics.nll(known.probs, known.labels),
        }
        if self.data.val_ood is not None:
            measured["val_auroc"] = metrics.auroc(known.score, predict_set(predict, self.data.val_ood, classes).score)
        return measured
