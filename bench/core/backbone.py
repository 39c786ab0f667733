"""The network that a method is handed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from bench.core.layer_watch import LayerWatch

_DROPOUT_LAYERS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)


class Backbone(nn.Module):
    """A classifier in two parts: `features` (N×C×H×W images to N×D), then the linear `head`."""

    head: nn.Linear
    # Set by the engine to have the layers run as printed, without rewrites, which is how FLOPs are counted.
    reference_layers: bool = False
    stage_names: Sequence[str] = ()
    _block_names: Sequence[str] = ()
    _may_have_stem = True
    input_shape: Sequence[int] = ()
    """C×H×W. The trainer sets it before `adapt`; a network that is only loaded has none."""

    def features(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def replace_head(self, head: nn.Module) -> "Backbone":
        """Puts a module that maps the features to as many outputs in the head's place, and returns the network."""
        vars(head).update(in_features=self.head.in_features, out_features=self.head.out_features)
        self.add_module("head", head)
        return self

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def sample(self, x: Tensor, passes: int) -> Tensor:
        """The outputs of `passes` forward passes with dropout on, as passes×N×outputs.

        Only the dropout layers change mode: batch norm neither uses nor learns the statistics of `x`.
        """
        with self._dropout_on():
            return torch.stack([self(x) for _ in range(passes)])

    def feature_maps(
        self, x: Tensor, summarise: Callable[[Tensor], Tensor] = Tensor.clone, layers: Sequence[str] | None = None
    ) -> tuple[list[Tensor], Tensor]:
        """`summarise` of the N×C×H×W output of each stage, or of these `layers`, and the features, from one pass."""
        summaries: list[Tensor] = []
        layers = self.find_stages(x) if layers is None else layers
        with self._hooked(layers, lambda _, output: summaries.append(summarise(output[: x.shape[0]]))):
            return summaries, self.features(x)

    def layer_maps(
        self, x: Tensor, summarise: Callable[[Tensor], Tensor] = Tensor.clone, *, activations: bool = True
    ) -> tuple[list[Tensor], Tensor]:
        """As `feature_maps`, for every convolution and activation, whether it is a module or a function."""
        summaries: list[Tensor] = []

        def see(maps: Tensor, is_activation: bool) -> None:
            if activations or not is_activation:
                summaries.append(summarise(maps))

        return summaries, self._watched(x, see)

    def channel_moments(self, x: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The mean and the mean square of each channel, as N×2×C, and the features.

        They are under the name of each stage and block, and those of the stem, if there is one, under "".
        """
        stem = self.first_activation(x) if self._may_have_stem else None
        # Looking for one in vain takes a whole pass.
        self._may_have_stem = stem is not None
        found = {} if stem is None else {"": _moments(stem)}
        layers = list(dict.fromkeys([*self.find_stages(x), *self.find_blocks(x)]))
        with self._hooked(layers, lambda name, maps: found.update({name: _moments(maps[: x.shape[0]])})):
            return found, self.features(x)

    def first_activation(self, x: Tensor) -> Tensor | None:
        """The output of the network's stem. The layers after it do not run."""

        def see(maps: Tensor, is_activation: bool) -> None:
            if is_activation:
                raise _Found(maps)

        try:
            with ending_early():
                self._watched(x, see)
        except _Found as found:
            return found.args[0]
        return None

    def features_with(
        self, x: Tensor, edit: Callable[[Tensor], Tensor], layer: str | Sequence[str] | None = None
    ) -> Tensor:
        """The features when the output of the last stage, or of each `layer` named, is replaced by `edit` of it."""
        layers = [layer] if layer and isinstance(layer, str) else layer or self.find_stages(x)[-1:]
        with self._hooked(layers, lambda _, output: edit(output)):
            return self.features(x)

    def find_stages(self, x: Tensor) -> Sequence[str]:
        """Unless they are named: for each resolution, the last layer to give it among those that run once."""
        if not self.stage_names:
            calls: list[tuple[str, tuple[int, ...]]] = []
            layers = [name for name, _ in self.named_modules() if name]
            with torch.no_grad(), self._hooked(layers, lambda name, y: calls.append((name, getattr(y, "shape", ())))):
                self.features(x[:1])
            runs = Counter(name for name, _ in calls)
            maps = [(name, shape) for name, shape in calls if len(shape) == 4 and shape[2] == shape[3] > 1]
            sides = {name: shape[2] for name, shape in maps if runs[name] == 1}
            stages = list({side: name for name, side in sides.items()}.values())
            self.stage_names = stages
            self._block_names = [_before_block(*pair, sides) for pair in pairwise(stages)] + stages[-1:]
        return self.stage_names

    def find_blocks(self, x: Tensor) -> Sequence[str]:
        """As `find_stages`, but where a stage would end inside the next block, the layer before that block.

        A bottleneck block lowers the resolution only in its second layer, and its shortcut goes around the first.
        """
        stages = self.find_stages(x)
        return self._block_names or stages

    def _watched(self, x: Tensor, see: Callable[[Tensor, bool], None]) -> Tensor:
        # A batch with stored features only stands in for its pixels, and the watch must follow the real ones.
        pixels = x[:]
        with self.without_rewrites(), LayerWatch(pixels, see):
            return self.features(pixels)

    @contextmanager
    def without_rewrites(self) -> Iterator[None]:
        before, self.reference_layers = self.reference_layers, True
        try:
            yield
        finally:
            self.reference_layers = before

    @contextmanager
    def _hooked(self, layers: Sequence[str], hook: Callable[[str, Tensor], Tensor | None]) -> Iterator[None]:
        """Also turns rewrites off, since they skip layers."""
        with self.without_rewrites(), hooked(self, layers, hook):
            yield

    @contextmanager
    def _dropout_on(self) -> Iterator[None]:
        resting = [layer for layer in self.modules() if isinstance(layer, _DROPOUT_LAYERS) and not layer.training]
        for layer in resting:
            layer.train()
        try:
            yield
        finally:
            for layer in resting:
                layer.eval()


@contextmanager
def hooked(net: nn.Module, layers: Iterable[str], hook: Callable[[str, Tensor], Tensor | None]) -> Iterator[None]:
    """Calls `hook` with each layer's name and output. What it returns replaces the output."""

    def call(name: str, _layer: nn.Module, _inputs: object, output: Tensor) -> Tensor | None:
        return hook(name, output)

    with ExitStack() as handles:
        for name in layers:
            handles.enter_context(net.get_submodule(name).register_forward_hook(partial(call, name)))
        yield


@contextmanager
def ending_early() -> Iterator[None]:
    """For a pass that an exception cuts short. PyTorch's exporter would believe itself still inside those layers."""
    layers: dict[str, Any] = {}
    if torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling():
        from torch.fx.experimental.proxy_tensor import get_proxy_mode

        layers = mode.tracer.module_stack if (mode := get_proxy_mode()) else layers
    depth = len(layers)
    try:
        yield
    finally:
        while len(layers) > depth:
            layers.popitem()


def _moments(maps: Tensor) -> Tensor:
    return torch.stack([maps.mean((2, 3)), maps.square().mean((2, 3))], 1)


class _Found(Exception):
    """Carries a map out of a pass that need not finish."""


def _before_block(stage: str, following: str, sides: Mapping[str, int]) -> str:
    """`sides` has the side of each layer's output, in the order in which the layers end."""
    names = list(sides)
    for block in reversed(names):
        if stage.startswith(f"{block}.") and sides[block] == sides[following]:
            start = next(place for place, name in enumerate(names) if name.startswith(f"{block}."))
            if start and sides[names[start - 1]] == sides[stage]:
                return names[start - 1]
    return stage
