import itertools
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn

from bench import Basis, Selection
from bench.common.hashing import derive_seed
from bench.nets.gan import Generator
from bench.nets.lenet import LeNet
from bench.nets.pooled import Mlp
from bench.store.checkpoint import CheckpointFile
from bench.store.folder import Store
from bench.training import ood
from bench.training.batches import DeviceSamples, TrainingData
from bench.training.models import DerivedModel, TrainedModel
from bench.training.recipe import Recipe
from bench.training.timing import LEAST_REPEATS, WARM_UP, count_flops, measure
from bench.training.trainer import Trained, Trainer
from tests.benchmarks import baseline
from tests.support import shipped


def noise(count):
    return DeviceSamples(torch.randint(256, (count, 32, 32, 3), dtype=torch.uint8), torch.arange(count) % 4)


def test_an_epoch_is_the_textbook_loop_with_l2_adam():
    torch.manual_seed(0)
    images, ours, theirs = noise(40), LeNet((3, 32, 32), 4).double(), baseline.LeNet(3, 4).double()
    theirs.load_state_dict(ours.state_dict())
    ours.register_forward_pre_hook(lambda _, inputs: inputs[0].double())
    seeds, recipe = partial(derive_seed, 0, 0), Recipe(batch_size=16, lr=0.01, weight_decay=0.1)
    Trainer(shipped("ordinary"), ours, recipe, TrainingData(images, images, None), None, seeds).train_epoch(1)
    optimizer = torch.optim.Adam(theirs.parameters(), 0.01, weight_decay=0.1)
    for index in images.shuffled(seeds("order", 1)).split(16):
        optimizer.zero_grad()
        x = (images.stored[index].permute(0, 3, 1, 2) / 255).double()
        nn.functional.cross_entropy(theirs(x), images.labels[index]).backward()
        optimizer.step()
    torch.testing.assert_close(dict(ours.state_dict()), dict(theirs.state_dict()))


def test_each_selection_keeps_the_weights_of_its_best_epoch_and_ties_go_to_the_later():
    trained, net = Trained(), nn.Linear(1, 1, bias=False)
    for epoch, (auroc, nll) in enumerate([(0.9, 3), (0.7, 1), (0.9, 2), (0.8, 4)], start=1):
        net.weight.data.fill_(epoch)
        trained.add({"val_auroc": auroc, "val_nll": nll}, net)
    assert trained.chosen == {"paper": 3, "id-only": 2}
    assert {name: each["weight"].item() for name, each in trained.weights.items()} == trained.chosen


def test_accuracy_is_kept_on_request_and_survives_an_interruption(monkeypatch):
    monkeypatch.setenv("BENCH_CHECKPOINT_SECONDS", "0")
    accuracies, images = [0.5, 0.9, 0.9, 0.7, 0.8], noise(8)

    def trainer(epochs, further):
        recipe, seeds = Recipe(epochs=epochs, batch_size=4), partial(derive_seed, 0, 0)
        data, build = TrainingData(images, images, None), lambda *_: Mlp((3, 32, 32), 4)
        made = Trainer.for_new_net(shipped("ordinary"), build, recipe, data, None, seeds, None, ["id-only", *further])
        made.validate = lambda epoch: {"val_accuracy": accuracies[epoch - 1], "val_nll": -epoch}
        return made

    checkpoint = CheckpointFile(Store(Path("out")), "fit", pytest.fail)
    trainer(4, [Selection.ACCURACY]).fit(checkpoint=checkpoint)
    resumed, third = trainer(5, [Selection.ACCURACY]).fit(checkpoint=checkpoint), trainer(3, []).fit()
    assert (resumed.chosen, third.chosen) == ({"id-only": 5, "accuracy": 3}, {"id-only": 3})
    torch.testing.assert_close(resumed.weights["accuracy"], third.weights["id-only"], rtol=0, atol=0)


def test_a_small_ood_set_is_used_whole_before_it_repeats():
    images = DeviceSamples(torch.arange(5, dtype=torch.uint8).view(5, 1, 1, 1), torch.zeros(5))
    batches = [(255 * x).round().flatten().tolist() for x in ood.stored(images)([4, 4, 3], 0)]
    drawn = [value for batch in batches for value in batch]
    assert [len(batch) for batch in batches] == [4, 4, 3]
    assert sorted(drawn[:5]) == sorted(drawn[5:10]) == [0, 1, 2, 3, 4]


def test_ood_latents_lie_on_the_protocols_sphere():
    latents = ood.far_latents(4000, 8.0, torch.Generator().manual_seed(0))
    torch.testing.assert_close((latents**2).sum(1), torch.full((4000,), 26.5 * 8))
    torch.testing.assert_close(latents.T.cov(), 21.2 * torch.eye(10), rtol=0, atol=1.5)


def test_generated_images_are_fresh_at_every_step_and_repeat_with_the_seed():
    source = ood.generated(Generator(1, 3, 2), torch.arange(3), 8.0)
    (first, second), (again, _) = source([4, 4], 7), source([4, 4], 7)
    assert torch.equal(first, again)
    assert not torch.equal(first, second)


class LazyDevice:
    """Work is queued at once, and takes its time only when it is waited for. The first calls are slow."""

    def __init__(self):
        self.now = self.queued = self.calls = 0

    def call(self):
        self.calls += 1
        self.queued += 1 if self.calls <= WARM_UP else 1 / 32

    def synchronise(self):
        self.now, self.queued = self.now + self.queued, 0


def test_timing_leaves_out_the_warm_up_and_waits_for_the_device():
    device = LazyDevice()
    assert measure([device.call], device.synchronise, lambda: device.now).tolist() == [[1 / 32] * LEAST_REPEATS]


def test_a_slow_network_is_timed_with_few_repeats():
    ticks = itertools.count(step=10)
    assert measure([lambda: None], lambda: None, lambda: next(ticks)).tolist() == [[10] * 3]


def test_flops_are_the_textbooks(small_demo):
    lenet = 2 * (28 * 28 * 6 * 25 + 10 * 10 * 16 * 150 + 400 * 120 + 120 * 84 + 84 * 5)
    flops = {run.spec.row: run.timing["flops"] for run in small_demo.runs if run.spec.seed == 0}
    assert (flops["ae-dnn-gen"], flops["ensembles"], flops["dropout"]) == (lenet, 3 * lenet, 4 * (lenet + 2 * 84))


def test_flops_include_a_gradient_that_prediction_takes():
    plain = TrainedModel(shipped("ordinary"), Mlp((1, 4, 4), 3).requires_grad_(False))
    odin, x = DerivedModel(shipped("odin"), Basis([plain], 3)), torch.rand(1, 1, 4, 4)
    assert count_flops(odin, x) == 3 * count_flops(plain, x) == 3 * 2 * (16 * 50 + 50 * 50 + 50 * 3)


@pytest.mark.gpu
def test_timing_on_a_gpu_includes_the_queued_work():
    matrix = torch.ones(8192, 8192, device="cuda")
    idle = []
    measure(
        [lambda: matrix @ matrix], torch.cuda.synchronize, lambda: idle.append(torch.cuda.current_stream().query()) or 0
    )
    assert idle
    assert all(idle)
