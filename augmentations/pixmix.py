"""PixMix (Hendrycks et al., 2022): up to four additive or multiplicative mixes with complex pictures.

An image starts as itself or as a distorted copy. Each round mixes it with its picture, or with another distorted copy:

    x ← (a (2x − 1) + b (2x′ − 1) + 1) / 2    or    x ← (2x)^a (2x′)^b / 2,    clipped to [0, 1].

The distortions are the authors' thirteen. Their pictures are fractals and feature visualisations, of which they take
random crops. Ours are procedural, unless `pictures` names a folder, whose images are resized as the others are.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributions import Beta
from torch.nn.functional import affine_grid, conv2d, grid_sample

from bench import Augmentation, Batch, parameter


class PixMix(Augmentation):
    name = "pixmix"
    label = "PixMix"
    pictures: str = "syn"
    rounds: int = parameter(4, low=0, high=32)
    # The larger it is, the nearer a lies to 1 and b to 0.
    beta: float = parameter(3.0, low=0.1, high=100)
    severity: float = parameter(3.0, low=0.1, high=10)

    def augment(self, batch: Batch) -> Batch:
        return batch.map(lambda x: self.mixed(x, batch.pictures))

    def mixed(self, x: Tensor, pictures: Tensor) -> Tensor:
        # All is drawn on the CPU, so that choosing images reads nothing back from a GPU.
        rounds = torch.randint(self.rounds + 1, (len(x),))
        in_round = [(rounds > number).nonzero()[:, 0] for number in range(self.rounds)]
        x, every = x.contiguous(), torch.cat([torch.arange(len(x)), *in_round])
        copies = torch.cat([x, pictures.contiguous()[every[len(x) :]]])
        self.distort_half(copies, x, every)
        result, *others = copies.split([len(x), *map(len, in_round)])
        for rows, other in zip(in_round, others, strict=True):
            kinds = torch.randint(2, (len(rows),))
            for kind, mix in enumerate((added, multiplied)):
                chosen = (kinds == kind).nonzero()[:, 0]
                a, b = (each.to(x).view(-1, 1, 1, 1) for each in self.weights(len(chosen)))
                result[rows[chosen]] = mix(result[rows[chosen]], other[chosen], a, b).clamp_(0, 1)
        return result.contiguous(memory_format=torch.channels_last)

    def distort_half(self, copies: Tensor, x: Tensor, rows: Tensor) -> None:
        """Each of `copies` has an even chance to become its row of `x`, under one random distortion."""
        choices, signs = torch.randint(2 * len(DISTORTIONS), rows.shape), 2 * torch.randint(2, rows.shape) - 1
        levels = signs * (0.1 + (self.severity - 0.1) * torch.rand(rows.shape)) / 10
        for number, distort in enumerate(DISTORTIONS.values()):
            if len(chosen := (choices == number).nonzero()[:, 0]):
                copies[chosen] = distort(x[rows[chosen]], levels[chosen].to(x).view(-1, 1, 1, 1)).clamp(0, 1)

    def weights(self, count: int) -> tuple[Tensor, Tensor]:
        """Half of the mixes lead towards the other image, and half away from it."""
        first, second = Beta(1.0, self.beta).sample((2, count))
        signs = 2 * torch.randint(2, (count,)) - 1
        return 1 - signs * first, signs * second


def added(x: Tensor, other: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return a * x + b * other + (1 - a - b) / 2


def multiplied(x: Tensor, other: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Black stays black. The floors keep the logarithm and the exponential off their slow paths."""
    exponent = a * (2 * x).clamp_(min=1e-37).log_() + b * (2 * other).clamp_(min=1e-37).log_()
    return exponent.clamp_(-30, 30).exp_() / 2 * x.sign()


def warped(x: Tensor, *matrix: Tensor | float) -> Tensor:
    """The output at (u, v), which run from −1 to 1, is the input at this 2×3 matrix times (u, v, 1), or else black."""
    entries = [x.new_zeros(len(x), 1, 1, 1) + each for each in matrix]
    grid = affine_grid(torch.stack(entries, 1).view(-1, 2, 3), list(x.shape), align_corners=False)
    return grid_sample(x, grid, padding_mode="border", align_corners=False) * (grid.abs().amax(3) < 1)[:, None]


def rotated(x: Tensor, level: Tensor) -> Tensor:
    angle = (30 * level).trunc() * math.pi / 180
    return warped(x, angle.cos(), -angle.sin(), 0, angle.sin(), angle.cos(), 0)


def shift(x: Tensor, level: Tensor) -> Tensor:
    """By whole pixels."""
    return 2 * (level * x.shape[3] / 3).trunc() / x.shape[3]


def autocontrast(x: Tensor, _: Tensor) -> Tensor:
    low, high = x.amin((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
    return ((x - low) / (high - low)).where(high > low, x)


def equalised(x: Tensor, _: Tensor) -> Tensor:
    from torchvision.transforms.v2.functional import equalize

    return equalize((255 * x).round().byte()) / 255


def posterised(x: Tensor, level: Tensor) -> Tensor:
    step = 2 ** (4 + (4 * level.abs()).floor())
    return ((255 * x).round() / step).floor() * step / 255


def grey(x: Tensor) -> Tensor:
    return 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:] if x.shape[1] == 3 else x


def smoothed(x: Tensor) -> Tensor:
    kernel, result = x.new_ones(x.shape[1], 1, 3, 3), x.clone()
    result[..., 1:-1, 1:-1] = ((conv2d(x, kernel, padding=1, groups=x.shape[1]) + 4 * x) / 13)[..., 1:-1, 1:-1]
    return result


def enhanced(x: Tensor, without: Tensor, level: Tensor) -> Tensor:
    return without + (0.1 + 1.8 * level.abs()) * (x - without)


# Each takes images, and for each a level of up to ±1.
DISTORTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "autocontrast": autocontrast,
    "equalize": equalised,
    "posterize": posterised,
    "rotate": rotated,
    "solarize": lambda x, level: x.where((255 * x).round() < 256 - (256 * level.abs()).floor(), 1 - x),
    "shear_x": lambda x, level: warped(x, 1, 0.3 * level, 0.3 * level, 0, 1, 0),
    "shear_y": lambda x, level: warped(x, 1, 0, 0, 0.3 * level, 1, 0.3 * level),
    "translate_x": lambda x, level: warped(x, 1, 0, shift(x, level), 0, 1, 0),
    "translate_y": lambda x, level: warped(x, 1, 0, 0, 0, 1, shift(x, level)),
    "color": lambda x, level: enhanced(x, grey(x), level),
    "contrast": lambda x, level: enhanced(x, grey(x).mean((1, 2, 3), keepdim=True), level),
    "brightness": lambda x, level: enhanced(x, 0 * x, level),
    "sharpness": lambda x, level: enhanced(x, smoothed(x), level),
}
