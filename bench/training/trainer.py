"""The one training loop."""

import copy
import math
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from bench import metrics
from bench.common.errors import BenchError
from bench.common.words import grouped
from bench.core.backbone import Backbone
from bench.core.derived import FitData
from bench.core.method import Batch, Method, loss_parts
from bench.core.roles import USUAL_SELECTIONS, Selection
from bench.nets.pooled import Pooled
from bench.training.augment import Augmenter
from bench.training.batches import PREDICTION_BATCH, TrainingData
from bench.training.devices import in_bf16, in_tf32, offload
from bench.training.epoch import batch_sizes, batches, draw
from bench.training.models import adapted
from bench.training.ood import Draws, OodSource
from bench.training.optimizers import groups_of, learning_rate, make_optimizer, set_rate
from bench.training.predict import predict_set
from bench.training.recipe import Recipe
from bench.training.seeding import Seeds, seed_everything
from bench.training.state import Checkpoint, Parts, State, capture, load_finished, restore, snapshot

# The validation metric that each selection maximises, after multiplying by the sign.
_CRITERIA = {
    Selection.PAPER: ("val_auroc", 1),
    Selection.ID_ONLY: ("val_nll", -1),
    Selection.ACCURACY: ("val_accuracy", 1),
}
# Without gradients, a GPU has room for this many training batches at once.
_VALIDATION_BATCHES = 8


@dataclass
class Trained:
    history: list[dict[str, float]] = field(default_factory=list)
    chosen: dict[str, int] = field(default_factory=dict)
    """The epoch of each selection."""
    weights: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    def add(
        self, measured: dict[str, float], net: Backbone, selections: Iterable[Selection] = USUAL_SELECTIONS
    ) -> None:
        self.history.append(measured)
        for selection in (each for each in selections if each in _CRITERIA):
            metric, sign = _CRITERIA[selection]
            # A tie goes to the later epoch.
            if metric in measured and all(sign * measured[metric] >= sign * past[metric] for past in self.history):
                self.keep(selection, net)

    def keep(self, selection: str, net: Backbone) -> None:
        self.chosen[selection], self.weights[selection] = len(self.history), snapshot(net.state_dict())


def mean_losses(steps: Sequence[Mapping[str, Tensor]]) -> tuple[list[str], Tensor]:
    """A part counts as 0 in the steps that lack it, so that the parts' means add up to the whole's."""
    parts = grouped(each for step in steps for each in step.items())
    means = [torch.stack(each).mean(0) * (len(each) / len(steps)) for each in parts.values()]
    return list(parts), torch.stack([each.to(means[0]) for each in means])


class Trainer:
    def __init__(
        self,
        method: Method,
        net: Backbone,
        recipe: Recipe,
        data: TrainingData,
        ood: OodSource | None,
        seeds: Seeds,
        selections: Collection[Selection] = USUAL_SELECTIONS,
        augmenter: Augmenter | None = None,
    ) -> None:
        self.method, self.net, self.recipe, self.data, self.ood, self.seeds = method, net, recipe, data, ood, seeds
        self.parameters = [each for each in net.parameters() if each.requires_grad]
        self.groups = groups_of(method, net, recipe)
        self.optimizer = make_optimizer(dict(net.named_parameters()), self.groups, recipe)
        self.parts: Parts = {"net": net, "optimizer": self.optimizer}
        self.selections, self.augmenter = selections, augmenter
        self.trained = Trained()

    @classmethod
    def for_new_net(
        cls,
        method: Method,
        build: Callable[[int, float], Backbone],
        recipe: Recipe,
        data: TrainingData,
        ood: OodSource | None,
        seeds: Seeds,
        accelerator: torch.device | None = None,
        selections: Collection[Selection] = USUAL_SELECTIONS,
        augmenter: Augmenter | None = None,
    ) -> "Trainer":
        """`build` takes the extra outputs and the dropout rate."""
        seed_everything(seeds("weights"))
        net = build(method.extra_outputs, method.dropout)
        net.input_shape = data.train.shape
        net = adapted(method, net).to(data.train.device)
        if accelerator and isinstance(net, Pooled):
            offload(net.body, accelerator)
        return cls(method, net, recipe, data, ood, seeds, selections, augmenter)

    def fit(
        self, on_epoch: Callable[[dict[str, float]], None] = lambda _: None, checkpoint: Checkpoint | None = None
    ) -> Trained:
        self.resume(checkpoint)
        while self.next_epoch <= self.recipe.epochs:
            on_epoch(self.end_epoch(self.train_epoch(self.next_epoch), checkpoint))
        return self.finish()

    @property
    def next_epoch(self) -> int:
        return len(self.trained.history) + 1

    def resume(self, checkpoint: Checkpoint | None) -> None:
        """Each epoch is seeded anew, so no random state is needed."""
        if checkpoint and (saved := checkpoint.read()):
            restore(self.parts, saved.groups)
            weights = {name: dict(saved.groups[name]) for name in saved.notes["chosen"]}
            self.trained = Trained(**saved.notes, weights=weights)

    def end_epoch(self, losses: Mapping[str, float], checkpoint: Checkpoint | None) -> dict[str, float]:
        """Validates, chooses and saves, and returns what was measured."""
        epoch, trained = self.next_epoch, self.trained
        if not math.isfinite(loss := losses["train_loss"]):
            raise BenchError(f"the loss is not finite ({loss}) in epoch {epoch}. Lower `lr`, or check `loss`.")
        trained.add({"epoch": epoch, **losses, **self.validate(epoch)}, self.net, self.selections)
        if checkpoint:
            notes = {"history": trained.history, "chosen": trained.chosen}
            checkpoint.offer(lambda: State(capture(self.parts) | trained.weights, notes))
        return trained.history[-1]

    def finish(self) -> Trained:
        """Each selection's weights, as the method finishes them. Those of `last` are left in `net`."""
        trained = self.trained
        wants_last = self.data.val is None or self.recipe.keep_last or Selection.LAST in self.selections
        last = [Selection.LAST] if wants_last else []
        for selection in [*(trained.chosen if self.method.keeps_last_epoch else ()), *last]:
            trained.keep(selection, self.net)
        if type(self.method).finish is not Method.finish:
            trained.weights = {name: self._finished(name, weights) for name, weights in trained.weights.items()}
            if last:
                load_finished(self.net, trained.weights[Selection.LAST])
        return trained

    @torch.no_grad()
    def _finished(self, selection: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        net, data = copy.deepcopy(self.net).eval(), self.data
        net.load_state_dict(weights)
        seed_everything(self.seeds("finish"))
        val_ood = data.val_ood if selection == Selection.PAPER else None
        self.method.finish(net, FitData(data.train, data.val or data.train, val_ood))
        return snapshot(net.state_dict())

    def train_epoch(self, epoch: int) -> dict[str, float]:
        """The mean of the loss and of its parts. Reading them at every step would make a GPU wait."""
        steps = self.steps(epoch, self.optimizer, self.sizes, self.draws(epoch))
        with self.precision():
            names, means = mean_losses(list(map(self.step, steps)))
        return dict(zip(names, means.tolist(), strict=True))

    def precision(self) -> AbstractContextManager[None]:
        """That of both passes of a step."""
        return in_tf32() if self.recipe.precision == "tf32" and not self.data.train.labels.is_cpu else nullcontext()

    @property
    def sizes(self) -> list[int]:
        return batch_sizes(len(self.data.train), self.recipe.batch_size, self.net)

    def draws(self, epoch: int) -> Draws:
        return draw(self.data.train, self.ood, self.recipe, self.sizes, epoch, self.seeds)

    def steps(
        self, epoch: int, optimizer: torch.optim.Optimizer, sizes: Sequence[int], draws: Draws
    ) -> Iterator[Batch]:
        """Each batch, with the learning rate set for it."""
        seed_everything(self.seeds("noise", epoch))
        self.net.train()
        drawn = batches(self.data.train, self.ood, self.recipe, sizes, epoch, draws)
        for batch in self.augmenter(drawn, sizes, self.seeds("mixing", epoch)) if self.augmenter else drawn:
            factor, scheduled = self.method.rate_factor(batch), learning_rate(self.recipe, batch.step - 1, len(sizes))
            set_rate(optimizer, scheduled if factor is None else factor * self.recipe.lr)
            yield batch

    def step(self, batch: Batch) -> dict[str, Tensor]:
        losses = self.losses(batch)
        self.optimizer.zero_grad()
        losses["train_loss"].backward()
        if math.isfinite(self.method.grad_clip):
            torch.nn.utils.clip_grad_norm_(self.parameters, self.method.grad_clip)
        self.optimizer.step()
        with torch.no_grad():
            self.method.after_step(self.net, batch)
        return {name: each.detach() for name, each in losses.items()}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        with in_bf16(self.net) if self.recipe.precision == "bf16" else nullcontext():
            return loss_parts(self.method.loss(self.net, batch))

    def validate(self, epoch: int) -> dict[str, float]:
        if self.data.val is None:
            return {}
        seed_everything(self.seeds("validation", epoch))
        predict = partial(self.method.validate, self.net.eval())
        classes = self.net.head.out_features - self.method.extra_outputs
        size = PREDICTION_BATCH if self.data.val.labels.is_cpu else _VALIDATION_BATCHES * self.recipe.batch_size
        known = predict_set(predict, self.data.val, classes, size)
        # The plain NLL would choose the epoch that leans most towards the large classes.
        parts = [known.labels == each for each in np.unique(known.labels)] if self.recipe.balance else [slice(None)]
        measured = {
            name: statistics.fmean(metric(known.probs[part], known.labels[part]) for part in parts)
            for name, metric in (("val_accuracy", metrics.accuracy), ("val_nll", metrics.nll))
        }
        if self.data.val_ood is not None:
            unknown = predict_set(predict, self.data.val_ood, classes, size)
            measured["val_auroc"] = metrics.auroc(known.score, unknown.score)
        return measured
