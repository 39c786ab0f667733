"""Named parts of a loss, `batch.index`, parameter groups and augmentations, in the trainer itself."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from bench import Augmentation, BenchError, SoftmaxMethod
from bench.common.hashing import derive_seed
from bench.nets.pooled import Mlp
from bench.training import ood
from bench.training.augment import Augmenter
from bench.training.batches import TrainingData
from bench.training.recipe import Recipe
from bench.training.stacking import fit_together
from bench.training.trainer import Trainer
from bench.workflows.authoring.toy_fit import FirstEpoch
from tests.support import shipped, vectors

COUNT = 20
# A sample's first value is its row.
TRAIN = vectors(torch.stack([torch.arange(COUNT), torch.arange(COUNT) % 3], 1), torch.arange(COUNT) % 3)


def trainer(method, seed=0, augmenter=None, **recipe):
    recipe, data = Recipe(**{"epochs": 3, "batch_size": 8} | recipe), TrainingData(TRAIN, TRAIN, None)
    outliers = ood.stored(vectors(-torch.ones(5, 2))) if method.ood != "none" else None
    seeds = partial(derive_seed, seed, 0)
    return Trainer.for_new_net(method, lambda *_: Mlp((2, 1, 1), 3), recipe, data, outliers, seeds, augmenter=augmenter)


class Parts(SoftmaxMethod):
    def loss(self, net, batch):
        parts = {"classes": cross_entropy(net(batch.x), batch.y), "size": net.head.weight.square().sum()}
        return parts | ({"first step": torch.tensor(6.0)} if batch.step == 1 else {})


class Summed(Parts):
    def loss(self, net, batch):
        return sum(super().loss(net, batch).values())


def test_parts_train_as_their_sum_does_and_their_means_add_up():
    parts, summed = trainer(Parts()).fit(), trainer(Summed()).fit()
    torch.testing.assert_close(parts.weights, summed.weights, rtol=0, atol=0)
    for ours, theirs in zip(parts.history, summed.history, strict=True):
        named = [value for name, value in ours.items() if name.startswith("train_loss/")]
        assert ours["train_loss"] == theirs["train_loss"] == pytest.approx(sum(named))
    assert [each.get("train_loss/first step") for each in parts.history] == [2, None, None]


@pytest.mark.parametrize("loss", [{}, {"a": 1.0}, {"a": torch.ones(2)}, [torch.ones(())], None])
def test_a_loss_that_is_no_number_is_refused(loss):
    wrong = type("Wrong", (SoftmaxMethod,), {"loss": lambda *_: loss})
    with pytest.raises(BenchError):
        trainer(wrong()).fit()


class Counting(SoftmaxMethod):
    def adapt(self, net):
        net.register_buffer("sums", torch.empty(0))
        return net

    def after_step(self, net, batch):
        if not len(net.sums):
            net.sums = batch.x.new_zeros(batch.train_size)
        net.sums[batch.index] += batch.x[:, 0, 0, 0]


def test_the_index_is_each_samples_row_and_state_by_row_survives_a_resume():
    checkpoint = FirstEpoch()
    for _ in range(2):
        (made := trainer(Counting())).fit(checkpoint=checkpoint)
        assert made.net.sums.tolist() == [3 * row for row in range(COUNT)]


class Grouped(SoftmaxMethod):
    def parameter_groups(self, net):
        return [
            {"params": net.head.weight, "lr": 0.02, "weight_decay": 0},
            {"params": net.hidden[0].parameters(), "lr_factor": 0.1},
        ]

    def loss(self, net, batch):
        return {"by row": (cross_entropy(net(batch.x), batch.y, reduction="none") * batch.index).mean() / COUNT}


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_groups_train_as_pytorchs_own_do_under_its_scheduler(optimizer):
    ours = trainer(Grouped(), optimizer=optimizer, lr=0.005, weight_decay=0.1, batch_size=COUNT, warmup_epochs=3)
    net = copy.deepcopy(ours.net)
    groups = [
        {"params": [net.head.weight], "lr": 0.02, "weight_decay": 0},
        {"params": net.hidden[0].parameters(), "lr": 0.0005},
        {"params": [net.head.bias, *net.hidden[1].parameters()]},
    ]
    make = partial(torch.optim.SGD, momentum=0.9, nesterov=True) if optimizer == "sgd" else torch.optim.Adam
    theirs = make(groups, lr=0.005, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LambdaLR(theirs, lambda step: (step + 1) / 3)
    for _ in range(3):
        theirs.zero_grad()
        losses = cross_entropy(net(next(TRAIN.batches())), TRAIN.labels, reduction="none")
        (losses * torch.arange(COUNT) / COUNT).mean().backward()
        theirs.step()
        schedule.step()
    ours.fit()
    torch.testing.assert_close(ours.net.state_dict(), net.state_dict())


def test_groups_parts_and_the_index_are_the_same_in_a_stack_and_after_a_resume():
    alone, checkpoint = [trainer(Grouped(), seed).fit() for seed in range(2)], FirstEpoch()
    resumed = [trainer(Grouped()).fit(checkpoint=checkpoint) for _ in range(2)][1]
    together = fit_together({trainer(Grouped(), seed): None for seed in range(2)})
    for ours, theirs in zip([*together, resumed], [*alone, alone[0]], strict=True):
        torch.testing.assert_close((ours.weights, ours.history), (theirs.weights, theirs.history), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "groups",
    [
        lambda net: [{"params": net.head.parameters(), "weight_decy": 0}],
        lambda net: [{"params": net.head.parameters()}, {"params": net.parameters()}],
        lambda net: [{"params": nn.Linear(1, 1).parameters()}],
        lambda net: net.parameters(),
    ],
)
def test_groups_that_would_be_ignored_are_refused(groups):
    wrong = type("Wrong", (SoftmaxMethod,), {"parameter_groups": lambda _, net: groups(net)})
    with pytest.raises(BenchError):
        trainer(wrong())


class Noisy(Augmentation):
    def augment(self, batch):
        return batch.map(lambda x: x + batch.pictures + torch.rand_like(x))


NOISY = Augmenter(Noisy(), ood.stored(vectors(torch.full((3, 2), 100))))


def test_an_augmentation_reaches_the_samples_and_the_outliers_with_its_pictures():
    made = trainer(shipped("outlier_exposure"), augmenter=NOISY)
    batches = list(made.steps(1, made.optimizer, made.sizes, made.draws(1)))
    assert sorted(row for each in batches for row in each.index.tolist()) == list(range(COUNT))
    for batch in batches:
        assert batch.x[:, 0, 0, 0].floor().tolist() == (100 + batch.index).tolist()
        assert batch.x_ood.floor().unique().tolist() == [99]


def test_an_augmented_fit_resumes_to_the_same_bits_and_is_not_stacked():
    checkpoint = FirstEpoch()
    whole, resumed = (trainer(Summed(), augmenter=NOISY).fit(checkpoint=checkpoint) for _ in range(2))
    assert whole.history == resumed.history != trainer(Summed()).fit().history
    with pytest.raises(BenchError):
        fit_together({trainer(Summed(), seed, NOISY): None for seed in range(2)})


@pytest.mark.parametrize(
    "augment", [lambda batch: batch.x, lambda batch: batch.replace(x=batch.x[1:]), lambda batch: batch.pictures]
)
def test_an_augmentation_that_gives_no_whole_batch_is_refused(augment):
    wrong = type("Wrong", (Augmentation,), {"augment": staticmethod(augment)})
    with pytest.raises(BenchError):
        trainer(Summed(), augmenter=Augmenter(wrong())).fit()
