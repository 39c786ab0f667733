"""The derived methods against pytorch-ood and laplace-torch, on one network's weights."""

from dataclasses import replace

import pytest
import torch
from scipy.stats import spearmanr
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from bench import Basis, FitData
from bench.config.grid import Grid
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.nets.pooled import Pooled
from bench.planning.building import row_tree
from bench.planning.rows import Rows
from bench.plugins.registry import Registry
from bench.workflows.authoring.toy_fit import ToyFit
from tests.support import clusters, derived, scores, shipped

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def detectors():
    return pytest.importorskip("pytorch_ood.detector")


@pytest.fixture(scope="module")
def trial():
    rows = Rows(Grid("references"), Registry())
    pair = rows.pair("digits")
    return ToyFit(row_tree("ordinary", pair, rows), load_pair(pair, DataFolder.at(None)))


@pytest.fixture(scope="module")
def x(trial):
    return torch.cat([*trial.val.batches(), *trial.val_ood.batches()])


@pytest.fixture(scope="module")
def features(trial):
    return trial.train.map(trial.model.net.features), trial.train.labels


def ours(file, trial, x, **params):
    method, basis = shipped(file, **params), Basis([trial.model], trial.info.classes)
    basis = replace(basis, state=method.derive(basis, FitData(trial.train, trial.val, None)))
    with torch.no_grad():
        return method.predict(basis, x), basis.state


def close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected.detach().double(), rtol=tolerance, atol=tolerance)


def test_max_logit(detectors, trial, x):
    close(ours("max_logit", trial, x)[0].score, detectors.MaxLogit(trial.model.net)(x))


def test_energy(detectors, trial, x):
    close(ours("energy", trial, x, temperature=2.0)[0].score, detectors.EnergyBased(trial.model.net, t=2.0)(x))


def test_odin(detectors, trial, x):
    theirs = detectors.ODIN(trial.model.net, eps=0.01, temperature=5.0)(x)
    close(ours("odin", trial, x, step=0.01, temperature=5.0)[0].score, 1 + theirs)


def test_knn(detectors, trial, x, features):
    close(
        ours("knn", trial, x, k=10)[0].score, detectors.KNN(trial.model.net.features, k=10).fit_features(*features)(x)
    )


def test_vim(detectors, trial, x, features):
    net = trial.model.net
    theirs = detectors.ViM(net.features, 8, net.head.weight, net.head.bias).fit_features(*features)
    # Theirs decomposes the covariance in float32.
    close(ours("vim", trial, x, principal=8 / 84)[0].score, theirs(x), 1e-2)


def test_react(detectors, trial, x):
    net = trial.model.net
    theirs = detectors.ReAct(net.features, net.head).fit_feature_maps(trial.val.map(net.features), trial.val.labels)
    close(ours("react", trial, x)[0].score, theirs(x), 1e-3)


def test_mahalanobis(detectors, trial, x, features):
    theirs = detectors.Mahalanobis(trial.model.net.features).fit_features(*features)
    # Theirs sums the covariance where we average it, and halves the distance. It is given our ridge.
    theirs.precision = torch.linalg.inv(theirs.cov + 0.01 * theirs.cov.diagonal().mean() * torch.eye(84))
    close(ours("mahalanobis", trial, x, ridge=0.01)[0].score, 2 * len(trial.train) * theirs(x), 1e-3)


def test_temperature_scaling(detectors, trial, x):
    prediction, state = ours("temperature_scaling", trial, x)
    logits, labels = trial.val.map(trial.model.net), trial.val.labels
    theirs = detectors.TemperatureScaling(trial.model.net)
    # Their optimiser takes small steps, and needs several calls to converge.
    for _ in range(30):
        theirs.fit_logits(logits, labels)
    # With so few errors, ours is drawn a little towards 1.
    assert cross_entropy(logits / state["temperature"], labels) <= cross_entropy(logits / theirs.t, labels) + 1e-4
    close(prediction.score, 1 + theirs(x), 1e-2)


def test_laplace(trial, x, features):
    laplace = pytest.importorskip("laplace")
    prediction, state = ours("laplace", trial, x)
    head = nn.Linear(84, trial.info.classes).double()
    head.load_state_dict(trial.model.net.head.state_dict())
    options = {"subset_of_weights": "last_layer", "hessian_structure": "full"}
    theirs = laplace.Laplace(
        nn.Sequential(nn.Identity(), head), "classification", prior_precision=state["prior_precision"], **options
    )
    theirs.fit(DataLoader(TensorDataset(features[0].double(), features[1]), 128))
    close(prediction.probs, theirs(trial.model.net.features(x).double(), link_approx="probit"))
    evidence = [theirs.log_marginal_likelihood(state["prior_precision"] * factor) for factor in (0.8, 1, 1.25)]
    assert evidence[0] < evidence[1] > evidence[2]


def _ignoring_maps(net):
    """Their shaping detectors take N×C×H×W maps."""
    return {"backbone": lambda x: net.features(x)[:, :, None, None], "head": lambda maps: net.head(maps.flatten(1))}


# Our parameters; their detector; and the factor from their score to ours.
PEERS = {
    "entropy": ({}, lambda d, net: d.Entropy(net), 1),
    "gen": ({"floor": 1e-7}, lambda d, net: d.GEN(net), 5),
    "she": ({}, lambda d, net: d.SHE(net.features, net.head), 1),
    "fdbd": ({}, lambda d, net: d.fDBD(net.features, net.head), 1),
    "nci": ({"alpha": 0.01}, lambda d, net: d.NCI(net.features, net.head, alpha=0.01), 1),
    "nnguide": ({"bank": 1.0}, lambda d, net: d.NNGuide(net.features, net.head), 1),
    "dice": ({}, lambda d, net: d.DICE(net.features, net.head.weight, net.head.bias, 0.9), 1),
    "gradnorm": ({}, lambda d, net: d.GradNorm(net.requires_grad_(), lambda name: name.endswith("head.weight")), 1),
    "ash": ({"variant": "b", "quantile": 0.65}, lambda d, net: d.ASH(**_ignoring_maps(net), variant="ash-b"), 1),
    "scale": ({}, lambda d, net: d.SCALE(**_ignoring_maps(net), percentile=0.85), 1),
    "vra": (
        {"low": 0.0, "high": 0.95},
        lambda d, net: d.VRA(**_ignoring_maps(net), lower_percentile=0.0, upper_percentile=0.95),
        1,
    ),
    "rmds": ({}, lambda d, net: d.RMD(net.features), 5000),
    "gmm": ({}, lambda d, net: d.GMM(net.features), 1),
    "pnml": ({}, lambda d, net: d.PNML(net.features, net.head), 1),
    "kl_matching": ({}, lambda d, net: d.KLMatching(net), 1),
}


@pytest.mark.parametrize("file", PEERS)
def test_a_detector_on_features_of_full_rank(file, detectors):
    params, peer, factor = PEERS[file]
    model, train, _, ood = clusters(5, 1000, 16, noise=2)
    expected = scores(derived(file, model, train, **params), ood)
    theirs = peer(detectors, model.net)
    if theirs.requires_fit:
        theirs.fit(DataLoader(TensorDataset(train.map(torch.clone), train.labels), 500))
    actual = factor * theirs(ood.map(torch.clone)).detach().double()
    close(torch.from_numpy(expected), actual, 3e-2 if file == "gmm" else 5e-3)


@pytest.fixture(scope="module")
def stages(trial):
    net = trial.model.net
    return [nn.Sequential(conv, nn.ReLU(), nn.MaxPool2d(2)) for conv in (net.conv1, net.conv2)]


@pytest.fixture(scope="module")
def staged(trial, stages):
    """The same network, with its stages as modules."""
    net = trial.model.net
    body = nn.Sequential(*stages, net.conv3, nn.ReLU(), nn.Flatten(), net.fc1, nn.ReLU())
    plain = Pooled(body, net.head, 0.0).eval()
    plain.stage_names = ["body.0", "body.1"]
    return replace(trial.model, net=plain)


def loader(images):
    return DataLoader(TensorDataset(images.map(torch.clone), images.labels), 128)


def test_rankfeat(detectors, trial, staged, x):
    body = staged.net.body
    theirs = detectors.RankFeat(body[:2], lambda maps: staged.net.head(body[2:](maps)))
    close(derived("rankfeat", staged, trial.train, blocks=1).predict(x).score, theirs(x), 1e-2)


def test_multi_layer_mahalanobis(detectors, trial, staged, stages, x):
    theirs = detectors.MultiMahalanobis(stages).fit(loader(trial.train))
    assert spearmanr(derived("mahalanobis_layers", staged, trial.train).predict(x).score, theirs(x))[0] > 0.95


def test_openmax_ranks_images_much_as_its_variant_does(detectors, trial, staged, x):
    score = derived("openmax", staged, trial.train, trial.val).predict(x).score
    assert spearmanr(score, detectors.OpenMax(staged.net, 20, 3).fit(loader(trial.train))(x))[0] > 0.8
