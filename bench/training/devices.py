"""What differs between devices: their settings, their names and their errors."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from bench.common.errors import BenchError

# cuBLAS and cuDNN report a full card in their own words, and a card in exclusive mode has room for one process.
_NO_ROOM = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED", "busy or unavailable")
# The share of a card's free memory that one set of samples may take. A job has up to four sets, and shares the card.
_SHARE_OF_FREE = 1 / 8
# The same for a batch on its way through a network, at a generous estimate of what its maps take for each pixel.
_SHARE_FOR_A_BATCH, _BYTES_FOR_A_PIXEL = 1 / 4, 1024


def devices_named(written: str) -> list[str]:
    if written.strip().lower() == "mps":
        if not torch.backends.mps.is_available():
            raise BenchError("there is no device mps: it needs a Mac with Apple silicon. Use --devices auto.")
        return ["mps"]
    return choose_devices(written, 0 if written.strip().lower() == "cpu" else torch.cuda.device_count())


def choose_devices(written: str, gpus: int) -> list[str]:
    """`auto`, `cpu`, `cuda`, or numbers such as `0,2` or `cuda:1`, which count within CUDA_VISIBLE_DEVICES."""
    every_gpu = [f"cuda:{index}" for index in range(gpus)]
    names = [name for name in re.split(r"[,\s]+", written.lower()) if name]
    if names == ["auto"]:
        return every_gpu or ["cpu"]
    if names == ["cpu"]:
        return names
    numbered = [re.fullmatch(r"(?:cuda:)?(\d+)", name) for name in names]
    if names in (["cuda"], ["gpu"]):
        chosen = every_gpu or ["cuda:0"]
    elif names and all(numbered):
        chosen = list(dict.fromkeys(f"cuda:{int(match[1])}" for match in numbered if match))
    else:
        raise BenchError(f"--devices takes auto, cpu, cuda, mps, or GPU numbers such as 0,1; not {written!r}.")
    for device in chosen:
        if device not in every_gpu:
            limit = os.environ.get("CUDA_VISIBLE_DEVICES")
            sees = (", ".join(every_gpu) or "no GPU") + ("" if limit is None else f" (CUDA_VISIBLE_DEVICES={limit})")
            raise BenchError(f"there is no device {device}: PyTorch sees {sees}. Use --devices auto or --devices cpu.")
    return chosen


@contextmanager
def exact(device: torch.device) -> Iterator[None]:
    """Full float32, whatever autocast or default type the caller has, and repeatable kernels on a GPU."""
    with ExitStack() as contexts:
        if (dtype := torch.get_default_dtype()) != torch.float32:
            contexts.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        for each in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            contexts.enter_context(torch.autocast(each, enabled=False))
        if device.type == "cuda":
            contexts.enter_context(_repeatable_kernels())
        yield


@contextmanager
def _repeatable_kernels() -> Iterator[None]:
    """An operation that has no such kernel warns, and still runs."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    asked = torch.are_deterministic_algorithms_enabled()
    settings: Any = torch.utils.deterministic
    fills = settings.fill_uninitialized_memory
    if not asked:
        torch.use_deterministic_algorithms(True, warn_only=True)
    # That mode would also fill each new tensor, at the cost of a kernel.
    settings.fill_uninitialized_memory = False
    try:
        # cuDNN would otherwise round convolutions to TF32's ten bits.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        settings.fill_uninitialized_memory = fills
        if not asked:
            torch.use_deterministic_algorithms(False)


def lacks_room(error: BaseException) -> bool:
    text = str(error)
    of_a_card = isinstance(error, RuntimeError) and any(word in text for word in ("CUDA", "CUBLAS", "CUDNN"))
    return isinstance(error, torch.cuda.OutOfMemoryError) or (of_a_card and any(each in text for each in _NO_ROOM))


def has_room_for(size: int, device: torch.device) -> bool:
    """Whether a set of this many bytes should live on the device."""
    return size <= _SHARE_OF_FREE * free_memory(device)


def batch_that_fits(most: int, pixels: int, device: torch.device) -> int:
    """It is halved until it fits, so that a small change in the free memory changes no batch."""
    room, size = _SHARE_FOR_A_BATCH * free_memory(device), most
    while size > 1 and size * pixels * _BYTES_FOR_A_PIXEL > room:
        size //= 2
    return size


def free_memory(device: torch.device) -> float:
    """On a card, with what PyTorch holds there for this process and does not use."""
    if device.type != "cuda":
        return math.inf
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def exercise(device: torch.device) -> None:
    """Raises if the device cannot do what a job needs, as with an old driver or an unsupported architecture."""
    x = torch.ones(2, 1, 4, 4, device=device, requires_grad=True)
    y = torch.nn.functional.conv2d(x, torch.ones(2, 1, 3, 3, device=device)).flatten(1).double()
    (y @ y.T).sum().backward()
    y.sum().item()


def offload(body: nn.Module, accelerator: torch.device) -> None:
    """Runs a network's body on Apple's MPS. That has no float64, so all else stays on the CPU."""
    if next(body.parameters(), None) is not None:
        body.to(accelerator)
        body.register_forward_pre_hook(lambda _, inputs: inputs[0].to(accelerator))
        body.register_forward_hook(lambda _, __, features: features.cpu())


@contextmanager
def in_tf32() -> Iterator[None]:
    """cuDNN rounds the inputs of convolutions to TF32's ten bits, and so uses tensor cores."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, True
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@contextmanager
def in_bf16(net: nn.Module) -> Iterator[None]:
    """Mixed precision. The network's outputs are widened again, so a loss is still computed in float32."""
    widen = net.register_forward_hook(lambda _, __, outputs: outputs.float())
    with widen, torch.autocast(next(net.parameters()).device.type, torch.bfloat16):
        yield
