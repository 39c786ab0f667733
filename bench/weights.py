"""A network's weights as one vector, for averages and ensembles; and a bound on its layers' spectral norms."""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

__all__ = [
    "bound_spectral_norms",
    "bounded",
    "load",
    "outputs",
    "power_iteration",
    "refresh_batch_norm",
    "track_spectral_norms",
    "vector",
]

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
_REFRESH_BATCHES = 50


def vector(net: nn.Module) -> Tensor:
    """A copy of its parameters and of batch norm's statistics."""
    return torch.cat([each.detach().flatten() for each in _tensors(net).values()])


@torch.no_grad()
def load(net: nn.Module, weights: Tensor) -> None:
    """The reverse of `vector`."""
    for target, values in zip(_tensors(net).values(), _named(net, weights).values(), strict=True):
        target.copy_(values)


def outputs(net: nn.Module, members: Tensor, x: Tensor) -> Tensor:
    """M×N×outputs, under each of M weight vectors. The network's own stay as they are."""
    return torch.stack([torch.func.functional_call(net, _named(net, each), x) for each in members])


@torch.no_grad()
def refresh_batch_norm(net: nn.Module, batches: Iterable[Tensor]) -> None:
    """Measures its statistics anew on up to 50 batches. Those of averaged weights are not the averaged statistics."""
    norms = {each: (each.momentum, each.training) for each in net.modules() if isinstance(each, _BATCH_NORMS)}
    for number, x in enumerate(islice(batches, _REFRESH_BATCHES if norms else 0), start=1):
        for norm in norms:
            norm.momentum, norm.training = 1 / number, True
        net(x)
    for norm, (momentum, training) in norms.items():
        norm.momentum, norm.training = momentum, training


@torch.no_grad()
def track_spectral_norms(net: nn.Module) -> None:
    """Gives each linear and convolutional layer, except in the head, the buffer `singular_vector`.

    A convolution's norm is that of the operator on its whole input, which can be several times that of its kernel
    as a matrix. So the vector has the shape of that input. It stays empty in a network that is only loaded.
    """
    head = set(net.get_submodule("head").modules())
    layers = [each for each in net.modules() if isinstance(each, nn.Linear | nn.Conv2d) and each not in head]
    for layer in layers:
        layer.register_buffer("singular_vector", torch.empty(0))
    if not (input_shape := getattr(net, "input_shape", ())):
        return

    def start(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        shape = inputs[0].shape[-3 if isinstance(layer, nn.Conv2d) else -1 :]
        layer.singular_vector = _unit(torch.randn(1, *shape))

    # A layer whose weight is used without calling it, as in attention, still counts.
    for layer in layers:
        if isinstance(layer, nn.Linear):
            start(layer, (layer.weight,))
    handles, modes = [each.register_forward_pre_hook(start) for each in layers], {m: m.training for m in net.modules()}
    net.eval()(torch.zeros(2, *input_shape))
    for handle in handles:
        handle.remove()
    for module, training in modes.items():
        module.training = training
    power_iteration(net)


@torch.no_grad()
def power_iteration(net: nn.Module) -> None:
    """Moves each tracked vector one step towards the input that its layer stretches most."""
    for layer, vector in _tracked(net).values():
        image, transposed = torch.func.vjp(partial(_apply, layer), vector)[:2]
        stepped = transposed(image)[0]
        # A layer that starts at zero must not lose its vector for good.
        vector.copy_(_unit(stepped.where(stepped.norm() > 0, vector)))


def bounded(net: nn.Module, bound: float) -> dict[str, Tensor]:
    """Each tracked layer's W · min(1, bound / σ), by its name. Gradients flow through σ."""
    return {
        f"{name}.weight": layer.weight / (_apply(layer, vector).norm() / bound).clamp(min=1)
        for name, (layer, vector) in _tracked(net).items()
    }


@torch.no_grad()
def bound_spectral_norms(net: nn.Module, bound: float) -> None:
    """One step of `power_iteration`, after which the weights themselves become the `bounded` ones."""
    power_iteration(net)
    for name, values in bounded(net, bound).items():
        attrgetter(name)(net).copy_(values)


def _tracked(net: nn.Module) -> dict[str, tuple[nn.Linear | nn.Conv2d, Tensor]]:
    layers = ((name, each) for name, each in net.named_modules() if isinstance(each, nn.Linear | nn.Conv2d))
    vectors = ((name, layer, layer._buffers.get("singular_vector")) for name, layer in layers)
    return {name: (layer, vector) for name, layer, vector in vectors if vector is not None and vector.numel()}


def _apply(layer: nn.Linear | nn.Conv2d, x: Tensor) -> Tensor:
    """The layer without its bias."""
    return layer._conv_forward(x, layer.weight, None) if isinstance(layer, nn.Conv2d) else linear(x, layer.weight)


def _unit(x: Tensor) -> Tensor:
    return normalize(x.flatten(), dim=0, eps=1e-30).view_as(x)


def _tensors(net: nn.Module) -> dict[str, Tensor]:
    statistics = ((name, each) for name, each in net.named_buffers() if name.endswith(("running_mean", "running_var")))
    return dict([*net.named_parameters(), *statistics])


def _named(net: nn.Module, weights: Tensor) -> dict[str, Tensor]:
    tensors = _tensors(net)
    parts = weights.split([each.numel() for each in tensors.values()])
    return {name: part.view(like.shape) for (name, like), part in zip(tensors.items(), parts, strict=True)}
