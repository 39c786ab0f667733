"""The methods whose uncertainty grows with the distance from the training data."""

import math
from functools import cache, partial

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal
from sklearn.datasets import make_moons
from torch import nn
from torch.nn.functional import one_hot

from bench import Batch, FitData, metrics, weights
from bench.nets.lenet import LeNet
from bench.nets.pooled import Mlp
from bench.training.batches import TrainingData
from bench.training.predict import predict_set
from bench.training.recipe import Recipe
from bench.training.trainer import Trainer
from tests.methods.moons import SEEDS, moons, trainer_of
from tests.support import head_only, run, shipped, vectors


@cache
def on_moons(file, **params):
    """Its accuracy, and the AUROC against a ring far from the data."""
    trainer = trainer_of(shipped(file, **params), 60, lr=0.01, weight_decay=1e-4)
    trainer.fit()
    angles = np.linspace(0, 2 * np.pi, 200)
    ring = vectors(np.column_stack([0.5 + 4 * np.cos(angles), 0.25 + 4 * np.sin(angles)]))
    known, far = (predict_set(partial(trainer.method.predict, trainer.net.eval()), s, 2) for s in (moons(1), ring))
    return metrics.accuracy(known.probs, known.labels), metrics.auroc(known.score, far.score)


@pytest.mark.parametrize(
    ("file", "params"), [("sngp", {}), ("ddu", {}), ("duq", {"length_scale": 0.3}), ("posterior_network", {})]
)
def test_far_from_two_moons_it_is_unsure_where_a_softmax_is_surest(file, params):
    accuracy, auroc = on_moons(file, **params)
    assert accuracy > 0.97
    assert auroc > 0.9 > 0.5 > on_moons("ordinary")[1]


def operator_norm(layer, shape):
    """That of the layer's whole matrix, whose columns are the images of the unit inputs."""
    units = torch.eye(math.prod(shape)).view(-1, *shape)
    return torch.linalg.matrix_norm((layer(units) - layer(0 * units[:1])).flatten(1), 2).item()


def test_a_convolutions_norm_as_an_operator_is_bounded_and_a_smaller_one_is_left_alone():
    torch.manual_seed(0)
    net = LeNet((3, 32, 32), 10)
    net.input_shape = (3, 32, 32)
    with torch.no_grad():
        net.conv2.weight += 0.02
        net.head.weight *= 20
    before = {name: each.clone() for name, each in net.named_parameters()}
    assert torch.linalg.matrix_norm(net.conv2.weight.flatten(1), 2) < 3 < operator_norm(net.conv2, (6, 14, 14))
    weights.track_spectral_norms(net)
    for _ in range(40):
        weights.bound_spectral_norms(net, 3.0)
    assert operator_norm(net.conv2, (6, 14, 14)) == pytest.approx(3, rel=0.01)
    assert [name for name, each in net.named_parameters() if not each.equal(before[name])] == ["conv2.weight"]


def test_ddu_stores_the_bounded_network_that_it_validated():
    trainer = trainer_of(method := shipped("ddu", bound=0.5), 10)
    while trainer.next_epoch <= 10:
        trainer.end_epoch(trainer.train_epoch(trainer.next_epoch), None)
    x = next(moons(1).batches())
    validated = method.validate(trainer.net.eval(), x).probs
    trainer.finish()
    torch.testing.assert_close(method.predict(trainer.net, x).probs, validated)
    hidden = [each for each in trainer.net.modules() if isinstance(each, nn.Linear) and each is not trainer.net.head]
    assert [operator_norm(each, (each.in_features,)) for each in hidden] == pytest.approx([0.5] * len(hidden), rel=0.1)


def test_sngps_precision_counts_each_image_once_however_many_epochs():
    class Flat(type(shipped("sngp"))):
        def adapt(self, net):
            for each in (net := super().adapt(net)).head[0].buffers():
                each.zero_()
            return net

    data = TrainingData(vectors(np.ones((4, 2)), [0, 1, 0, 1]), None, None)
    build = lambda *_: Mlp((2, 1, 1), 2)  # noqa: E731
    trained = Trainer.for_new_net(Flat(random_features=1), build, Recipe(epochs=3), data, None, SEEDS).fit()
    assert 1 / trained.weights["last"]["covariance"].item() == pytest.approx(5)


def test_sngps_features_give_the_rbf_kernel():
    torch.manual_seed(0)
    net = shipped("sngp", random_features=8192, length_scale=2.0).adapt(head_only(np.eye(2)).net)
    phi = net.head[0](torch.tensor([[0.0, 0.0], [1.0, 2.0]]))
    assert 2 * (phi[0] * phi[1]).mean().item() == pytest.approx(math.exp(-5 / 8), abs=0.03)


@pytest.mark.slow
def test_sngp_is_calibrated_on_a_few_hundred_images_where_its_authors_mean_field_is_not():
    results = run(methods="sngp", epochs=30, set={"batch_size": 64}, sweep="sngp.mean_field=none,20")
    ours, unconverted = (row.values("ece", "id-only")[0] for row in results.comparisons[0].rows)
    assert ours < 0.05 < 0.1 < unconverted


@pytest.mark.slow
def test_sngp_learns_svhn_on_lenet_at_its_defaults(real_data):
    """At its authors' length scale, unconverted, it gives every image one class."""
    (seed,) = run(methods="sngp", pairs="svhn-cifar10", data=real_data, epochs=2).runs
    assert seed.fit["history"][-1]["val_accuracy"] > 0.5


def test_ddus_score_is_the_density_of_scipys_gaussians():
    method, train = shipped("ddu"), vectors(*make_moons(4000, noise=0.1, random_state=0))
    method.finish(net := method.adapt(head_only(np.eye(2)).net), FitData(train, train, None))
    x, points = train.stored[:, 0, 0].numpy(), np.array([[0.0, 0.0], [2.0, 2.0]])
    classes = (x[train.labels == k] for k in (0, 1))
    expected = -np.log(sum(multivariate_normal(each.mean(0), np.cov(each.T)).pdf(points) / 2 for each in classes))
    np.testing.assert_allclose(vectors(points).map(lambda x: method.predict(net, x).score), expected, rtol=0.01)


def test_duqs_loss_is_the_binary_cross_entropy_of_its_kernels_and_a_centroid_follows_its_class():
    torch.manual_seed(0)
    method = shipped("duq", penalty=0.0, length_scale=1.0, centroid_momentum=0.0)
    net, batch = method.adapt(head_only(np.eye(2)).net).eval(), Batch(torch.rand(6, 2, 1, 1), torch.arange(6) % 2)
    expected = nn.functional.binary_cross_entropy(net(batch.x).exp(), one_hot(batch.y).float())
    assert method.loss(net, batch).item() == pytest.approx(expected.item(), rel=1e-4)
    with torch.no_grad():
        method.after_step(net, batch)
    assert net.eval()(batch.x[1::2].mean(0, keepdim=True))[0, 1].item() == pytest.approx(0, abs=1e-9)
