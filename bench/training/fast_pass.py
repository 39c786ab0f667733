"""A network's pass over images on a CPU, faster than its own `forward` and with the same values to rounding.

Each shortcut is tried on a few samples beside the plain network, and left out unless they agree.
"""

import math
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from bench.core.affine import agree
from bench.core.layer_watch import tensors_among
from bench.nets.folding import Fold, Folded, find_folds
from bench.training.seeding import seeded

# The maps of so many pixels stay in a core's cache, and a whole batch's do not.
_CACHED_PIXELS = 1 << 15
# Each call rearranges the weights, which for one large image takes as long as the arithmetic.
_FEWEST_AT_ONCE = 4
# For a body that runs on another device and is handed images from the CPU, this only bounds the memory.
_OFFLOADED_PIXELS = 1 << 19
# More would mostly wait for Python's lock, so further cores help within each.
_MOST_THREADS = 8
_CHECKED, _WORTHWHILE, _TOLERANCE = 4, 8, 1e-4
# Beside masks, these let a tensor's values steer Python.
_READS = {"__bool__", "__float__", "__int__", "__index__", "__contains__", "__array__", "item", "tolist", "numpy"}
_READS |= {"equal", "allclose", "is_nonzero", "nonzero", "argwhere", "unique", "unique_consecutive", "bincount"}
Run = Callable[[Any, Tensor], Tensor]


def at_once(pixels: int) -> int:
    """How many images of this size go through a network together on a CPU."""
    return max(_FEWEST_AT_ONCE, _CACHED_PIXELS // pixels)


def modes_in_force(device_type: str) -> tuple[int, int, bool]:
    """With function modes, dispatch modes and autocast, a caller changes the operations of its own thread."""
    # A default device is a function mode too, and changes no value.
    on_functions = sum(not isinstance(each, DeviceContext) for each in _get_current_function_mode_stack())
    return on_functions, torch._C._len_torch_dispatch_stack(), torch.is_autocast_enabled(device_type)


@dataclass(frozen=True)
class Route:
    splits: bool = False
    folds: Sequence[Fold] = ()
    in_threads: bool = False


class FastPass:
    """`run(module, x)`, for a module in eval mode. It keeps no weights, so it follows any change to them.

    If the caller `may_inspect` the module afterwards, one that keeps values of its pass gets the whole batch.
    """

    def __init__(self, module: nn.Module, run: Run = nn.Module.__call__, *, may_inspect: bool = False) -> None:
        self.module, self.run, self.may_inspect = module, run, may_inspect
        self.route: Route | None = None

    def __call__(self, x: Tensor) -> Tensor:
        # A split would tie an exported graph to the size of the batch that it was traced on.
        is_inference = not (torch.compiler.is_exporting() or torch.is_grad_enabled() or any(modes_in_force("cpu")))
        if not (is_inference and x.is_cpu and len(x) >= _WORTHWHILE and (pixels := x[0, 0].numel()) > 1):
            return self.run(self.module, x)
        if self.route is None:
            # The check must not move on the random numbers of a method that draws some.
            with seeded(0):
                self.route = self._choose(x[:: len(x) // _CHECKED + 1])
        if self.route and self.route.splits:
            size = at_once(pixels) if self._is_on_cpu else max(1, _OFFLOADED_PIXELS // pixels)
            # An error of the module's own comes again.
            with suppress(Exception):
                return self._by(self.route, x, size)
        return self.run(self.module, x)

    @property
    def _is_on_cpu(self) -> bool:
        return next(self.module.parameters(), torch.empty(0)).is_cpu

    def _choose(self, few: Tensor) -> Route | None:
        """Takes each shortcut in turn if it changes nothing, and does not fail. None if these samples cannot tell."""
        route, plain = Route(), partial(self.run, self.module)
        shortcuts: list[Callable[[], Route]] = [lambda: Route(splits=True)]
        if self._is_on_cpu:
            shortcuts.append(lambda: replace(route, folds=find_folds(plain, few)))
        if self._is_on_cpu and torch.get_num_threads() > 1:
            shortcuts.append(lambda: replace(route, in_threads=self._suits_threads(few)))
        with suppress(Exception):
            expected = plain(few)
            # Among equal answers, a mix-up would not show.
            if not torch.pdist(expected.flatten(1), torch.inf).min() > 3 * _TOLERANCE * expected.abs().max():
                return None
            if self.may_inspect and _watched(plain, few).keeps_values(self.module):
                return route
            for shortcut in shortcuts:
                with suppress(Exception):
                    tried = shortcut()
                    if tried != route and agree(self._by(tried, few, 1, in_step=True), expected, _TOLERANCE):
                        route = tried
                if not route.splits:
                    break
        return route

    def _suits_threads(self, few: Tensor) -> bool:
        """A few samples cannot show what a module shares in a branch that only others take."""
        seen = _watched(lambda x: self.run(_replica(self.module, {}), x), few)
        return not (seen.may_branch or seen.keeps_values(self.module))

    def _by(self, route: Route, x: Tensor, size: int, *, in_step: bool = False) -> Tensor:
        folded, threads = Folded(route.folds), torch.get_num_threads()
        most = min(len(x), _MOST_THREADS) if route.in_threads else 1
        count = min(threads, most) if in_step else max(each for each in range(1, most + 1) if threads % each == 0)
        if count == 1:
            return torch.cat([folded(partial(self.run, self.module), part) for part in x.split(size)])

        # One small convolution divides badly among cores, so whichever core is free takes the next few images.
        parts = x.tensor_split(min(len(x), count * math.ceil(len(x) / (count * size))))
        waiting, done, barrier = enumerate(parts), dict[int, Tensor](), threading.Barrier(count, timeout=1)

        @torch.no_grad()
        def work(module: nn.Module) -> None:
            torch.set_num_threads(threads // count)
            with _InStep(barrier) if in_step else nullcontext():
                done.update({number: folded(partial(self.run, module), part) for number, part in waiting})

        own, *others = (_replica(self.module, {}) for _ in range(count))
        try:
            with ThreadPoolExecutor(count - 1) as pool:
                helpers = pool.map(work, others)
                work(own)
                list(helpers)
        finally:
            torch.set_num_threads(threads)
        return torch.cat([done[number] for number in range(len(parts))])


def _watched(run: Callable[[Tensor], Tensor], x: Tensor) -> "_Outputs":
    with _Outputs() as outputs:
        run(x)
    return outputs


class _Outputs(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.made: list[weakref.ref[Tensor]] = []
        self.may_branch = False
        """Whether values have reached Python, alone or as a shape. The first such call is made for any samples."""

    def keeps_values(self, module: nn.Module) -> bool:
        has_hooks = any(each._forward_hooks or each._forward_pre_hooks for each in module.modules())
        return has_hooks or any(each() is not None for each in self.made)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        is_mask = any(each.dtype == torch.bool for each in tensors_among([result]))
        self.may_branch |= is_mask or getattr(func, "__name__", "") in _READS
        given = set(map(id, tensors_among(args)))
        self.made += [weakref.ref(each) for each in tensors_among([result]) if id(each) not in given]
        return result


class _InStep(TorchFunctionMode):
    """Makes threads run each operation together, so that a value which they share by mistake is sure to show."""

    def __init__(self, barrier: threading.Barrier) -> None:
        super().__init__()
        self.barrier = barrier

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._wait()
        result = func(*args, **kwargs or {})
        self._wait()
        return result

    def __exit__(self, *error: Any) -> None:
        self.barrier.abort()
        super().__exit__(*error)

    def _wait(self) -> None:
        with suppress(threading.BrokenBarrierError):
            self.barrier.wait()


def _replica(module: Any, made: dict[int, nn.Module]) -> Any:
    """It has the same tensors, but what its `forward` keeps in an attribute is its own."""
    if module is None or isinstance(module, torch.jit.ScriptModule):
        return module
    if id(module) not in made:
        made[id(module)] = replica = object.__new__(type(module))
        own = {name: each.copy() for name, each in vars(module).items() if type(each) in (list, dict, OrderedDict)}
        own["_modules"] = {name: _replica(each, made) for name, each in module._modules.items()}
        vars(replica).update(vars(module) | own)
    return made[id(module)]
