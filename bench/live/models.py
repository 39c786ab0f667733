"""A user's module or estimator as it was when it was given, cut into a body and a head."""

import copy
import hashlib
import io
import math
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from bench.common.errors import BenchError, choose, first_line, type_of
from bench.common.hashing import digest
from bench.common.words import listed
from bench.core.affine import agree
from bench.data.kinds.in_memory import Layout
from bench.live.copies import cheap_copy, detached_copy, never_called, unwrapped
from bench.live.inputs import Inputs, Parts, as_numpy, inputs_in, is_numbers, layouts_for
from bench.nets.cut import Cut
from bench.nets.parts import Head, features_at, stop_at_head
from bench.nets.plain import as_linear
from bench.nets.probing import cut_on, dependence_on_batch, logit_widths

PROBED = 4
"""The samples on which a model is tried."""
# The NLL has the same floor. A forest answers with exact zeros.
_LEAST_PROBABILITY = 1e-8
# The maps of so many pixels stay in a core's cache, and a whole batch's do not.
_PIXELS_FOR_A_THREAD = 1 << 15
# The ends of the names of an estimator's attributes that change no answer.
_NO_EFFECT = ("_id", "_version", "n_jobs", "verbose")
_CPU = torch.device("cpu")


class Caller(nn.Module):
    """Calls a module on a batch's inputs, whatever their number and names."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, inputs: Inputs) -> Any:
        # The module may work on its inputs in place.
        return inputs.mapped(lambda each: each.clone() if isinstance(each, Tensor) else each).passed_to(self.net)


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenModel:
    name: str
    layout: Layout
    cut: Cut
    head: nn.Module
    device: torch.device = _CPU
    class_names: Sequence[Any] = ()
    """What its outputs stand for, if it says so."""
    gives_probabilities: bool = False
    """If so, its logits are their logarithms, and their level says nothing."""
    remarks: Sequence[str] = ()
    example: Inputs | None = None
    """Its first batch."""

    @property
    def classes(self) -> int:
        return int(self.head.out_features)  # type: ignore[arg-type]

    @cached_property
    def checksum(self) -> str:
        raise NotImplementedError

    def prepared(self, inputs: Inputs) -> Inputs:
        """In the types that it takes."""
        return inputs

    def features(self, inputs: Inputs) -> Tensor:
        """N×D, of inputs that are `prepared`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenEstimator(GivenModel):
    estimator: Any

    @classmethod
    def of(cls, estimator: Any, classes: int, layout: Layout) -> "GivenEstimator":
        head = nn.Linear(classes, classes)
        head.load_state_dict({"weight": torch.eye(classes), "bias": torch.zeros(classes)})
        return cls(
            name=type(estimator).__name__,
            layout=layout,
            cut=Cut(classes, (classes,), plain=False),
            head=head,
            class_names=np.asarray(getattr(estimator, "classes_", ())).tolist(),
            gives_probabilities=True,
            estimator=copy.deepcopy(estimator),
        )

    @cached_property
    def checksum(self) -> str:
        """Of its arrays and settings, since a pickle also has addresses in memory and unused bytes."""
        found: set[str] = set()

        class Collector(pickle.Pickler):
            def persistent_id(self, value: Any) -> str | None:
                if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                    columns = [value[name] for name in value.dtype.names] if value.dtype.names else [value]
                    found.update(hashlib.sha256(each.tobytes()).hexdigest() for each in columns)
                    return ""
                if isinstance(value, bytes | bytearray):
                    found.add(hashlib.sha256(value).hexdigest())
                if isinstance(value, dict):
                    plain = ((str(key), each) for key, each in value.items() if np.isscalar(each))
                    found.update(f"{key}={each!s}" for key, each in plain if not key.endswith(_NO_EFFECT))
                return "" if isinstance(value, type) or hasattr(value, "__code__") else None

        with suppress(pickle.PicklingError, TypeError):
            Collector(io.BytesIO()).dump(self.estimator)
        return digest(sorted(found))

    def prepared(self, inputs: Inputs) -> Inputs:
        return _as_arrays(inputs)

    def features(self, inputs: Inputs) -> Tensor:
        return torch.from_numpy(np.log(_probabilities(self.estimator, inputs).clip(_LEAST_PROBABILITY))).float()


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenModule(GivenModel):
    whole: Caller
    """A copy of the user's module. It is only ever copied again."""

    @cached_property
    def checksum(self) -> str:
        content = hashlib.sha256()
        for each in (each for each in self.whole.state_dict().values() if isinstance(each, Tensor)):
            content.update(np.ascontiguousarray(as_numpy(each.dequantize() if each.is_quantized else each)).data)
        return content.hexdigest()[:16]

    @cached_property
    def body(self) -> Caller:
        stop_at_head(body := cheap_copy(self.whole), self.cut)
        return body

    def on(self, device: torch.device) -> "GivenModule":
        return self if device == self.device else replace(self, whole=detached_copy(self.whole, device), device=device)

    def prepared(self, inputs: Inputs) -> Inputs:
        return _as_tensors(inputs, self.device)

    @torch.no_grad()
    def features(self, inputs: Inputs) -> Tensor:
        if (x := inputs.tensor) is None or x.ndim != 4 or self.cut.contiguous:
            return self._features(inputs)
        size = max(PROBED, torch.get_num_threads() * _PIXELS_FOR_A_THREAD // x[0, 0].numel()) if x.is_cpu else len(x)
        parts = (each.contiguous(memory_format=torch.channels_last) for each in x.split(size))
        return torch.cat([self._features(Inputs(self.layout, [each])) for each in parts])

    def _features(self, inputs: Inputs) -> Tensor:
        if self.cut.pads and len(inputs) == 1:
            return features_at(self.body, inputs[[0, 0]], self.cut)[:1]
        return features_at(self.body, inputs, self.cut)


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
    layout = next(layouts_for(batch, lambda x: x))
    few = _as_arrays(inputs_in(batch, layout, name))[:PROBED]
    return GivenEstimator.of(model, _probabilities(model, few).shape[1], layout)


def restored_module(
    module: nn.Module, weights: Mapping[str, Tensor], layout: Layout, cut: Cut, device: torch.device
) -> GivenModule:
    """With an export's weights in a copy of the module. Its head is among the export's own tensors."""
    whole = Caller(detached_copy(unwrapped(module), device))
    whole.load_state_dict(weights)
    return GivenModule(name="", layout=layout, cut=cut, head=nn.Identity(), device=device, whole=whole)


def _given_module(
    module: nn.Module, batch: Parts, name: str, head: Any, device: torch.device | None, classes: int
) -> GivenModule:
    layer, whole = _layer_named(module, head), Caller(detached_copy(module, device)).eval()
    device = next((each.device for each in chain(whole.parameters(), whole.buffers())), device or _CPU)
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
            made = faster if agree(faster.features(few).nan_to_num(), features.nan_to_num(), 1e-4) else made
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
        inputs = _as_tensors(inputs_in(batch, layout, name), device)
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
        yield from (replace(layout, lengths_on_host=each) for each in (False, True)[: 1 + (device != _CPU)])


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


def _as_arrays(inputs: Inputs) -> Inputs:
    return replace(inputs, values=[as_numpy(each) if isinstance(each, Tensor) else each for each in inputs.values])


def _as_tensors(inputs: Inputs, device: torch.device) -> Inputs:
    def converted(value: Any) -> Any:
        if isinstance(value, pd.DataFrame | pd.Series) or sparse.issparse(value):
            value = value.toarray() if sparse.issparse(value) else value.to_numpy()
            with suppress(ValueError, TypeError):
                value = value.astype(float) if value.dtype.hasobject else value
        if is_numbers(value):
            # A module may also take lists of several lengths as they are.
            with suppress(ValueError):
                value = np.array(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = torch.from_numpy(value.copy())
        if isinstance(value, Tensor):
            stays = inputs.layout.lengths_on_host and value.ndim == 1 and not value.is_floating_point()
            return value.detach().to(
                _CPU if stays else device, torch.float32 if value.is_floating_point() else value.dtype
            )
        return value.to(device) if hasattr(value, "to") else value

    return inputs.mapped(converted)


def _probabilities(estimator: Any, inputs: Inputs) -> np.ndarray:
    found = inputs.passed_to(estimator.predict_proba)
    probs = np.zeros(0) if isinstance(found, list) else np.asarray(found, float)
    if probs.ndim != 2 or probs.shape[1] < 2 or not math.isclose(np.nanmedian(probs.sum(1)), 1, abs_tol=1e-3):
        raise BenchError("predict_proba must give each sample a probability for every class, and those must sum to 1.")
    return probs
