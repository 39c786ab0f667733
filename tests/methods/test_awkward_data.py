"""Every method, from five images a class to a thousand classes. A new method joins these tests by itself."""

import copy
import re
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from torch import nn

from bench import Basis, BenchError, Derived, metrics
from bench.common.hashing import derive_seed
from bench.core.predictions import Predictions
from bench.nets.lenet import LeNet
from bench.nets.pooled import Pooled
from bench.plugins.registry import Registry
from bench.results.measures import AT_CHANCE, COLLAPSED, CONSTANT, UPSIDE_DOWN, collapse_of, score_fault
from bench.training import ood
from bench.training.batches import TrainingData
from bench.training.models import TrainedModel
from bench.training.predict import predict_set
from bench.training.recipe import Recipe
from bench.training.trainer import Trainer
from tests.support import clusters, derived, head_only, planned, scores, shipped, vectors

FOUND = {found.file.stem: found.plugin for found in Registry().methods.values()}
DERIVED = [file for file, plugin in FOUND.items() if issubclass(plugin, Derived)]
SHAPES = {"five a class": (3, 5, 16), "more features than images": (3, 16, 128), "100 classes": (100, 5, 64)}
SHAPES |= {"1,000 classes": (1000, 5, 48)}
EVERY_SHAPE = pytest.mark.parametrize(
    "shape", [*list(SHAPES)[:3], pytest.param("1,000 classes", marks=pytest.mark.slow)]
)


@cache
def data(shape):
    return clusters(*SHAPES[shape])


def with_maps(model):
    """The same head, on a network whose two stages repeat the features over their pixels."""
    body = nn.Sequential(nn.Upsample(3), nn.Upsample(2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return TrainedModel(model.method, Pooled(body, model.net.head, 0.0).eval())


def auroc(model, known, unknown):
    return metrics.auroc(scores(model, known), scores(model, unknown))


# 1,000 classes fill the 48 features: no subspace is left to the unknown ones, and no few weights belong to a class.
LOWER_AUROC = {("residual", "1,000 classes"): 0.6, ("pnml", "1,000 classes"): 0.54, ("dice", "1,000 classes"): 0.54}


@EVERY_SHAPE
@pytest.mark.parametrize("file", DERIVED)
def test_a_derived_method_classifies_and_ranks_other_classes_higher(file, shape):
    parent, train, test, unknown = data(shape)
    model = derived(file, with_maps(parent) if FOUND[file].needs_maps else parent, train)
    known, others = (predict_set(model.predict, each, SHAPES[shape][0]) for each in (test, unknown))
    assert metrics.accuracy(known.probs, known.labels) > 0.9
    if file == "rankfeat":
        # These maps have rank one, so nothing is left of them, and the logits are the head's bias.
        np.testing.assert_allclose([known.score, others.score], -logsumexp(parent.net.head.bias), atol=1e-3)
    else:
        assert metrics.auroc(known.score, others.score) > LOWER_AUROC.get((file, shape), 0.65)


AMONG_MANY_CLASSES = {
    # At its default the KL term outweighs the squared error, and the accuracy at 100 classes is 0.09.
    "edl": {"kl_ceiling": 0.001},
    # A full matrix for each class would take minutes, and the gradient penalty slows the start.
    "duq": {"centroid_size": 8, "penalty": 0},
}
LOWER_ACCURACY = {
    # Its flows start much alike, and get only 30 steps here.
    ("posterior_network", "five a class"): 0.6,
    # These have 6 and 8 dimensions in which to tell the classes apart.
    ("posterior_network", "1,000 classes"): 0.45,
    ("duq", "1,000 classes"): 0.7,
    # The squared error hardly pulls on a class whose p is near 0. This is still 50 times chance.
    ("edl", "1,000 classes"): 0.05,
}


@EVERY_SHAPE
@pytest.mark.parametrize("file", sorted(FOUND.keys() - DERIVED))
def test_a_trained_method_learns(file, shape):
    (classes, _, width), (_, train, test, unknown) = SHAPES[shape], data(shape)
    params = AMONG_MANY_CLASSES.get(file, {}) if classes >= 100 else {}
    # At 1,000 classes those two have gradients so small that weight decay would keep them at chance.
    decay = 0 if params and classes == 1000 else 1e-3
    method, recipe = shipped(file, **params), Recipe(epochs=30, lr=0.02, weight_decay=decay)

    def build(extra, dropout):
        return Pooled(nn.Flatten(), nn.Linear(width, classes + extra), dropout)

    outliers = None if method.ood == "none" else ood.stored(unknown)
    trainer = Trainer.for_new_net(
        method, build, recipe, TrainingData(train, None, None), outliers, partial(derive_seed, 0, 0)
    )
    trainer.fit()
    known = predict_set(partial(method.validate, trainer.net.eval()), test, classes)
    assert metrics.accuracy(known.probs, known.labels) > LOWER_ACCURACY.get((file, shape), 0.85)


@pytest.mark.parametrize("size", [16, 38])
def test_k_follows_the_size_of_a_class_with_a_note(size):
    parent, train, test, unknown = clusters(3, size, 32)
    model = derived("knn", parent, train)
    assert auroc(model, test, unknown) > 0.95
    (note,) = model.basis.notes
    assert list(map(int, re.findall(r"\d+", note))) == [size // 8, 50, size]


def test_mahalanobis_with_as_many_images_as_features():
    parent, train, test, unknown = clusters(3, 22, 64, noise=1.5)
    assert auroc(derived("mahalanobis", parent, train), test, unknown) > 0.95


def like_a_transformers(size, width, classes=10):
    """Signed features whose variances fall off slowly. Those of other classes spread a little more."""
    random = np.random.RandomState(0)
    centres, scales = 0.6 * random.randn(2 * classes, width), np.arange(1, width + 1) ** -0.25

    def draw(count, first=0, spread=1):
        labels = np.arange(count) % classes
        return vectors(centres[first + labels] * scales + spread * scales * random.randn(count, width), labels)

    means = centres[:classes] * scales
    parent = head_only(means, -np.square(means).sum(1) / 2)
    return parent, draw(size), draw(200), draw(200, classes, 1.2)


@pytest.mark.parametrize(
    "file",
    [
        "rmds",
        "mahalanobis",
        "mahalanobis_unit",
        "knn",
        "nnguide",
        "she",
        "fdbd",
        "nci",
        "neco",
        "residual",
        "vim",
        "pnml",
    ],
)
def test_a_distance_is_the_right_way_up_on_few_wide_signed_features(file):
    parent, train, test, unknown = like_a_transformers(255, 768)
    assert auroc(derived(file, parent, train), test, unknown) > 0.8


def test_rmds_ignores_a_direction_in_which_the_classes_do_not_differ():
    parent, train, test, _ = like_a_transformers(100, 128)
    features, x = (each.stored.flatten(1).double().numpy() for each in (train, test))
    unseen = np.linalg.svd(features)[2][-1]
    model = derived("rmds", parent, train)
    np.testing.assert_allclose(scores(model, vectors(x + 10 * unseen)), scores(model, test), atol=1e-3)


def test_vims_residual_does_not_drown_the_energy_among_few_images():
    parent, train, test, _ = like_a_transformers(70, 128)
    state = derived("vim", parent, train).basis.state
    residuals = (test.stored.flatten(1) - state["origin"]) @ state["minor"]
    assert state["scale"] * residuals.norm(dim=1).mean() < 1.5 * train.map(parent.net).amax(1).mean()


def test_nnguides_bank_has_every_class_however_rare():
    labels = np.repeat([0, 1, 3], [3000, 200, 4])
    guides = derived("nnguide", head_only(np.eye(4)), vectors(np.eye(4)[labels], labels)).basis.state["guides"]
    assert guides.argmax(1).bincount().tolist() == [30, 10, 0, 4]


def test_a_constant_on_all_logits_does_not_reverse_neco_with_the_largest_logit():
    parent, train, test, unknown = clusters(5, 60, 32)
    lowered = head_only(parent.net.head.weight, parent.net.head.bias - 50)
    assert auroc(derived("neco", lowered, train, max_logit=True), test, unknown) > 0.9


def test_vim_leaves_a_residual_where_the_rank_is_below_its_dimension():
    parent, train, test, unknown = clusters(3, 5, 128)
    model = derived("vim", parent, train, principal=0.5)
    assert np.abs(scores(model, unknown)).max() < 1e3
    assert auroc(model, test, unknown) > 0.9


@pytest.mark.parametrize("file", [file for file in DERIVED if not FOUND[file].needs_maps])
def test_a_constant_on_all_logits_reverses_no_score(file):
    parent, train, test, unknown = clusters(5, 60, 32)
    lowered = head_only(parent.net.head.weight, parent.net.head.bias - 50)
    plain, moved = (auroc(derived(file, each, train), test, unknown) for each in (parent, lowered))
    assert moved > plain - 0.1


def test_react_keeps_the_signal_of_sparse_features():
    labels = np.arange(200) % 20
    known, parent = vectors(5 * np.eye(20)[labels], labels), head_only(np.eye(20))
    assert auroc(derived("react", parent, known), known, vectors(np.eye(20))) == 1


def test_odins_step_raises_the_confidence_however_high_it_is():
    model = derived("odin", head_only([[1, 0], [0, 1]]), vectors([[0, 0]]), temperature=1.0, step=0.5)
    np.testing.assert_allclose(np.log(scores(model, vectors([[30, 0], [40, 0]]))), [-31, -41], atol=1e-6)


def test_laplace_on_many_classes_is_factored_and_says_so():
    model = derived("laplace", *clusters(100, 5, 512)[:2])
    assert sum(each.nbytes for each in model.basis.state.values()) < 10e6
    assert "Kronecker" in "".join(model.basis.notes)


def test_the_temperature_stays_near_1_where_the_data_cannot_tell():
    val = vectors(2 * np.eye(2)[[0, 1] * 4], [0, 1] * 4)
    assert 0.8 < derived("temperature_scaling", head_only(np.eye(2)), val).basis.state["temperature"] <= 1


def test_a_row_derived_from_a_derived_one_sees_its_logits():
    parent, train, test, _ = clusters(4, 100, 8, noise=3)
    scaled = derived("temperature_scaling", parent, train)
    temperature, logits = scaled.basis.state["temperature"].item(), test.map(parent.net).numpy()
    assert abs(temperature - 1) > 0.2
    np.testing.assert_allclose(
        scores(derived("energy", scaled, train), test), -logsumexp(logits / temperature, 1), atol=1e-4
    )
    assert not Basis([scaled], 4).linear[0].allclose(parent.net.head.weight.double())


@pytest.mark.parametrize("row", ["knn", "energy", "laplace"])
def test_a_row_that_reads_one_network_is_refused_on_an_ensemble_at_planning(row):
    with pytest.raises(BenchError, match=rf"(?s){row}.*\b5\b"):
        planned(methods=row, set=f"{row}.of=ensembles")


def answering(answers, labels, classes):
    return Predictions(np.asarray(labels), np.eye(classes)[answers], np.zeros(len(labels)))


def test_chance_among_many_classes_and_one_answer_among_unequal_ones_are_flagged():
    labels, guesses = np.arange(2000) % 100, np.random.RandomState(0).randint(100, size=2000)
    assert collapse_of(answering(guesses, labels, 100)) == AT_CHANCE
    assert collapse_of(answering(np.where(np.arange(2000) < 300, labels, guesses), labels, 100)) == ""
    assert collapse_of(answering([0] * 605, [0] * 600 + [1] * 5, 2)) == COLLAPSED


def test_a_score_that_is_constant_or_upside_down_is_flagged_with_or_without_ood_images():
    def with_score(score):
        return Predictions(np.zeros(40, int), np.eye(2)[[0] * 30 + [1] * 10], np.asarray(score, float))

    rising = np.arange(40)
    assert score_fault(with_score(rising), with_score(rising + 20)) == score_fault(with_score(rising), None) == ""
    assert score_fault(with_score(rising), with_score(rising - 20)) == UPSIDE_DOWN
    assert score_fault(with_score(-rising), None) == UPSIDE_DOWN
    assert score_fault(with_score(0 * rising), with_score(0 * rising)) == CONSTANT


@pytest.mark.parametrize("layer", ["conv1", "conv2", "conv3"])
@pytest.mark.parametrize("change", ["hook", "replace", "subclass"])
def test_a_change_to_one_of_lenets_layers_takes_effect(layer, change):
    torch.manual_seed(0)
    net, x = LeNet((3, 32, 32), 4).eval(), torch.rand(16, 3, 32, 32)
    before, conv = net(x), getattr(net, layer)
    if change == "hook":
        conv.register_forward_hook(lambda _, __, y: 3 * y)
    elif change == "replace":
        setattr(net, layer, nn.Sequential(conv, nn.Tanhshrink()))
    else:
        nn.utils.parametrize.register_parametrization(conv, "weight", nn.ReLU())
    plain = copy.deepcopy(net)
    plain.reference_layers = True
    assert not torch.allclose(before, plain(x))
    torch.testing.assert_close(net(x), plain(x))
    torch.testing.assert_close(net.sample(x, 2)[1], plain(x))


def test_one_group_of_confident_errors_does_not_show_that_a_score_is_upside_down():
    alone = Predictions(np.zeros(200, int), np.eye(2)[[1] * 10 + [0] * 190], np.arange(200.0))
    assert (score_fault(alone, None), score_fault(replace(alone, groups=np.arange(200) // 10), None)) == (
        UPSIDE_DOWN,
        "",
    )
