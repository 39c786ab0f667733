"""The optimisers, schedules and padded crops, against PyTorch's and torchvision's own."""

import copy
from functools import partial

import pytest
import torch
from torch import nn, optim

from bench import Batch
from bench.common.hashing import derive_seed
from bench.nets.pooled import Mlp
from bench.training.augment import draw_shifts, shifted
from bench.training.batches import DeviceSamples, TrainingData
from bench.training.optimizers import learning_rate
from bench.training.recipe import Recipe
from bench.training.trainer import Trainer
from tests.support import shipped


@pytest.mark.parametrize(
    ("name", "make"), [("sgd", partial(optim.SGD, momentum=0.9, nesterov=True)), ("adamw", optim.AdamW)]
)
def test_training_is_pytorchs_loop_with_a_cosine_at_each_batch(name, make):
    torch.manual_seed(0)
    images, net = DeviceSamples(torch.rand(12, 2, 2, 1).double(), torch.arange(12) % 3), Mlp((1, 2, 2), 3).double()
    theirs, seeds = copy.deepcopy(net), partial(derive_seed, 0, 0)
    recipe = Recipe(epochs=2, batch_size=4, lr=0.1, optimizer=name, schedule="cosine", keep_last=True)
    trained = Trainer(shipped("ordinary"), net, recipe, TrainingData(images, images, None), None, seeds).fit()
    optimizer = make(theirs.parameters(), 0.1, weight_decay=1e-3)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, 6, 1e-6)
    for index in (index for epoch in (1, 2) for index in images.shuffled(seeds("order", epoch)).split(4)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(theirs(images.take(index)), images.labels[index]).backward()
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(trained.weights["last"], dict(theirs.state_dict()))


def test_a_warm_up_rises_to_the_rate_from_which_the_cosine_falls():
    recipe = Recipe(epochs=3, lr=1.0, schedule="cosine", warmup_epochs=1)
    rates = [learning_rate(recipe, step, 2) for step in range(6)]
    assert rates == pytest.approx([0.5, 1, 1, 0.85355, 0.5, 0.14645], abs=1e-5)


def test_padded_crops_are_all_the_windows_of_the_image_on_black():
    image = 1 + torch.arange(16.0).view(1, 4, 4)
    padded = nn.functional.pad(image, (1, 1, 1, 1))
    crops = shifted(image.expand(200, 1, 4, 4), draw_shifts(Recipe(pad=1), (4, 4), 200, torch.manual_seed(0)), pad=1)
    windows = [padded[:, top : top + 4, left : left + 4] for top in range(3) for left in range(3)]
    assert torch.equal(crops.unique(dim=0), torch.stack(windows).unique(dim=0))


def test_bf16_runs_the_layers_in_bf16_and_the_loss_and_the_weights_in_float32():
    net, types = Mlp((1, 2, 2), 2), []
    net.hidden[0].register_forward_hook(lambda _, __, output: types.append(output.dtype))
    trainer = Trainer(shipped("edl"), net, Recipe(precision="bf16"), None, None, None)
    batch = Batch(torch.rand(8, 1, 2, 2), torch.arange(8) % 2)
    exact = trainer.method.loss(net, batch).item()
    assert trainer.step(batch)["train_loss"].item() == pytest.approx(exact, rel=0.01)
    assert types == [torch.float32, torch.bfloat16]
    assert {each.dtype for each in net.parameters()} == {torch.float32}
