"""Finds a module's head and checks its behaviour, by running it on a few images."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bench.common.errors import BenchError, choose
from bench.common.words import listed
from bench.core.affine import affine_map, agree, is_plain_linear
from bench.core.backbone import hooked
from bench.core.network import Network
from bench.nets.cut import Cut
from bench.nets.parts import Body, Head, named_tensors_in, pooled, tensors_in

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d)
# Each example image's darkest value and its range. They differ, so that a batch's statistics depend on its members.
_LEVELS = ((0.0, 1.0), (0.0, 0.3), (0.6, 0.4), (0.2, 0.6))
# What a layer's outputs are replaced by, for each image. Both signs occur, so that a ReLU after it shows.
_PROBES = (-2.0, -0.5, 1.0, 3.0)
_AUXILIARY = re.compile("aux", re.IGNORECASE)
_MAIN = re.compile(
    r"main|final|cls|((main|final|cls|class)_?)?(logit|out|output|pred|prediction|score)s?", re.IGNORECASE
)


def example_images(channels: int, size: int) -> Tensor:
    """Laid out as batches are. It leaves the global generator alone, so a check changes no result."""
    noise = torch.rand(len(_LEVELS), size, size, channels, generator=torch.Generator().manual_seed(0))
    low, span = torch.tensor(_LEVELS).T[:, :, None, None, None]
    return (low + span * noise).permute(0, 3, 1, 2)


@contextmanager
def probing(module: nn.Module) -> Iterator[None]:
    """In eval mode, and with no lasting effect on the module's mode or on the random numbers."""
    modes = {each: each.training for each in module.modules()}
    try:
        with torch.no_grad(), torch.random.fork_rng([]):
            module.eval()
            yield
    finally:
        for each, training in modes.items():
            each.training = training


def find_cut(module: nn.Module, network: Network, size: int, outputs: int) -> tuple[Cut, Head, tuple[str, ...]]:
    """`cut_on` for a module that takes images."""
    with probing(module):
        x = Body(module, network, Cut(outputs, ())).normalised(example_images(len(network.mean), size))
        try:
            module(x)
        except RuntimeError:
            cut, head, remarks = cut_on(module, x.contiguous(), network.head, outputs)
            return replace(cut, contiguous=True), head, remarks
    return cut_on(module, x, network.head, outputs)


def cut_on(module: nn.Module, x: Any, head: str, outputs: int) -> tuple[Cut, Head, tuple[str, ...]]:
    """The head is a layer whose outputs decide the logits. Where there is none, the whole module is the body.

    `x` is a batch that has a length and can be sliced, and `head` the layer that the user has named, if any.
    """
    with probing(module):
        returned, calls = _traced(module, x)
        logits, names = _rows_among(returned, len(x)), [name for name, _ in named_tensors_in(module(x))]
        whole = Cut(outputs, (), pads=_mishandles_one(module, x, returned, calls))

        def cut_for(place: int) -> tuple[Cut, Head] | None:
            layers = _candidates(module, head, calls, logits[place].shape[1])
            cuts = (_cut_at(module, x, replace(whole, layer=name, output=place), logits[place]) for name in layers)
            picked = (
                _cut_with_pick(module, x, replace(whole, layer=name, output=place), logits[place]) for name in layers
            )
            return next(filter(None, chain(cuts, picked)), None)

        ranks = {place: _rank(each, outputs, names[place]) for place, each in logits.items()}
        places = sorted(ranks, key=ranks.__getitem__)
        if head:
            # A named head also says which of several outputs is meant.
            if found := next(filter(None, map(cut_for, places)), None):
                return *found, ()
            raise BenchError(f"its logits are not the outputs of {head!r}. Correct `head`, or leave it out.")
        best = ranks[places[0]]
        auxiliary = [place for place in places if ranks[place].is_auxiliary and not ranks[place].has_other_width]
        if best.is_auxiliary or (auxiliary and best.has_other_width and best.lacks_main_name):
            raise BenchError(
                f"of its outputs {listed(map(repr, names))}, only an auxiliary one looks like logits. Return the main "
                "ones under the key `logits`, or name their layer in the network's `head`."
            )
        rivals = {place: cut_for(place) for place in places if ranks[place] == best}
        layers = {place: found[0].layer if found else "" for place, found in rivals.items()}
        output = min(rivals, key=lambda place: bool(_AUXILIARY.search(layers[place])))
        remarks = (_guess(names, layers, output),) if len(rivals) > 1 else ()
        if found := rivals[output]:
            return *found, remarks
        if best.is_probabilities:
            raise _no_logits()
        cut = replace(whole, shape=(best.width,), output=output, plain=False)
        return cut, _head(nn.Identity(), cut, torch.ones(best.width), torch.zeros(best.width)), remarks


def logit_widths(module: nn.Module, x: Any) -> set[int]:
    """The widths of the outputs that could be the logits, where the number of classes is not known.

    An output that a layer with weights goes on to read is the features.
    """
    read: list[Tensor] = []
    with probing(module), ExitStack() as hooks:
        for layer in module.modules():
            if next(layer.parameters(recurse=False), None) is not None and not isinstance(
                layer, torch.jit.ScriptModule
            ):
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: read.extend(tensors_in(inputs))))
        named = named_tensors_in(module(x))
    rows = _rows_among([each for _, each in named], len(x))
    read = [each.cpu().flatten() for each in read if each.numel() in {row.numel() for row in rows.values()}]
    last = {at: row for at, row in rows.items() if not any(row.flatten().equal(each) for each in read)} or rows
    ranks = [_rank(row, 0, named[at][0]) for at, row in last.items()]
    return {each.width for each in ranks if each[:-1] == min(ranks)[:-1]}


def dependence_on_batch(net: nn.Module, x: Any) -> str:
    """Why a sample's outputs are not its own alone; empty if they are."""
    with probing(net):
        together, again, *apart = (net(each).nan_to_num() for each in (x, x, x[:1], x[1:3]))
    if not agree(again, together, 1e-3):
        return (
            "In eval mode, the network answers the same sample differently each time. Look for noise or a dropout that "
            "ignores the mode, and give `F.dropout` the argument `training=self.training`."
        )
    if not agree(torch.cat(apart), together[:3], 1e-3):
        return (
            "In eval mode, the network's answer to a sample depends on the rest of its batch. Look for a batch norm "
            "with `track_running_stats=False`, or a mean over dimension 0. A batch norm needs stored statistics."
        )
    return ""


_Call = tuple[str, torch.Size]
"""A layer's name, and the shape of its output."""


def _traced(module: nn.Module, x: Tensor) -> tuple[list[Tensor], list[_Call]]:
    calls: list[_Call] = []
    layers = [name for name, each in module.named_modules() if name and not isinstance(each, torch.jit.ScriptModule)]
    with hooked(module, layers, lambda name, y: calls.append((name, y.shape)) if isinstance(y, Tensor) else None):
        return tensors_in(module(x)), calls


def _mishandles_one(module: nn.Module, x: Tensor, returned: list[Tensor], calls: list[_Call]) -> bool:
    try:
        alone, its_calls = _traced(module, x[:1])
    except Exception:
        return True
    ranks = ([len(shape) for _, shape in each] for each in (calls, its_calls))
    pairs = ((one.flatten(), all_[0].flatten()) for one, all_ in zip(alone, returned, strict=False) if all_.ndim)
    return next(ranks) != next(ranks) or not all(agree(a.nan_to_num(), b.nan_to_num(), 1e-3) for a, b in pairs)


def _rows_among(returned: list[Tensor], count: int) -> dict[int, Tensor]:
    """Those that may be the logits, as N×K by their place."""
    rows = {
        place: each.reshape(count, -1).cpu()
        for place, each in enumerate(returned)
        if each.is_floating_point() and each.shape[:1] == (count,) and each.shape[2:].numel() == 1
    }
    if not rows:
        raise BenchError("it gives no logits. Return an N×K tensor, alone or in a tuple, a dict or an object.")
    return rows


class _Rank(NamedTuple):
    """The output that sorts first is the likeliest to be the logits."""

    is_auxiliary: bool
    has_other_width: bool
    is_probabilities: bool
    lacks_main_name: bool
    width: int


def _rank(values: Tensor, outputs: int, name: str) -> _Rank:
    width, is_main = values.shape[1], any(map(_MAIN.fullmatch, name.split(".")))
    return _Rank(bool(_AUXILIARY.search(name)), width != outputs, _are_probabilities(values), not is_main, width)


def _guess(names: list[str], layers: dict[int, str], used: int) -> str:
    shown = {
        at: f"output {names[at]}" + (f" (from the layer {layer})" if layer else "") for at, layer in layers.items()
    }
    return (
        f"The network returns several sets of logits: {listed(shown.values())}. Of these, {shown[used]} is used. To "
        "choose, name a layer in the network's `head`, or return the main ones under the key `logits`."
    )


def _candidates(module: nn.Module, head: str, calls: list[_Call], width: int) -> list[str]:
    """Linear layers and convolutions from the last one back, then other layers from the innermost out."""
    layers = dict(module.named_modules(remove_duplicate=False))
    if head:
        return [choose("layer", head, list(layers)[1:], "Correct `head`, or leave it out.")]
    runs = Counter(name for name, _ in calls)
    fitting = [name for name, shape in calls if runs[name] == 1 and width in (*shape[1:], shape[1:].numel())]
    linear = [name for name in fitting if isinstance(layers[name], (nn.Linear, *_CONVOLUTIONS))]
    # Each costs a pass, and hidden layers may be as wide as the logits by chance.
    others = [name for name in fitting if name not in linear and list(layers[name].parameters())]
    return [*linear[:-4:-1], *others[-4:]]


def _cut_at(module: nn.Module, x: Tensor, cut: Cut, usual: Tensor) -> tuple[Cut, Head] | None:
    """Replaces the layer's outputs by known values, and sees what becomes of them. So it works with any weights."""
    layer, width, seen = module.get_submodule(cut.layer), usual.shape[1], list[Tensor]()

    def substitute(_layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        noise = torch.rand(output.shape, generator=torch.Generator().manual_seed(0))
        probe = (1 + noise) * torch.tensor(_PROBES * len(output))[: len(output)].view(-1, *[1] * (output.ndim - 1))
        seen.extend([inputs[0], output, probe.clone()])
        return probe.to(output)

    # A layer that cannot be run in this way is no head.
    with suppress(RuntimeError, TypeError, ValueError, IndexError, AttributeError):
        with layer.register_forward_hook(substitute):
            logits = tensors_in(module(x))[cut.output].reshape(len(x), width).cpu()
        features, own, probe = seen
        pools = own[0].numel() != width
        shape = (features.shape[1], *[1] * (features.ndim - 2)) if pools else tuple(features.shape[1:])
        features, _, probe = (pooled(each) if pools else each.reshape(len(x), -1) for each in seen)
        is_vector = max(shape) == features.shape[1] != width
        if not (is_vector or isinstance(layer, (nn.Linear, *_CONVOLUTIONS))) or not (after := _after(probe, logits)):
            return None
        # The head alone, on the features, must give what the whole module gave.
        alone = layer(features.view(-1, *shape)).reshape(usual.shape).cpu() * after[0] + after[1]
        got, expected = (each.log_softmax(1) if width > 1 else each for each in (alone, usual))
        if not agree(got.nan_to_num(), expected.nan_to_num(), 1e-3):
            return None
        cut = replace(cut, shape=shape, pools=pools)
        head = _head(layer, cut, *after)
        plain = is_plain_linear(layer) and head.mix.equal(torch.eye(width)) and not head.shift.any()
        affine = plain or bool(affine_map(head.to(features.device), head.in_features, features.device))
        return replace(cut, plain=plain, affine=affine), head
    return None


def _cut_with_pick(module: nn.Module, x: Any, cut: Cut, usual: Tensor) -> tuple[Cut, Head] | None:
    """A decoder runs its head at every position and then picks one. Without the head, it picks that one's features."""
    layer = module.get_submodule(cut.layer)
    if not isinstance(layer, nn.Linear) or not is_plain_linear(layer) or not 1 < layer.out_features == usual.shape[1]:
        return None
    with suppress(RuntimeError, TypeError, ValueError, IndexError):
        with layer.register_forward_hook(lambda _, inputs, __: inputs[0]):
            features = tensors_in(module(x))[cut.output]
        if agree(layer(features).cpu(), usual, 1e-4):
            cut = replace(cut, shape=(layer.in_features,), picks=True)
            return cut, _head(layer, cut, torch.ones(layer.out_features), torch.zeros(layer.out_features))
    return None


def _after(outputs: Tensor, logits: Tensor) -> tuple[Tensor, Tensor] | None:
    """Each class's factor and offset, if they are all that lies between a layer's outputs and the logits."""
    width = outputs.shape[1]
    # A log-softmax changes no probability.
    if agree(logits, outputs, 1e-6) or (width > 1 and agree(logits, outputs.log_softmax(1), 1e-6)):
        return torch.ones(width), torch.zeros(width)
    if agree(logits, outputs.sigmoid(), 1e-6) or agree(logits, outputs.softmax(1), 1e-6):
        raise _no_logits()
    given, got = (each.double() - each.double().mean(0) for each in (outputs, logits))
    factor = (given * got).sum(0) / given.square().sum(0)
    if not factor.any() or not agree(given * factor, got, 1e-4):
        return None
    return factor.float(), (logits - outputs * factor).mean(0).float()


def _head(layer: nn.Module, cut: Cut, factor: Tensor, offset: Tensor) -> Head:
    """A single logit z is the second class's log-odds, and becomes −z/2 and z/2."""
    if len(factor) > 1:
        return Head(layer, cut.shape, factor.diag(), offset)
    halves = torch.tensor([-0.5, 0.5])
    return Head(layer, cut.shape, (halves * factor)[:, None], halves * offset)


def _are_probabilities(values: Tensor) -> bool:
    return values.shape[1] > 1 and bool(values.min() >= 0) and agree(values.sum(1), torch.ones(len(values)), 1e-5)


def _no_logits() -> BenchError:
    return BenchError(
        "it gives probabilities. Make the module return its logits, with no softmax or sigmoid after them."
    )
