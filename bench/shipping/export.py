"""Writes a model as a folder that stands alone, once it is seen to answer alike by every route."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from bench.common.errors import BenchError, disk_errors
from bench.core.roles import Role
from bench.data.kinds.in_memory import TensorInputs
from bench.plugins.registry import Registry
from bench.shipping import live, package
from bench.shipping.candidate import Candidate, Strictness
from bench.shipping.card import model_card
from bench.shipping.drift import reference_of
from bench.shipping.graph import prepend_model, write_graph
from bench.shipping.package import ModelInfo, check_free, drafted, move_in
from bench.shipping.routes import RouteCheck, unequal_routes
from bench.shipping.runtime import Runtime, differing
from bench.shipping.verdicts import Noise
from bench.training.predict import prediction_seed
from bench.training.state import Groups, snapshot


def write_model(
    candidate: Candidate, tensors: Groups, strictness: Strictness, target: Path, registry: Registry, *, onnx: bool
) -> tuple[ModelInfo, Path | None]:
    """Also returns where the export that it replaced has gone, if there was one."""
    check_free(target)
    data, model = candidate.data, candidate.model
    seed, thresholds = (
        prediction_seed(candidate.seed, data.sets[Role.TEST].fingerprint),
        strictness.thresholds(candidate, {}),
    )
    info = ModelInfo(candidate.row, data.class_names, data.kind, thresholds, seed, model, strictness.bound)
    given = None
    if data.kind.needs_model:
        given, registry = live.on_cpu(info, registry)
        tensors = {**tensors, **live.tensors_of(given)}
    runtime = Runtime.of(model, data.kind, tensors, registry, torch.device("cpu"))
    if candidate.stored_answers:
        _check_answers(runtime, info, *candidate.stored_answers)
    examples = torch.from_numpy(data.kind.probes(data.shape))
    probe = {**runtime.outputs(data.kind.batch(examples)), "pixels": examples}
    with disk_errors(), drafted(target) as draft:
        info, noise = _settled(candidate, strictness, runtime, info, draft / package.GRAPH if onnx else None)
        if onnx and given and not isinstance(data.kind, TensorInputs):
            prepend_model(given, runtime, info, draft / package.GRAPH)
        validation = reference_of(candidate.predictions[Role.VAL], info.thresholds, noise)
        groups = {**tensors, package.PROBE: probe, package.VALIDATION: validation}
        package.write_package(draft, info, {name: snapshot(each) for name, each in groups.items()})
        own = [found for name in model.plugins() if not (found := registry.of_models[name]).shipped]
        (draft / package.CARD).write_text(model_card(candidate, info, own, onnx=onnx), encoding="utf-8")
        return info, move_in(draft, target)


def _check_answers(runtime: Runtime, info: ModelInfo, samples: np.ndarray, scores: np.ndarray) -> None:
    outputs = runtime.outputs(info.kind.batch(torch.from_numpy(samples)))
    if differing(outputs, {"score": torch.from_numpy(scores)}):
        raise BenchError(f"the code of {info.row} has changed, and no longer gives its values. Run it again.")


def _settled(
    candidate: Candidate, strictness: Strictness, runtime: Runtime, info: ModelInfo, graph: Path | None
) -> tuple[ModelInfo, Noise]:
    """With thresholds that are clear of the rounding by which routes differ. It also writes the `graph`."""
    kind, samples = info.kind, candidate.samples
    stored = torch.from_numpy(samples["inputs"] if samples else kind.probes(info.shape))
    check = RouteCheck(runtime, info, kind.to_graph_input(kind.batch(stored)))
    routes, count = dict(check.ours), candidate.data.sets[Role.VAL].count
    if fault := check.fault(routes, replace(info.thresholds, unknown=math.inf, ambiguous=math.inf)):
        raise unequal_routes(fault, onnx=False)
    # A graph has its thresholds built in, so its own rounding can only enter a second one.
    for _ in range(2):
        noise = check.noise(list(routes.values()), samples["rows"], count) if samples else {}
        info = replace(info, thresholds=strictness.thresholds(candidate, noise))
        routes |= {"in ONNX": write_graph(check, info, graph)} if graph else {}
        if not (fault := check.fault(routes, info.thresholds)):
            return info, noise
    raise unequal_routes(fault, onnx=bool(graph))
