"""The networks as a textbook prints them: what the benchmarks time against, and the tests' independent answer.

Nothing here comes from `bench`.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LATENT_SIZE = 10


class LeNet(nn.Module):
    def __init__(self, channels: int, outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, 6, 5)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.conv3 = nn.Conv2d(16, 120, 5)
        self.fc1 = nn.Linear(120, 84)
        self.head = nn.Linear(84, outputs)
        self.drop_channels = nn.Dropout2d(dropout)
        self.drop_units = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = self.drop_channels(F.max_pool2d(F.relu(self.conv1(x)), 2))
        x = self.drop_channels(F.max_pool2d(F.relu(self.conv2(x)), 2))
        x = self.drop_units(F.relu(self.conv3(x)).flatten(1))
        x = self.drop_units(F.relu(self.fc1(x)))
        return self.head(x)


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
