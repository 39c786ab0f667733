"""Measures inference: a model's time beside an Ordinary network's, and its arithmetic."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from bench.core.prediction import Prediction
from bench.core.spec import ModelSpec
from bench.nets.registry import BACKBONES
from bench.training.images import to_inputs
from bench.training.models import Model

BATCH_SIZES = (1, 256)
WARM_UP = 3
LEAST_REPEATS, MOST_REPEATS, BUDGET_SECONDS = 20, 200, 0.15


@torch.no_grad()
def time_model(model: Model, spec: ModelSpec, device: torch.device) -> dict[str, object]:
    """The model and a plain softmax network take turns, so that a drifting clock speed cancels in their ratio."""
    plain = BACKBONES[spec.backbone](spec.shape, spec.classes, 0.0).to(device).eval().requires_grad_(False)
    synchronise = partial(torch.cuda.synchronize, device) if device.type == "cuda" else lambda: None

    def ordinary(x: Tensor) -> Prediction:
        return Prediction.from_logits(plain(x))

    batches = {}
    for size in BATCH_SIZES:
        x = _noise(size, spec, device)
        own, reference = measure([partial(model.predict, x), partial(ordinary, x)], synchronise)
        batches[str(size)] = {
            "median_ms": 1e3 * float(np.median(own)),
            "p95_ms": 1e3 * float(np.percentile(own, 95)),
            "ratio": float(np.median(own) / np.median(reference)),
            "repeats": len(own),
        }
    implementation = "bench's tuned CPU layers" if device.type == "cpu" else "PyTorch's plain layers"
    return {"batches": batches, "flops": count_flops(model, _noise(1, spec, device)), "implementation": implementation}


def measure(
    calls: Sequence[Callable[[], object]],
    synchronise: Callable[[], object],
    clock: Callable[[], float] = time.perf_counter,
) -> np.ndarray:
    """Seconds as calls×repeats, without the warm-up. The clock is read only while the device is idle."""

    def once(call: Callable[[], object]) -> float:
        synchronise()
        start = clock()
        call()
        synchronise()
        return clock() - start

    for call in [*calls] * WARM_UP:
        once(call)
    rounds: list[list[float]] = []
    spent = 0.0
    while len(rounds) < LEAST_REPEATS or (len(rounds) < MOST_REPEATS and spent < BUDGET_SECONDS):
        rounds.append([once(call) for call in calls])
        spent += sum(rounds[-1])
    return np.array(rounds).T


def count_flops(model: Model, x: Tensor) -> int:
    """The FLOPs of the convolutions and matrix products as the textbook has them, whatever our layers save."""
    nets = model.nets
    try:
        for net in nets:
            net.textbook = True
        with FlopCounterMode(display=False) as counter:
            model.predict(x)
    finally:
        for net in nets:
            net.textbook = False
    return counter.get_total_flops()


def _noise(count: int, spec: ModelSpec, device: torch.device) -> Tensor:
    channels, height, width = spec.shape
    return to_inputs(torch.randint(256, (count, height, width, channels), dtype=torch.uint8, device=device))
