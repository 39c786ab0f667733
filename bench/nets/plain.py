"""Turns an ordinary classifier into a `Backbone`, by taking its head out of it."""

import math
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor, nn

from bench.common.errors import BenchError
from bench.core.affine import affine_map, agree
from bench.core.network import Network
from bench.nets.cut import Cut
from bench.nets.hubs import Timm
from bench.nets.parts import Body, Head
from bench.nets.pooled import Pooled
from bench.nets.probing import example_images, find_cut, probing


class ReadyNetwork(Network):
    """One that is already built and cut, and has its weights."""

    def backbone(self, cut: Cut, classes: int) -> Pooled:
        raise NotImplementedError


def built(network: Network, outputs: int) -> nn.Module:
    if not isinstance(module := network.build(outputs), nn.Module):
        raise BenchError(f"`build` of {network.name} must return a torch.nn.Module, not {type(module).__name__}.")
    return module


def new_backbone(network: Network, size: int, outputs: int, dropout: float) -> Pooled:
    """With random weights, and with the module's own kind of head."""
    if isinstance(network, Timm):
        body = _timm_body(network)
        return Pooled(body, nn.Linear(body.cut.shape[0], outputs), dropout)
    module = built(network, outputs)
    cut, head, remarks = find_cut(module, network, size, outputs)
    if head.out_features != outputs:
        raise BenchError(
            f"`build({outputs})` gives logits for {head.out_features} classes. Use its argument for the last layer."
        )
    is_bare = isinstance(head.layer, nn.Linear) and head.mix.equal(torch.eye(outputs)) and not head.shift.any()
    own = _with_bias(cast(nn.Linear, head.layer)) if is_bare else head
    return backbone_of(Body(module, network, cut, remarks), own, network, dropout)


def given_backbone(network: Network, cut: Cut, classes: int) -> Pooled:
    """What takes the tensors of `split`'s parts."""
    if isinstance(network, ReadyNetwork):
        return network.backbone(cut, classes)
    module = network.build(cut.outputs)
    head = blank_head(cut, classes, None if cut.affine else module.get_submodule(cut.layer))
    return backbone_of(Body(module, network, cut), head, network)


def blank_head(cut: Cut, classes: int, layer: nn.Module | None) -> nn.Module:
    """What takes a stored head's tensors. Only one that is not affine needs the module's own `layer`."""
    if layer is None:
        return nn.Linear(math.prod(cut.shape), classes)
    with probing(layer):
        width = layer(torch.ones(2, *cut.shape)).numel() // 2
    return Head(layer, cut.shape, torch.zeros(classes, width), torch.zeros(classes))


def backbone_of(body: Body, head: nn.Module, network: Network, dropout: float = 0.0) -> Pooled:
    backbone = Pooled(body, cast(nn.Linear, head), dropout)
    backbone.stage_names = [f"body.net.{name}" for name in network.stages]
    return backbone


def split(
    module: nn.Module, network: Network, size: int, outputs: int, *, keeps_head: bool
) -> tuple[Body, nn.Linear | Head | None]:
    """Takes a trained module apart. A head that is affine becomes an `nn.Linear`, whatever it was written as."""
    cut, head, remarks = find_cut(module, network, size, outputs)
    if isinstance(network, Timm):
        # timm knows where the features of each of its models end, but not every classifier reads just those.
        whole, body = module.state_dict(), _timm_body(network)
        body.net.load_state_dict({key: whole[key] for key in body.net.state_dict()})
        if cut.plain and head.layer is cast(Any, module).get_classifier():
            cut_body, x = Body(module, network, cut), example_images(len(network.mean), size)
            with probing(body), probing(cut_body):
                same = agree(body(x).nan_to_num(), cut_body(x).nan_to_num(), 1e-4)
            if same:
                return body, as_linear(head, cut)
            if keeps_head:
                cut_body.cut = replace(cut, plain=False)
                return cut_body, as_linear(head, cut)
        if not keeps_head:
            return body, None
    return Body(module, network, cut, remarks), as_linear(head, cut) if cut.affine else head


def _timm_body(network: Timm) -> Body:
    net = network.build(0)
    return Body(net, network, Cut(0, (cast(int, getattr(net, "head_hidden_size", None) or net.num_features),)))


def as_linear(head: Head, cut: Cut) -> nn.Linear:
    if cut.plain:
        return _with_bias(cast(nn.Linear, head.layer))
    with probing(head):
        weight, bias = cast(tuple[Tensor, Tensor], affine_map(head, head.in_features, head.mix.device))
        linear = nn.Linear(head.in_features, head.out_features)
    linear.load_state_dict({"weight": weight, "bias": bias})
    return linear


def _with_bias(head: nn.Linear) -> nn.Linear:
    """Methods read `head.bias`, so a head without one gets a constant zero."""
    if head.bias is None:
        head.bias = nn.Parameter(head.weight.new_zeros(head.out_features), requires_grad=False)
    return head
