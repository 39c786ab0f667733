"""LeNet-5 (LeCun et al., 1998) with ReLU and max-pooling, for 32×32 images."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.common.errors import BenchError
from bench.core.backbone import Backbone
from bench.nets.kernels.conv_pool import DTYPES, conv_relu_pool

# On fewer images than this, preparing the rewritten convolutions costs more than they save.
_MIN_BATCH = 8
# Images that `sample` takes through the first convolution together.
_STEM_BATCH = 256
# Pairs of an image and a pass that `sample` holds at once.
_CPU_SAMPLES = 1024
_GPU_SAMPLES = 32768
_GEOMETRY = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class LeNet(Backbone):
    """Three convolutions and two linear layers. Dropout takes channels after each pool, and units before each linear.

    On a CPU the convolutions are rewritten, as long as no layer has been hooked, changed or replaced.
    """

    def __init__(self, shape: tuple[int, int, int], outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        if tuple(shape[1:]) != (32, 32):
            raise BenchError(
                f"LeNet takes 32×32 images, not {shape[1]}×{shape[2]}. Resize them, or use another backbone."
            )
        self.conv1 = nn.Conv2d(shape[0], 6, 5)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.conv3 = nn.Conv2d(16, 120, 5)
        self.fc1 = nn.Linear(120, 84)
        self.head = nn.Linear(84, outputs)
        self.drop_channels = nn.Dropout2d(dropout)
        self.drop_units = nn.Dropout(dropout)
        self._as_built = self._layers()

    def features(self, x: Tensor) -> Tensor:
        if not self._rewrites(x):
            return self._plain_tail(self._stem(x))
        for conv in (self.conv1, self.conv2):
            x = self.drop_channels(_conv_relu_pool(conv, x))
        return self._dense(x.flatten(1))

    def sample(self, x: Tensor, passes: int) -> Tensor:
        """As `Backbone.sample`, with the passes batched and all that precedes the first dropout computed once."""
        if self.reference_layers or self._layers() != self._as_built:
            return super().sample(x, passes)
        draw = self._sample_by_mixing if x.is_cpu else self._sample_by_repeating
        budget = _CPU_SAMPLES if x.is_cpu else _GPU_SAMPLES
        shares = [min(budget, passes - done) for done in range(0, passes, budget)]
        with self._dropout_on():
            blocks = [
                torch.cat([draw(stem, share) for share in shares], dim=1)
                for images in x.split(_STEM_BATCH)
                for stem in self._stem(images).split(budget // shares[0])
            ]
        return torch.cat(blocks).transpose(0, 1).contiguous()

    def _rewrites(self, x: Tensor) -> bool:
        plain = self.reference_layers or not x.is_cpu or torch.is_autocast_enabled("cpu")
        return not plain and x.dtype in DTYPES and x.shape[2:] == (32, 32) and self._layers() == self._as_built

    def _layers(self) -> list[object]:
        """All that the rewrites take for granted."""
        return [
            (type(layer), *(vars(layer).get(name) for name in _GEOMETRY), layer._parameters.get("bias") is None)
            for layer in (self.conv1, self.conv2, self.conv3, self.fc1, self.drop_channels, self.drop_units)
            if "forward" not in vars(layer) and not any(getattr(layer, name) for name in _HOOKS)
        ]

    def _stem(self, x: Tensor) -> Tensor:
        """All that precedes the first dropout: N×6×14×14."""
        if self._rewrites(x):
            return _conv_relu_pool(self.conv1, x)
        return F.max_pool2d(F.relu(self.conv1(x)), 2)

    def _plain_tail(self, stem: Tensor) -> Tensor:
        x = self.drop_channels(F.max_pool2d(F.relu(self.conv2(self.drop_channels(stem))), 2))
        x = self.drop_units(F.relu(self.conv3(x)).flatten(1))
        return self.drop_units(F.relu(self.fc1(x)))

    def _dense(self, x: Tensor) -> Tensor:
        # The kernel of conv3 covers its whole input, so it is a linear layer.
        x = self.drop_units(F.linear(x, self.conv3.weight.flatten(1), self.conv3.bias).relu_())
        return self.drop_units(self.fc1(x).relu_())

    def _channel_mask(self, like: Tensor, count: int, channels: int) -> Tensor:
        return self.drop_channels(like.new_ones(count, channels, 1, 1)).view(count, channels)

    def _sample_by_repeating(self, stem: Tensor, passes: int) -> Tensor:
        return self.head(self._plain_tail(stem.repeat_interleave(passes, dim=0))).unflatten(0, (len(stem), passes))

    def _sample_by_mixing(self, stem: Tensor, passes: int) -> Tensor:
        """N×passes×outputs. conv2 is linear in the mask, so a pass only mixes the six channels' contributions."""
        count, pairs = len(stem), len(stem) * passes
        kernels = self.conv2.weight.transpose(0, 1).reshape(6 * 16, 1, 5, 5)
        parts = F.conv2d(stem.contiguous(), kernels, groups=6)
        # With the place in the pooling window outermost, pooling is a maximum over four contiguous runs.
        parts = parts.view(count, 6, 16, 5, 2, 5, 2).permute(0, 1, 4, 6, 2, 3, 5).reshape(count, 6, 4 * 400)
        mixed = torch.bmm(self._channel_mask(stem, pairs, 6).view(count, passes, 6), parts)
        assert self.conv2.bias is not None
        bias = self.conv2.bias.repeat_interleave(25)
        maps = (mixed.view(pairs, 4, 400).amax(1) + bias).relu_().view(pairs, 16, 25)
        maps = maps * self._channel_mask(stem, pairs, 16)[:, :, None]
        return self.head(self._dense(maps.flatten(1))).unflatten(0, (count, passes))


def _conv_relu_pool(conv: nn.Conv2d, x: Tensor) -> Tensor:
    if len(x) < _MIN_BATCH:
        return F.max_pool2d(conv(x), 2).relu()
    assert conv.bias is not None
    return conv_relu_pool(x, conv.weight, conv.bias)
