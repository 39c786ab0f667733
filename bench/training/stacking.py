"""Trains several seeds or members of one row as one stacked network, in the kernel launches of one.

Only the steps are shared. Between epochs each member is an ordinary `Trainer`, which validates, chooses and saves.
"""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from bench.common.errors import BenchError
from bench.core.method import Batch
from bench.training.optimizers import make_optimizer
from bench.training.state import Checkpoint
from bench.training.trainer import Trained, Trainer, mean_losses

T = TypeVar("T")
_DRAWS = "the method draws random numbers, and each seed must have its own"


def fit_together(
    checkpoints: Mapping[Trainer, Checkpoint | None], on_epoch: Callable[[dict[str, float]], None] = lambda _: None
) -> list[Trained]:
    """The trainers differ only in their seeds."""
    for trainer, checkpoint in checkpoints.items():
        trainer.resume(checkpoint)
    epochs = next(iter(checkpoints)).recipe.epochs
    while (epoch := min(each.next_epoch for each in checkpoints)) <= epochs:
        # A kill can leave the checkpoints at different epochs.
        behind = [each for each in checkpoints if each.next_epoch == epoch]
        for trainer, losses in zip(behind, Stack(behind).train_epoch(epoch), strict=True):
            trainer.end_epoch(losses, checkpoints[trainer])
        on_epoch({"epoch": epoch})
    return [trainer.finish() for trainer in checkpoints]


class Stack:
    """Each of its tensors has the members' along a first dimension. The first member's network lends its code."""

    def __init__(self, members: Sequence[Trainer]) -> None:
        self.members, self.first = members, members[0]
        if self.first.augmenter:
            raise BenchError("an augmentation draws random numbers, and each seed must have its own")
        self.own = [dict([*each.net.named_parameters(), *each.net.named_buffers()]) for each in members]
        self.tensors = {
            name: torch.stack([own[name].detach() for own in self.own]).requires_grad_(like.requires_grad)
            for name, like in self.own[0].items()
        }
        self.parameters = [each for each in self.tensors.values() if each.requires_grad]
        self.optimizer = make_optimizer(self.tensors, self.first.groups, self.first.recipe)
        for index, parameter in enumerate(self.parameters):
            states = [each.optimizer.state.get(each.parameters[index], {}) for each in members]
            self.optimizer.state[parameter] = {
                name: value.clone() if name == "step" else torch.stack([state[name] for state in states])
                for name, value in states[0].items()
            }

    def train_epoch(self, epoch: int) -> list[dict[str, float]]:
        """Each member's mean losses."""
        sizes, own = self.first.sizes, [each.draws(epoch) for each in self.members]
        draws = {name: _side_by_side([each[name] for each in own], sizes) for name in own[0]}
        steps = self.first.steps(epoch, self.optimizer, [len(own) * size for size in sizes], draws)
        with self.first.precision():
            names, means = mean_losses(list(map(self._step, steps)))
        self._hand_back()
        return [dict(zip(names, each, strict=True)) for each in means.T.tolist()]

    def _step(self, batch: Batch) -> dict[str, Tensor]:
        losses = self._for_each(self.first.losses, batch)
        self.optimizer.zero_grad()
        losses["train_loss"].sum().backward()
        if math.isfinite(limit := self.first.method.grad_clip):
            gradients = [each.grad for each in self.parameters if each.grad is not None]
            norms = torch.linalg.vector_norm(torch.cat([each.flatten(1) for each in gradients], 1), dim=1)
            # As in `clip_grad_norm_`.
            factors = (limit / (norms + 1e-6)).clamp(max=1)
            for each in gradients:
                each.movedim(0, -1).mul_(factors)
        self.optimizer.step()
        with torch.no_grad():
            self._for_each(self._after_step, batch)
        return {name: each.detach() for name, each in losses.items()}

    def _after_step(self, batch: Batch) -> Tensor:
        """`vmap` wants a tensor back."""
        self.first.method.after_step(self.first.net, batch)
        return batch.y

    def _for_each(self, function: Callable[[Batch], T], batch: Batch) -> T:
        """`function` of each member's part of the batch, while the network holds that member's tensors."""
        caller = _Caller(self.first.net, function)

        def call(tensors: dict[str, Tensor], x: Tensor, y: Tensor, index: Tensor, x_ood: Tensor | None = None) -> T:
            given = {f"net.{name}": each for name, each in tensors.items()}
            own = batch.replace(x=x, y=y, index=index, x_ood=x_ood)
            result = torch.func.functional_call(caller, after := dict(given), own)
            if any(after[name] is not each for name, each in given.items()):
                raise BenchError("the method replaces a buffer, where it could change it in place with `copy_`")
            return result

        inputs = [batch.x, batch.y, batch.index, *([batch.x_ood] if self.first.ood else [])]
        inputs, before = [each.unflatten(0, (len(self.members), -1)) for each in inputs], _random_state()
        try:
            # The CPU's rewritten layers cannot be stacked.
            with self.first.net.without_rewrites():
                result = torch.vmap(call)(self.tensors, *inputs)
        except RuntimeError as error:
            raise BenchError(_DRAWS) if "random" in str(error) else error from None
        if _random_state() != before:
            raise BenchError(_DRAWS)
        return result

    @torch.no_grad()
    def _hand_back(self) -> None:
        for number, (member, own) in enumerate(zip(self.members, self.own, strict=True)):
            for name, stacked in self.tensors.items():
                own[name].copy_(stacked[number])
            for parameter, stacked in zip(member.parameters, self.parameters, strict=True):
                state = self.optimizer.state[stacked].items()
                member.optimizer.state[parameter] = {k: v if k == "step" else v[number] for k, v in state}


class _Caller(nn.Module):
    """`functional_call` swaps a module's tensors only for its `forward`."""

    def __init__(self, net: nn.Module, function: Callable[[Batch], object]) -> None:
        super().__init__()
        self.net, self.forward = net, function


def _side_by_side(members: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    """The members' rows, ordered so that each step has the first one's batch, then the second one's, and so on."""
    places = torch.arange(len(members) * sum(sizes)).view(len(members), -1).split(sizes, 1)
    return torch.cat(list(members))[torch.cat([each.flatten() for each in places]).to(members[0].device)]


def _random_state() -> object:
    """`vmap` itself refuses PyTorch's draws, but cannot see these."""
    state = np.random.get_state(legacy=False)["state"]
    return random.getstate(), state["pos"], state["key"].tobytes()
