"""The checks of `bench check` on a network. Each raises a `BenchError` that says what to change."""

from collections.abc import Callable

import torch

from bench.common.errors import BenchError
from bench.core.backbone import Backbone
from bench.nets.architectures import Architecture
from bench.nets.plain import new_backbone
from bench.nets.probing import example_images

CLASSES = 3


class ToyNetwork:
    def __init__(self, architecture: Architecture, size: int) -> None:
        network = architecture.network(size)
        assert network is not None
        self.architecture, self.network, self.size = architecture, network, size
        self.x = example_images(len(network.mean), size)

    def new(self, seed: int = 0) -> Backbone:
        torch.manual_seed(seed)
        return new_backbone(self.network, self.size, CLASSES, 0.0).eval()


def gives_logits(toy: ToyNetwork) -> None:
    toy.architecture.traits(toy.size)
    toy.new()


def ignores_the_rest_of_the_batch(toy: ToyNetwork) -> None:
    if fault := toy.architecture.traits(toy.size).fault:
        raise BenchError(fault)


def passes_gradients(toy: ToyNetwork) -> None:
    net = toy.new().train()
    torch.nn.functional.cross_entropy(net(toy.x), torch.arange(len(toy.x)) % CLASSES).backward()
    gradients = [each.grad for each in net.parameters() if each.grad is not None]
    if not gradients or not all(each.isfinite().all() for each in gradients):
        raise BenchError("its gradients are absent or not finite. Look for a `.detach()` or a division by zero.")


@torch.no_grad()
def reloads(toy: ToyNetwork) -> None:
    first, second = toy.new(), toy.new(seed=1)
    second.load_state_dict(first.state_dict())
    if not torch.allclose(first(toy.x), second(toy.x), atol=1e-6):
        raise BenchError("its state dict does not restore it. Keep each random tensor as a parameter or a buffer.")


NETWORK_CHECKS: dict[str, Callable[[ToyNetwork], None]] = {
    "it builds, and gives a logit for each class": gives_logits,
    "an image's logits ignore the rest of its batch": ignores_the_rest_of_the_batch,
    "its gradients are finite": passes_gradients,
    "it survives saving and loading": reloads,
}
