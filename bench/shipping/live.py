"""The export of a model that was given in memory. It holds the weights and no code, so it needs that model again."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from bench.common.errors import BenchError, first_line
from bench.data.kinds import Sample, Warn
from bench.data.kinds.in_memory import ModelInputs, TensorInputs
from bench.live.estimators import GivenEstimator
from bench.live.inputs import ID_KEYS, Inputs, as_numpy, fact_in, inputs_in, parts_of
from bench.live.models import GivenModel, GivenModule, restored_module
from bench.live.network import LiveNetwork
from bench.live.sets import stored_form
from bench.live.sources import source_of
from bench.live.trying import check_model
from bench.plugins.objects import GIVEN
from bench.plugins.registry import Registry
from bench.shipping.package import ModelInfo
from bench.shipping.runtime import differing
from bench.training.state import Groups

_WEIGHTS, _PROBE = "module", "module-probe"
_FEATURES = "features"
_NEW = "the input of predict"


def on_cpu(info: ModelInfo, registry: Registry) -> tuple[GivenModel, Registry]:
    """The model that is being exported, and a registry that has that copy of it."""
    network: Any = registry.networks[info.model.input.backbone].plugin
    model = network.model.on(torch.device("cpu")) if isinstance(network.model, GivenModule) else network.model
    return model, _with_model(registry, info, model)


def tensors_of(model: GivenModel) -> Groups:
    """A module's weights, and its features of made-up inputs. No sample of the user's leaves with an export."""
    if not isinstance(model, GivenModule):
        return {}
    weights, probe = model.whole.state_dict(), dict[str, Tensor]()
    if others := [name for name, each in weights.items() if not isinstance(each, Tensor) or each.is_quantized]:
        raise BenchError(f"the model's {others[0].removeprefix('net.')} is no plain tensor, so it cannot be exported.")
    # A model may well refuse inputs that mean nothing, and is then known by its weights' names and shapes alone.
    with suppress(Exception):
        assert model.example is not None
        made_up = [_made_up(each[:2].cpu()) for each in model.example.values]
        probe = {str(at): each for at, each in enumerate(made_up)} | {_FEATURES: _features_of(model, made_up)}
    return {_WEIGHTS: weights, _PROBE: probe}


def restored(
    given: Any, info: ModelInfo, groups: Groups, registry: Registry, device: torch.device
) -> tuple[GivenModel, Registry]:
    """`given` is what the user has handed to `load_model`, or the estimator that has just been exported."""
    spec, kind = info.model.input, info.kind
    assert isinstance(kind, ModelInputs) and spec.cut
    if given is None:
        raise BenchError(
            f"this export holds no code, and needs its {spec.backbone}. Load it in Python with "
            "bench.load_model(folder, model), or use its model.onnx if it has one."
        )
    if isinstance(given, GivenEstimator):
        return given, _with_model(registry, info, given)
    check_model(given)
    other = f"this {type(given).__name__} is not the model that was exported"
    if not isinstance(given, nn.Module):
        model: GivenModel = GivenEstimator.of(given, spec.cut.shape[0], kind.layout)
        if GIVEN + model.checksum != spec.definition:
            raise BenchError(
                f"{other}: its settings or fitted values differ. Give that one, or evaluate and export this one."
            )
        return model, _with_model(registry, info, model)
    try:
        model = restored_module(given, groups.get(_WEIGHTS, {}), kind.layout, spec.cut, device)
        probe = dict(groups.get(_PROBE, {}))
        expected, made_up = probe.pop(_FEATURES, None), [probe[str(at)] for at in range(len(probe))]
        if expected is not None and differing({"": _features_of(model, made_up)}, {"": expected}):
            raise BenchError(f"{other}: with the same weights, it gives other values. Give that one.")
    except (RuntimeError, AttributeError, TypeError) as error:
        raise BenchError(
            f"{other} ({first_line(error)}). Give one that is built alike; its weights do not matter."
        ) from None
    return model, _with_model(registry, info, model)


def samples_in(given: Any, model: GivenModel, kind: Any, warn: Warn) -> Iterator[Sample]:
    """As `InputKind.read_new`, for any set that `bench.evaluate` takes, or a single text or tensor."""
    axes = len(kind.sample_shape) if isinstance(kind, TensorInputs) else None
    is_single = isinstance(kind, TensorInputs) and tuple(getattr(given, "shape", ())) == tuple(kind.sample_shape)
    source = source_of([given] if isinstance(given, str) else as_numpy(given)[None] if is_single else given, _NEW, axes)
    start = 0
    for parts in map(parts_of, source.batches()):
        inputs = model.prepared(inputs_in(parts, kind.layout, _NEW))
        if not isinstance(kind, TensorInputs):
            stored = as_numpy(model.features(inputs))[:, None, None]
        elif (x := inputs.tensor) is not None:
            stored = stored_form(x, kind, _NEW)
        else:
            raise BenchError(f"this model takes {kind.describe(kind.shape)} as floats, prepared as its loaders did.")
        ids = fact_in(parts, kind.layout, ID_KEYS)
        if ids is None:
            ids = range(start, start + len(stored)) if source.ids is None else source.ids[start : start + len(stored)]
        yield from map(Sample, map(str, as_numpy(ids).tolist()), stored)
        start += len(stored)


def _with_model(registry: Registry, info: ModelInfo, model: GivenModel) -> Registry:
    assert isinstance(info.kind, ModelInputs)
    spec = info.model.input
    return registry.with_plugins([LiveNetwork.plugin_for(spec.backbone, model, info.kind, spec.definition)])


def _features_of(model: GivenModel, values: list[Tensor]) -> Tensor:
    return model.features(model.prepared(Inputs(model.layout, values))).nan_to_num().cpu()


def _made_up(like: Tensor) -> Tensor:
    if like.is_floating_point():
        return torch.rand(like.shape, generator=torch.Generator().manual_seed(0))
    return torch.ones_like(like)
