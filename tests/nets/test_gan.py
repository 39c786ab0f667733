import pytest
import torch

from bench.nets.gan import LATENT_SIZE, GanTrainer
from tests.benchmarks import baseline

CLASSES = 5
WIDTH = 2
LABELS = torch.arange(12) % CLASSES

pytestmark = pytest.mark.parametrize("channels", [1, 3])


def trained(trainer_class, channels, steps, dtype=torch.float32):
    torch.manual_seed(0)
    trainer = trainer_class(channels, CLASSES, WIDTH, torch.device("cpu"))
    trainer.generator.to(dtype)
    trainer.discriminator.to(dtype)
    losses = [trainer.step(torch.rand(len(LABELS), channels, 32, 32, dtype=dtype), LABELS) for _ in range(steps)]
    return trainer, losses


def outcome(trainer, losses):
    return losses, trainer.generator.state_dict(), trainer.discriminator.state_dict()


def test_steps_give_the_textbooks_losses_weights_and_statistics(channels):
    # In float64, since Adam turns the rounding error of a gradient near zero into a whole step.
    ours = outcome(*trained(GanTrainer, channels, 3, torch.float64))
    theirs = outcome(*trained(baseline.GanTrainer, channels, 3, torch.float64))
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-10)


def test_steps_repeat_bit_for_bit(channels):
    first, second = (outcome(*trained(GanTrainer, channels, 2)) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("training", [False, True])
def test_both_networks_match_the_textbook_in_float32(channels, training):
    ours, theirs = (trained(trainer_class, channels, 0)[0] for trainer_class in (GanTrainer, baseline.GanTrainer))
    latents = torch.randn(len(LABELS), LATENT_SIZE)
    images = theirs.generator.train(training)(latents, LABELS)
    torch.testing.assert_close(ours.generator.train(training)(latents, LABELS), images)
    torch.testing.assert_close(
        ours.discriminator.train(training)(images, LABELS), theirs.discriminator.train(training)(images, LABELS)
    )


def test_the_frozen_generator_is_a_snapshot_in_eval_mode(channels):
    # Enough steps for batch norm's statistics to leave their initial values far behind.
    trainer, _ = trained(GanTrainer, channels, 25)
    textbook = baseline.Generator(channels, CLASSES, WIDTH).eval()
    textbook.load_state_dict(trainer.generator.state_dict())
    generate = trainer.generator.frozen()
    assert trainer.generator.training
    trainer.step(torch.rand(len(LABELS), channels, 32, 32), LABELS)

    latents = 5 * torch.randn(len(LABELS), LATENT_SIZE)
    images = generate(latents, LABELS)
    assert not images.requires_grad
    torch.testing.assert_close(images, textbook(latents, LABELS))
