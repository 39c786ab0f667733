"""A recipe's optimiser and learning rate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bench.common.errors import BenchError
from bench.common.words import listed
from bench.core.backbone import Backbone
from bench.core.method import Method
from bench.training.recipe import Recipe

# Where OpenOOD's cosine ends.
_FINAL_RATE = 1e-6
_OPTIONS = ("lr", "lr_factor", "weight_decay")


@dataclass(frozen=True)
class Group:
    """Parameters, by their names in the network, that share a rate and a decay."""

    names: Sequence[str]
    lr_factor: float
    weight_decay: float


def groups_of(method: Method, net: Backbone, recipe: Recipe) -> list[Group]:
    """The method's own, after one of all other parameters that are trained."""
    left, groups = {id(each): name for name, each in net.named_parameters()}, []
    for given in method.parameter_groups(net):
        if not isinstance(given, Mapping) or "params" not in given:
            raise BenchError("`parameter_groups` must return a list of dicts, each with 'params'.")
        for key in given.keys() - {"params", *_OPTIONS}:
            raise BenchError(f"`parameter_groups` cannot set {key!r}. A group takes {listed(map(repr, _OPTIONS))}.")
        members = [given["params"]] if isinstance(given["params"], Tensor) else list(given["params"])
        names = [left.pop(id(each), "") for each in members]
        if not all(names):
            raise BenchError("each of the `params` in `parameter_groups` must be a parameter of `net`, and come once.")
        factor = given.get("lr", recipe.lr) / recipe.lr * given.get("lr_factor", 1)
        groups.append(Group(names, factor, given.get("weight_decay", recipe.weight_decay)))
    trained = {name for name, each in net.named_parameters() if each.requires_grad}
    every = (Group(list(left.values()), 1, recipe.weight_decay), *groups)
    return [replace(each, names=names) for each in every if (names := [n for n in each.names if n in trained])]


def make_optimizer(tensors: Mapping[str, Tensor], groups: Sequence[Group], recipe: Recipe) -> torch.optim.Optimizer:
    """On a GPU the rate is a tensor and no step differs from the next, so that a CUDA graph could replay one."""
    parameters = [tensors[name] for group in groups for name in group.names]
    device = parameters[0].device
    on_card = device.type not in ("cpu", "mps") and all(each.device == device for each in parameters)
    param_groups = [
        {
            "params": [tensors[name] for name in group.names],
            "lr": torch.tensor(recipe.lr * group.lr_factor, device=device) if on_card else recipe.lr * group.lr_factor,
            "lr_factor": group.lr_factor,
            "weight_decay": group.weight_decay,
        }
        for group in groups
    ]
    if recipe.optimizer != "sgd":
        return (torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam)(param_groups, fused=True)
    nesterov = recipe.nesterov and recipe.momentum > 0
    optimizer = torch.optim.SGD(param_groups, momentum=recipe.momentum, nesterov=nesterov, fused=on_card or None)
    # The fused step needs all its momenta or none, and a parameter may get its first gradient late.
    for each in parameters if on_card and recipe.momentum else ():
        optimizer.state[each]["momentum_buffer"] = torch.zeros_like(each)
    return optimizer


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        own = rate * group["lr_factor"]
        group["lr"] = group["lr"].fill_(own) if isinstance(group["lr"], Tensor) else own


def learning_rate(recipe: Recipe, step: int, steps_per_epoch: int) -> float:
    """For a step counted from 0. It depends on that number alone, so a checkpoint needs no scheduler."""
    warmup, total = round(recipe.warmup_epochs * steps_per_epoch), recipe.epochs * steps_per_epoch
    if step < warmup:
        return recipe.lr * (step + 1) / warmup
    if recipe.schedule == "constant":
        return recipe.lr
    final = min(_FINAL_RATE, recipe.lr)
    return final + (recipe.lr - final) * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
