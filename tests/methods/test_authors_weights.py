"""The authors' networks, through our backbone, data loading, methods and metrics, give the values that they must."""

import csv
from functools import cache

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from torch.nn.functional import cross_entropy

from bench import Basis, metrics
from bench.core.roles import Role
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.nets.lenet import LeNet
from bench.plugins.registry import Registry
from bench.training.batches import DeviceSamples
from bench.training.models import DerivedModel, TrainedModel
from bench.training.predict import predict_set
from tests.support import shipped

PAIRS = ["mnist-notmnist", "svhn-cifar10", "cifar5"]
METHODS = ["ordinary", "ensembles", "dropout", "edl", "pn", "ae-dnn"]


@pytest.fixture(autouse=True)
def denormals_flushed():
    """As in a worker. These networks have denormal weights, on which some CPUs are many times slower."""
    torch.set_flush_denormal(True)
    yield
    torch.set_flush_denormal(False)


@cache
def pair_data(pair, folder):
    return load_pair(Registry().pairs[pair].plugin, DataFolder(folder))


def expected_lines(folder):
    with (folder / "expected.csv").open() as file:
        return {(line["pair"], line["method"]): line for line in csv.DictReader(file)}


def their_model(name, arrays, info):
    def trained(method, prefix=""):
        net = LeNet(info.shape, info.classes + method.extra_outputs, method.dropout)
        keys = {key: prefix + key.replace("head", "fc2") for key in net.state_dict()}
        net.load_state_dict({ours: torch.from_numpy(arrays[theirs]) for ours, theirs in keys.items()})
        return TrainedModel(method, net.eval())

    if name == "ensembles":
        members = [trained(shipped("ordinary"), f"{member}.") for member in range(5)]
        return DerivedModel(shipped("ensembles"), Basis(members, info.classes))
    # The authors took their Dropout values at this rate, with this many passes.
    return trained(shipped(name.replace("-", "_"), **({"dropout": 0.3, "passes": 50} if name == "dropout" else {})))


def test_every_expected_line_is_checked(authors_weights):
    assert set(expected_lines(authors_weights)) == {(pair, method) for pair in PAIRS for method in METHODS}


@pytest.mark.parametrize("method", [pytest.param(m, marks=[pytest.mark.slow] * (m == "dropout")) for m in METHODS])
@pytest.mark.parametrize("pair", PAIRS)
def test_the_authors_network_gives_the_expected_values(pair, method, real_data, authors_weights):
    data, expected = pair_data(pair, real_data), expected_lines(authors_weights)[pair, method]
    with np.load(authors_weights / f"{pair}.{method}.npz") as arrays:
        model = their_model(method, arrays, data.info)
    torch.manual_seed(0)
    known, unknown = (
        predict_set(model.predict, DeviceSamples.of(data.sets[role], torch.device("cpu")), data.info.classes)
        for role in ("test", Role.ood_test(data.info.ood_sets[0]))
    )
    for name in ("accuracy", "ece", "nll", "brier"):
        value = getattr(metrics, name)(known.probs, known.labels)
        assert value == pytest.approx(float(expected[name]), abs=float(expected["tol"])), name
    auroc = metrics.auroc(known.score, unknown.score)
    assert auroc == pytest.approx(float(expected["auroc"]), abs=float(expected["auroc_tol"]))


def best_logit_scale(pair, rate, real_data, authors_weights):
    """The factor on the logits that minimises the training loss. At the rate used in training it is near 1."""
    data = pair_data(pair, real_data)
    with np.load(authors_weights / f"{pair}.dropout.npz") as arrays:
        net = their_model("dropout", arrays, data.info).net
    net.drop_channels.p = net.drop_units.p = rate
    train = DeviceSamples.of(data.sets["train"], torch.device("cpu"))
    index = train.shuffled(0)[:4000]
    torch.manual_seed(0)
    with torch.no_grad():
        logits = net.sample(train.take(index), 4)[..., :-1].flatten(0, 1).double()
    labels = train.labels[index].repeat(4)
    return minimize_scalar(lambda scale: cross_entropy(scale * logits, labels).item(), bounds=(0.1, 3)).x


# On MNIST this tells little: the training loss is tiny, so the images that their split held out outweigh it.
@pytest.mark.parametrize(("pair", "tuned"), [("svhn-cifar10", 0.496799), ("cifar5", 0.433348)])
def test_the_authors_dropout_network_fits_our_rate_and_not_their_tuned_one(pair, tuned, real_data, authors_weights):
    ours = Registry().pairs[pair].plugin.settings["dropout.dropout"]
    assert best_logit_scale(pair, ours, real_data, authors_weights) == pytest.approx(1, abs=0.06)
    assert best_logit_scale(pair, tuned, real_data, authors_weights) < 0.8
