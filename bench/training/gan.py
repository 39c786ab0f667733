"""Trains the pair's GAN, which all seeds and methods share."""

import math
from collections.abc import Callable
from functools import partial

import torch

from bench.common.errors import BenchError
from bench.common.hashing import derive_seed
from bench.nets.gan import LATENT_SIZE, GanTrainer, Generator
from bench.training.batches import Batches
from bench.training.resuming import Checkpoint, State
from bench.training.state import Parts, capture, restore

gan_seeds = partial(derive_seed, 0, 0, "gan")


def train_gan(
    train: Batches,
    classes: int,
    width: int,
    epochs: int,
    batch_size: int,
    on_epoch: Callable[[dict[str, float]], None],
    checkpoint: Checkpoint,
) -> tuple[Generator, list[dict[str, float]]]:
    torch.manual_seed(gan_seeds("weights"))
    trainer = GanTrainer(next(train.batches()).shape[1], classes, width, train.device)
    parts: Parts = vars(trainer)
    history = []
    if saved := checkpoint.read():
        restore(parts, saved.groups)
        history = saved.notes["history"]
    for epoch in range(len(history) + 1, epochs + 1):
        torch.manual_seed(gan_seeds("noise", epoch))
        indices = train.shuffled(gan_seeds("order", epoch)).split(batch_size)
        losses = torch.stack([torch.stack(trainer.step(train.take(index), train.labels[index])) for index in indices])
        discriminator, generator = losses.mean(0).tolist()
        if not math.isfinite(discriminator + generator):
            raise BenchError(f"the GAN's loss is not finite in epoch {epoch}. Try another `gan.batch_size`.")
        history.append({"epoch": epoch, "discriminator_loss": discriminator, "generator_loss": generator})
        checkpoint.offer(lambda: State(capture(parts), {"history": history}))
        on_epoch(history[-1])
    return trainer.generator, history


def ordinary_samples(generator: Generator, count: int, device: torch.device) -> torch.Tensor:
    """From the prior, with the classes in turn."""
    latents = torch.randn(count, LATENT_SIZE, generator=torch.Generator().manual_seed(gan_seeds("pictures")))
    return generator.frozen()(latents.to(device), torch.arange(count, device=device) % generator.classes)
