"""The weight and the bias of a head, measured by running it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from bench.common.errors import BenchError

_CHUNK = 1024


class NotAffine(BenchError):
    """A method that reads the head's weights was given a head that no weight and bias describe."""


def is_plain_linear(head: nn.Module) -> bool:
    """Whether `weight` and `bias` are all there is to it. Under weight norm or pruning, `weight` may be stale."""
    runs_as_linear = type(head).forward is nn.Linear.forward and "forward" not in vars(head)
    has_hooks = head._forward_hooks or head._forward_pre_hooks
    return runs_as_linear and not has_hooks and set(head.state_dict()) <= {"weight", "bias"}


@torch.no_grad()
def affine_map(
    head: Callable[[Tensor], Tensor], width: int, device: torch.device | str = "cpu"
) -> tuple[Tensor, Tensor] | None:
    """The K×D weight and the bias in float64, or None if they do not give what `head` gives on other features."""
    bias = head(torch.zeros(1, width, device=device))[0].double()
    units = (one_hot(rows, width).float().to(device) for rows in torch.arange(width).split(_CHUNK))
    weight = (torch.cat([head(each) for each in units]).double() - bias).T
    noise = torch.randn(8, width, generator=torch.Generator().manual_seed(0)).to(device)
    for features in (0.1 * noise, noise.abs(), 3 * noise):
        if not agree(features.double() @ weight.T + bias, head(features), 1e-4):
            return None
    return weight, bias


def agree(got: Tensor, expected: Tensor, tolerance: float) -> bool:
    """Whether they differ by at most that share of the largest expected value."""
    return got.shape == expected.shape and bool((got - expected).abs().max() <= tolerance * expected.abs().max())
