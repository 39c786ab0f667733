"""The class-conditional DCGAN that makes OOD images."""

import copy
from collections.abc import Callable
import torch
import torch.nn.functional as F
from torch import Tensor, nn

LATENT_SIZE = 10


def initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
        nn.init.normal_(layer.weight, 0.0, 0.02)
    elif isinstance(layer, nn.BatchNorm2d):
        nn.init.normal_(layer.weight, 1.0, 0.02)


class Generator(nn.Module):
    def __init__(self, channels: int, classes: int, width: int) -> None:
        super().__init__()
        self.classes = classes
        self.layers = nn.Sequential(
            nn.ConvTranspose2d(LATENT_SIZE + classes, 8 * width, 4, 1, 0, bias=False),
            nn.BatchNorm2d(8 * width),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(8 * width, 4 * width, 4, 2, 1, bias=False),
            nn.BatchNorm2d(4 * width),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(4 * width, 2 * width, 4, 2, 1, bias=False),
            nn.BatchNorm2d(2 * width),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(2 * width, channels, 4, 2, 1, bias=False),
            nn.Sigmoid(),
        )
        self.apply(initialise)

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        codes = torch.cat([latents, F.one_hot(labels, self.classes).to(latents.dtype)], dim=1)
        return self.layers(codes[:, :, None, None])

    def frozen(self) -> Callable[[Tensor, Tensor], Tensor]:
        """A snapshot in eval mode, without gradients."""
        return copy.deepcopy(self).eval().requires_grad_(False)


class Discriminator(nn.Module):
    def __init__(self, channels: int, classes: int, width: int) -> None:
        super().__init__()
        self.classes = classes
        self.layers = nn.Sequential(
            nn.Conv2d(channels + classes, 2 * width, 4, 2, 1, bias=False),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(2 * width, 4 * width, 4, 2, 1, bias=False),
            nn.BatchNorm2d(4 * width),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(4 * width, 8 * width, 4, 2, 1, bias=False),
            nn.BatchNorm2d(8 * width),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(8 * width, 1, 4, 1, 0, bias=False),
        )
        self.apply(initialise)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        planes = F.one_hot(labels, self.classes).to(images.dtype)[:, :, None, None].expand(-1, -1, 32, 32)
        return self.layers(torch.cat([images, planes], dim=1)).flatten()


class GanTrainer:
    """The step of PyTorch's DCGAN tutorial, with labels."""

    def __init__(self, channels: int, classes: int, width: int, device: torch.device | str = "cpu") -> None:
        self.generator = Generator(channels, classes, width).to(device)
        self.discriminator = Discriminator(channels, classes, width).to(device)
        self.generator_optimizer = torch.optim.Adam(self.generator.parameters(), 2e-4, betas=(0.5, 0.999))
        self.discriminator_optimizer = torch.optim.Adam(self.discriminator.parameters(), 2e-4, betas=(0.5, 0.999))

    def step(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        ones = images.new_ones(len(images))
        zeros = images.new_zeros(len(images))
        latents = torch.randn(len(images), LATENT_SIZE, dtype=images.dtype, device=images.device)
        fakes = self.generator(latents, labels)

        self.discriminator_optimizer.zero_grad()
        real_loss = F.binary_cross_entropy_with_logits(self.discriminator(images, labels), ones)
        real_loss.backward()
        fake_loss = F.binary_cross_entropy_with_logits(self.discriminator(fakes.detach(), labels), zeros)
        fake_loss.backward()
        self.discriminator_optimizer.step()

        self.generator_optimizer.zero_grad()
        generator_loss = F.binary_cross_entropy_with_logits(self.discriminator(fakes, labels), ones)
        generator_loss.backward()
        self.generator_optimizer.step()
        return (real_loss + fake_loss).detach(), generator_loss.detach()
