"""Sets as people have them. Each gives the numbers of a plain pass, or a message."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torch.utils.data import DataLoader, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from bench import BenchError
from tests.live.helpers import Counted, assert_close, energy, evaluate
from tests.support import digit_folder


class Stream(data.IterableDataset):
    def __init__(self, x, y, generator=None):
        self.x, self.y, self.generator = x, y, generator

    def __iter__(self):
        return ((self.x[row], self.y[row]) for row in torch.randperm(len(self.x), generator=self.generator))


class Noisy(TensorDataset):
    def __getitem__(self, row):
        x, y = super().__getitem__(row)
        return x + 0.1 * torch.randn_like(x), y


class OwnLoop(DataLoader):
    def __iter__(self):
        return ((x.view(-1, 1, 8, 8), y) for x, y in super().__iter__())


def loader(x, y, **options):
    return DataLoader(TensorDataset(x, y), **{"batch_size": 50} | options)


IN_ORDER = {
    "arrays": lambda x, y: (x.double().numpy(), y.tolist()),
    "a list of two": lambda x, y: [x, y[:, None].float().squeeze(1)],
    "a column of labels": lambda x, y: (x, y[:, None]),
    "one-hot labels": lambda x, y: loader(x, torch.eye(6)[y]),
    "a data set": TensorDataset,
    "a list of samples": lambda x, y: list(zip(x, y.tolist(), strict=True)),
    "a list of batches": lambda x, y: list(loader(x, y)),
    "shuffled": lambda x, y: loader(x, y, shuffle=True, drop_last=True),
    "workers": lambda x, y: loader(x, y, shuffle=True, num_workers=1),
    "one at a time": lambda x, y: loader(x, y, batch_size=1),
    "weighted": lambda x, y: loader(x, y, sampler=data.WeightedRandomSampler(y + 1.0, 100)),
    "distributed": lambda x, y: loader(x, y, sampler=data.DistributedSampler(x, 2, 0)),
    "a batch sampler": lambda x, y: loader(
        x, y, batch_size=1, batch_sampler=np.array_split(np.arange(len(x))[::-1], 5)
    ),
    "its own loop": lambda x, y: OwnLoop(TensorDataset(x.flatten(1), y), 50),
    "with an index": lambda x, y: DataLoader(TensorDataset(x, y, torch.arange(len(x))), 50),
    "dicts": lambda x, y: DataLoader([{"age": 3, "image": a, "label": b} for a, b in zip(x, y, strict=True)], 50, True),
}


@pytest.fixture(scope="module")
def odin(digits):
    return evaluate(digits.model, "odin", test=digits.test).predictions("odin").score


@pytest.mark.parametrize("form", IN_ORDER)
def test_every_sample_is_scored_once_in_its_place(digits, odin, form):
    x, y = digits.test
    results = evaluate(digits.model, ["energy", "odin"], test=IN_ORDER[form](x, y))
    made = results.predictions("energy")
    assert made.labels.tolist() == y.tolist() and made.ids.tolist() == list(range(len(y)))
    assert_close(made.score, energy(digits.model(x)))
    assert_close(results.predictions("odin").score, odin, 1e-8)


def test_a_sampler_chooses_its_subset(digits):
    (x, y), rows = digits.test, list(range(0, 200, 3))
    made = evaluate(
        digits.model, test=loader(x, y, sampler=data.SubsetRandomSampler(rows), drop_last=True)
    ).predictions("energy")
    assert made.ids.tolist() == rows
    assert_close(made.score, energy(digits.model(x[rows])))


def test_a_stream_keeps_labels_and_scores_together_in_a_second_pass(digits, odin):
    x, y = digits.test
    results = evaluate(
        digits.model, ["energy", "odin"], test=DataLoader(Stream(x, y), 50, num_workers=2, drop_last=True)
    )
    ours, theirs = results.predictions("energy").score.argsort(), energy(digits.model(x)).argsort()
    assert results.predictions("odin").labels[ours].tolist() == y[theirs].tolist()
    assert_close(results.predictions("odin").score[ours], odin[theirs], 1e-8)


@pytest.mark.parametrize("form", [lambda x, y: iter(loader(x, y)), lambda x, y: Stream(x, y, torch.Generator())])
def test_a_set_that_cannot_be_repeated_serves_the_rows_on_features(digits, form):
    results = evaluate(digits.model, test=form(*digits.test))
    assert_close(np.sort(results.predictions("energy").score), np.sort(energy(digits.model(digits.test[0]))))
    with pytest.raises(BenchError, match="test"):
        results.add("odin")


def test_random_augmentation_is_named_and_is_the_same_with_any_workers(digits):
    def with_workers(count):
        with pytest.warns(UserWarning, match="train"):
            train = DataLoader(Noisy(*digits.train), 50, num_workers=count)
            return evaluate(digits.model, ["knn", "mahalanobis-layers"], train=train, test=digits.test)

    alone, helped = with_workers(0), with_workers(1)
    assert alone.frame.equals(helped.frame)
    assert [role for role, each in alone.comparisons[0].data.sets.items() if each.caveat] == ["train"]


def test_ood_sets_need_no_labels_and_may_be_grouped(digits):
    x = digits.eights
    forms = {"bare": x, "minus": loader(x, torch.full([len(x)], -1)), "own": (x, torch.full([len(x)], 77))}
    ood = {"near": forms, "far": {"tuples": DataLoader(TensorDataset(x), 50), "tensors": DataLoader(x, 50)}}
    results = evaluate(digits.model, test=digits.test, ood=ood, shifted={"dim": (digits.val[0] / 2, digits.val[1])})
    for name in (*forms, "tuples", "tensors"):
        made = results.predictions("energy", f"test-ood:{name}")
        assert_close(made.score, energy(digits.model(x)))
        assert set(made.labels) == {-1}
    assert results.table()["auroc:near"].item() == pytest.approx(results.table()["auroc:bare"].item())
    assert_close(results.predictions("energy", "test-shift:dim").score, energy(digits.model(digits.val[0] / 2)))


def test_folders_give_their_files_and_are_matched_by_class_name(digits):
    steps = [transforms.Grayscale(), transforms.ToTensor(), transforms.Normalize(0.3 * 240 / 255, 0.4 * 240 / 255)]
    val = ImageFolder(digit_folder("val", {f"c{k}": k for k in range(6)}), transforms.Compose(steps))
    test = ImageFolder(digit_folder("test", {"c2": 2, "c5": 5}, start=20), val.transform)
    results = evaluate(digits.model, val=val, test=DataLoader(data.Subset(test, range(10, 30)), 8, True))
    made = results.predictions("energy")
    assert made.labels.tolist() == [2] * 10 + [5] * 10 and results.comparisons[0].data.class_names == val.classes
    assert_close(made.score, energy(digits.model(torch.stack([val.transform(Image.open(each)) for each in made.ids]))))
    augmented = ImageFolder("val", transforms.Compose([*steps, transforms.RandomErasing(1)]))
    with pytest.raises(BenchError, match="120"):
        evaluate(digits.model, train=augmented, test=val)
    for unfit in (test, ImageFolder("val"), val + test):
        with pytest.raises(BenchError):
            evaluate(digits.model, test=unfit)


def test_a_batchs_own_ids_and_groups_are_kept(digits):
    x, y = digits.test
    samples = [{"x": x[at], "y": y[at], "id": f"s{at}", "group": f"g{at // 10}"} for at in range(100)]
    made = evaluate(digits.model, test=samples).predictions("energy")
    assert made.ids.tolist() == [each["id"] for each in samples]
    assert len(set(made.groups)) == 10 and len(set(made.groups[:10])) == 1


class Lottery(data.Sampler):
    def __iter__(self):
        return iter(torch.randperm(200)[:100].tolist())


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __iter__(self):
        return iter(self.inner)


REFUSED = {
    "val is test": lambda x, y: {"val": (same := (x, y)), "test": same},
    "val is a shuffled test": lambda x, y: {"val": (x.flip(0)[:100], y.flip(0)[:100]), "test": (x, y)},
    "val_ood is ood": lambda x, y: {"val_ood": -x, "ood": -x, "test": (x, y)},
    "ood is test": lambda x, y: {"ood": x, "test": (x, y)},
    "OOD labels in test": lambda x, y: {"test": (x, y - 1)},
    "labels from 1": lambda x, y: {"test": (x, y + 1)},
    "no labels": lambda x, y: {"test": x},
    "soft labels": lambda x, y: {"test": (x, torch.rand(len(x), 6))},
    "a list of loaders": lambda x, y: {"test": (x, y), "ood": [loader(-x, y), loader(2 * x, y)]},
    "texts": lambda x, y: {"test": (["a", "b"], [0, 1])},
    "empty": lambda x, y: {"test": (x, y), "ood": x[:0]},
    "not finite": lambda x, y: {"test": (x.index_fill(0, torch.tensor(270), torch.nan), y)},
    "a random subset": lambda x, y: {"test": loader(x, y, sampler=Lottery())},
    "a wrapper drops": lambda x, y: {"test": Wrapper(loader(x, y, drop_last=True))},
    "two members could be labels": lambda x, y: {"test": TensorDataset(x, y % 2, y)},
    "the same, one at a time": lambda x, y: {"test": DataLoader(TensorDataset(x, y % 2, y))},
    "its own loop drops": lambda x, y: {"test": OwnLoop(TensorDataset(x, y), 50, drop_last=True)},
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_would_give_wrong_numbers_is_refused(digits, case):
    with pytest.raises(BenchError):
        evaluate(digits.model, **REFUSED[case](*digits.test))


def test_a_few_shared_samples_are_counted_and_still_scored(digits):
    x, y = digits.test
    val = tuple(torch.cat([own, each[:3]]) for own, each in zip(digits.val, (x, y), strict=True))
    results = evaluate(digits.model, val=val, test=(x, y))
    assert results.comparisons[0].data.overlaps == [("val", "test", 3)]
    assert len(results.predictions("energy").score) == len(x)


def test_a_collate_function_that_sorts_leaves_each_sample_its_id(digits):
    def by_ink(samples):
        return data.default_collate(sorted(samples, key=lambda each: each[0].sum()))

    (x, y), test = digits.test, Counted(*digits.test)
    made = evaluate(digits.model, test=DataLoader(test, 50, collate_fn=by_ink)).predictions("energy")
    assert_close(made.score, energy(digits.model(x[made.ids])))
    assert made.labels.tolist() == y.tolist() and test.reads == len(test)


def test_streams_of_batches_and_lists_of_images_are_read_once(digits):
    class Batched(data.IterableDataset):
        def __iter__(self):
            return iter(loader(*digits.test))

    results = evaluate(digits.model, test=DataLoader(Batched(), None, num_workers=2), ood=list(digits.eights))
    assert [len(results.predictions("energy", each).ids) for each in ("test", "ood")] == [293, len(digits.eights)]


def test_two_sets_of_noise_differ(digits):
    blank = torch.zeros(40, 1, 8, 8), torch.zeros(40)
    with pytest.warns(UserWarning):
        results = evaluate(digits.model, test=digits.test, ood=Noisy(*blank), val_ood=Noisy(*blank))
    assert not results.comparisons[0].data.overlaps


def test_a_set_that_is_normalised_differently_is_named(digits):
    plain = (0.4 * digits.eights + 0.3).clamp(0, 1)
    with pytest.warns(UserWarning) as raised:
        results = evaluate(digits.model, test=digits.test, ood={"plain": plain, "bytes": 255 * plain, **digits.ood})
    named = [role.ood_set for role, each in results.comparisons[0].data.sets.items() if each.caveat]
    assert named == ["plain", "bytes"] and len(raised) == 2
