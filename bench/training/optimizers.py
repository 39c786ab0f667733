"""A recipe's optimiser and learning rate."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from bench.training.recipe import Recipe

# Where OpenOOD's cosine ends.
_FINAL_RATE = 1e-6


def make_optimizer(parameters: Sequence[Tensor], recipe: Recipe) -> torch.optim.Optimizer:
    """On a GPU the rate is a tensor and no step differs from the next, so that a CUDA graph could replay one."""
    device = parameters[0].device
    on_card = device.type not in ("cpu", "mps") and all(each.device == device for each in parameters)
    rate = torch.tensor(recipe.lr, device=device) if on_card else recipe.lr
    options: dict[str, Any] = {"lr": rate, "weight_decay": recipe.weight_decay}
    if recipe.optimizer != "sgd":
        adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
        return adam(parameters, fused=True, **options)
    options |= {"momentum": recipe.momentum, "nesterov": recipe.nesterov and recipe.momentum > 0}
    optimizer = torch.optim.SGD(parameters, fused=on_card or None, **options)
    # The fused step needs all its momenta or none, and a parameter may get its first gradient late.
    for each in parameters if on_card and recipe.momentum else ():
        optimizer.state[each]["momentum_buffer"] = torch.zeros_like(each)
    return optimizer


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    (group,) = optimizer.param_groups
    group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate


def learning_rate(recipe: Recipe, step: int, steps_per_epoch: int) -> float:
    """For a step counted from 0. It depends on that number alone, so a checkpoint needs no scheduler."""
    warmup, total = round(recipe.warmup_epochs * steps_per_epoch), recipe.epochs * steps_per_epoch
    if step < warmup:
        return recipe.lr * (step + 1) / warmup
    if recipe.schedule == "constant":
        return recipe.lr
    final = min(_FINAL_RATE, recipe.lr)
    return final + (recipe.lr - final) * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
