"""Runs a user's model on a first batch, to find how it is called, where its head is, and whether it can be judged."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from bench.common.errors import BenchError, choose, first_line, type_of
from bench.common.words import listed
from bench.core.affine import agree
from bench.data.kinds.in_memory import Layout
from bench.live.copies import cheap_copy, detached_copy, never_called, unwrapped
from bench.live.estimators import GivenEstimator
from bench.live.inputs import Inputs, Parts, inputs_in, layouts_for
from bench.live.models import CPU, PROBED, Caller, GivenModel, GivenModule, as_tensors
from bench.nets.cut import Cut
from bench.nets.parts import Head
from bench.nets.plain import as_linear
from bench.nets.probing import cut_on, dependence_on_batch, logit_widths


def check_model(model: object) -> None:
    if isinstance(model, type) or not (isinstance(model, nn.Module) or hasattr(model, "predict_proba")):
        fix = " Give it one, as `CalibratedClassifierCV` does." if hasattr(model, "decision_function") else ""
        raise BenchError(
            f"the model must be a torch.nn.Module or an estimator with predict_proba, not {type_of(model)}.{fix}"
        )


def given_model(
    model: Any, batch: Parts, name: str, head: Any, device: torch.device | None, classes: int
) -> GivenModel:
    """Runs the model on `batch`, which is from the labelled set `name`. `classes` is 0 where that is not known."""
    if isinstance(model, nn.Module):
        with torch.no_grad():
            return _given_module(unwrapped(model), batch, name, head, device, classes)
    if head is not None or (device and device.type != "cpu"):
        raise BenchError(f"an estimator has no {'layers' if head is not None else 'device'} to choose. Leave that out.")
    return GivenEstimator.tried_on(model, batch, name)


def _given_module(
    module: nn.Module, batch: Parts, name: str, head: Any, device: torch.device | None, classes: int
) -> GivenModule:
    layer, whole = _layer_named(module, head), Caller(detached_copy(module, device)).eval()
    device = next((each.device for each in chain(whole.parameters(), whole.buffers())), device or CPU)
    tried = cheap_copy(whole)
    with never_called(module):
        example, few = _accepted(tried, batch, name, device)
    cut, found, remarks = _cut(tried, few, layer, classes)
    can_slice = len(few) == PROBED and _runs(tried, few[1:3]) is None
    cut = replace(cut, outputs=found.out_features, pads=cut.pads and can_slice, contiguous=True)
    labels = getattr(getattr(module, "config", None), "id2label", None) or {}
    made = GivenModule(
        name=type(module).__name__,
        layout=few.layout,
        cut=cut,
        head=copy.deepcopy(as_linear(found, cut) if cut.affine else found).cpu(),
        device=device,
        # Hugging Face numbers the labels that nobody has named.
        class_names=[labels[at] for at in sorted(labels) if labels[at] != f"LABEL_{at}"],
        remarks=remarks,
        example=example,
        whole=whole,
    )
    if fault := can_slice and dependence_on_batch(_Features(made), few):
        raise BenchError(f"the model cannot be used. {fault}")
    features = made.features(few)
    if few.tensor is not None and few.tensor.ndim == 4:
        # Convolutions are faster on channels-last images, but `view` fails on them.
        faster = replace(made, cut=replace(cut, contiguous=False))
        with suppress(RuntimeError):
            made = (
                faster if agree(faster.in_channels_last(few.tensor).nan_to_num(), features.nan_to_num(), 1e-4) else made
            )
    is_normalised = not cut.has_features and features.shape[1] > 1 and features.logsumexp(1).abs().max() < 1e-4
    names = made.class_names if len(made.class_names) == made.classes else ()
    return replace(made, gives_probabilities=bool(is_normalised), class_names=names)


def _cut(net: Caller, few: Inputs, layer: str, classes: int) -> tuple[Cut, Head, tuple[str, ...]]:
    try:
        widths = set() if layer else logit_widths(net, few)
        if len(widths) > 1 and classes not in widths:
            raise BenchError(
                f"its outputs of {listed(map(str, sorted(widths)))} values could each be the logits. Name their layer "
                "with head=, or return them under the key `logits`."
            )
        return cut_on(net, few, layer, widths.pop() if len(widths) == 1 else classes)
    except BenchError as error:
        raise BenchError(f"the model cannot be used: {error}") from None


class _Features(nn.Module):
    def __init__(self, model: GivenModule) -> None:
        super().__init__()
        self.forward = model.features


def _accepted(net: Caller, batch: Parts, name: str, device: torch.device) -> tuple[Inputs, Inputs]:
    """The batch in the first layout on which the module runs, and a few of its samples if it can be cut."""
    errors: list[Exception] = []
    for layout in _layouts(batch, net, device):
        inputs = as_tensors(inputs_in(batch, layout, name), device)
        for few in (inputs[np.arange(PROBED) % len(inputs)], inputs):
            if (error := _runs(net, few)) is None:
                return inputs, few
        errors.append(error)
    if not errors:
        raise BenchError(f"a batch of {name} has no member but its labels. Add the model's inputs.")
    if any(isinstance(each, str) for each in tree_leaves(inputs.values)):
        raise BenchError(
            f"{name} has texts, and the model does not take them ({first_line(errors[0])}). Give a DataLoader of "
            "tokens, with your tokenizer's collator."
        )
    if not isinstance(errors[0], BenchError):
        errors[0].add_note(f"The model raised this on the first batch of {name}.")
    raise errors[0]


def _layouts(batch: Parts, net: Caller, device: torch.device) -> Iterator[Layout]:
    for layout in layouts_for(batch, net.net.forward):
        tables = [batch[key] for key in layout.parts if isinstance(batch[key], pd.DataFrame)]
        layout = replace(layout, columns=list(map(str, tables[0].columns)) if len(tables) == 1 else ())
        yield from (replace(layout, lengths_on_host=each) for each in (False, True)[: 1 + (device != CPU)])


def _runs(net: Caller, inputs: Inputs) -> Any:
    """The error, or None."""
    try:
        net(inputs)
    except Exception as error:
        return error
    return None


def _layer_named(module: nn.Module, head: Any) -> str:
    layers = dict(module.named_modules(prefix="net", remove_duplicate=False))
    if isinstance(head, str):
        known = [name.removeprefix("net.") for name in list(layers)[1:]]
        return "net." + choose("layer", head, known, "Correct `head`, or leave it out.")
    name = next((name for name, each in layers.items() if each is head), "")
    if head is not None and not name:
        raise BenchError(f"head takes a layer of the model or its name, not {type_of(head)} from elsewhere.")
    return name
