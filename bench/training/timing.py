"""Measures inference: a model's time beside an Ordinary network's, and its arithmetic."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from bench.core.backbone import Backbone
from bench.core.prediction import Prediction
from bench.nets.lenet import LeNet
from bench.training.batches import DeviceSamples
from bench.training.devices import batch_that_fits
from bench.training.fast_pass import at_once
from bench.training.models import Model
from bench.training.spec import EncoderSpec, ModelSpec
from bench.training.stored_features import LazyBatch, plain_features, use_stored_features

BATCH_SIZES = (1, 256)
WARM_UP = 3
LEAST_REPEATS, MOST_REPEATS, BUDGET_SECONDS = 20, 200, 0.15
# Past this time one warm-up and three repeats must do. A deep network has a fifth of it, or dozens of rows would take
# longer to time than to evaluate.
PATIENCE_SECONDS, FEWEST_REPEATS, _SHARE_IF_DEEP = 5.0, 3, 0.2
# Beside a deep network's time, the noise in that of a score matters little.
_BUDGET_BESIDE_NETWORK = 0.02


@torch.no_grad()
def time_model(
    model: Model, plain: Backbone, spec: ModelSpec, device: torch.device, shared: Mapping[str, Any] | None = None
) -> dict[str, object]:
    """The model and the `plain` softmax network take turns, so that a drifting clock speed cancels in their ratio.

    `shared` is what `time_features` gave. It is added to both where the model reads nothing but those features.
    """
    reads = 1 if spec.encoder else _feature_reads(model, plain, spec, device) if shared else 0

    def ordinary(x: Tensor) -> Prediction:
        return Prediction.from_logits(plain(x))

    batches = {}
    for size in BATCH_SIZES:
        count = _at_once(size, spec, device) if spec.is_deep and not reads else size
        x = _with_features(size, plain, spec, device) if reads and not spec.encoder else _made_up(count, spec, device)
        calls, synchronise = [partial(model.predict, x), partial(ordinary, x)], _synchroniser(device)
        if shared and reads:
            own, reference = measure(calls, synchronise, least=FEWEST_REPEATS, budget=_BUDGET_BESIDE_NETWORK)
            network = shared["seconds_a_batch"][str(size)]
            own, reference = own + reads * network, reference + network
        else:
            own, reference = measure(calls, synchronise, is_deep=spec.is_deep) * size / count
        batches[str(size)] = {
            "median_ms": 1e3 * float(np.median(own)),
            "p95_ms": 1e3 * float(np.percentile(own, 95)),
            "ratio": float(np.median(own) / np.median(reference)),
            "repeats": len(own),
        }
    tuned = device.type == "cpu" and isinstance(plain, LeNet)
    implementation = "bench's tuned CPU layers" if tuned else "PyTorch's plain layers"
    if (spec.is_deep or spec.encoder) and (count := _at_once(BATCH_SIZES[-1], spec.input, device)) < BATCH_SIZES[-1]:
        implementation += f", with a batch of {BATCH_SIZES[-1]} scaled up from one of {count}"
    if reads:
        implementation += ", with the backbone timed once and added to each row"
    flops = count_flops(model, _made_up(1, spec, device)) + (shared["flops"] if shared and spec.encoder else 0)
    return {"batches": batches, "flops": flops, "implementation": implementation}


@torch.no_grad()
def time_features(
    features: Callable[[Tensor], Tensor], spec: EncoderSpec | ModelSpec, device: torch.device
) -> dict[str, object]:
    with _FlopCounter() as counter:
        features(_made_up(1, spec, device))
    seconds = {}
    for size in BATCH_SIZES:
        call = partial(features, _made_up(count := _at_once(size, spec, device), spec, device))
        seconds[str(size)] = float(np.median(measure([call], _synchroniser(device), is_deep=True))) * size / count
    return {"seconds_a_batch": seconds, "flops": counter.total}


def measure(
    calls: Sequence[Callable[[], object]],
    synchronise: Callable[[], object],
    clock: Callable[[], float] = time.perf_counter,
    *,
    least: int = LEAST_REPEATS,
    budget: float = BUDGET_SECONDS,
    is_deep: bool = False,
) -> np.ndarray:
    """Seconds as calls×repeats, without the warm-up. The clock is read only while the device is idle."""

    def once(call: Callable[[], object]) -> float:
        synchronise()
        start = clock()
        call()
        synchronise()
        return clock() - start

    patience = PATIENCE_SECONDS * (_SHARE_IF_DEEP if is_deep else 1)
    for _ in range(WARM_UP):
        if sum(map(once, calls)) > patience / WARM_UP:
            break
    rounds: list[list[float]] = []
    spent = 0.0
    while len(rounds) < least or (len(rounds) < MOST_REPEATS and spent < budget):
        rounds.append([once(call) for call in calls])
        spent += sum(rounds[-1])
        if spent > patience and len(rounds) >= FEWEST_REPEATS:
            break
    return np.array(rounds).T


def count_flops(model: Model, x: Tensor) -> int:
    """The FLOPs of the convolutions and matrix products in the reference layers, whatever our layers save."""
    with ExitStack() as contexts, _FlopCounter() as counter:
        for net in set(model.nets):
            contexts.enter_context(net.without_rewrites())
            # While it counts, a network would not trust the features that its rows share.
            contexts.enter_context(patch.dict(vars(net), features=partial(_known_features, net)))
        model.predict(x)
    return counter.total


def _known_features(net: Backbone, x: Tensor) -> Tensor:
    return x.features if isinstance(x, LazyBatch) else plain_features(net, x)


class _FlopCounter(TorchDispatchMode):
    """PyTorch's own counter also hooks modules, which fails where a prediction takes gradients, as ODIN's does."""

    def __init__(self) -> None:
        # It imports Triton, which a command that times nothing need not wait for.
        from torch.utils.flop_counter import flop_registry

        super().__init__()  # type: ignore[no-untyped-call,unused-ignore]
        self.formulas, self.total = flop_registry, 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and importing the compiler takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func.overloadpacket in self.formulas:
            self.total += self.formulas[func.overloadpacket](*args, **kwargs or {}, out_val=result)
        return result


def _synchroniser(device: torch.device) -> Callable[[], object]:
    return partial(torch.cuda.synchronize, device) if device.type == "cuda" else lambda: None


def _at_once(size: int, spec: EncoderSpec | ModelSpec, device: torch.device) -> int:
    """How much of a batch goes through a deep network together."""
    pixels = math.prod(spec.shape[1:])
    return min(size, at_once(pixels)) if device.type == "cpu" else batch_that_fits(size, pixels, device)


def _made_up(count: int, spec: EncoderSpec | ModelSpec, device: torch.device) -> Tensor:
    samples = DeviceSamples.made_up(spec.kind, spec.shape, count, 1, device)
    return samples.kind.batch(samples.stored)


def _with_features(count: int, net: Backbone, spec: ModelSpec, device: torch.device) -> LazyBatch:
    features = torch.rand(count, net.head.in_features, device=device)
    return LazyBatch.of(features, spec.shape, lambda count: _made_up(count, spec, device), spot_check=False)


def _feature_reads(model: Model, plain: Backbone, spec: ModelSpec, device: torch.device) -> int:
    """How often a prediction computes the features; 0 if it needs the pixels for anything else."""
    for net in (model.nets[0], plain):
        use_stored_features(net)
    model.predict(x := _with_features(2, plain, spec, device))
    return x.reads if x.loaded is None else 0
