"""The detectors on inner feature maps against pytorch-ood."""

from dataclasses import replace

import pytest
import torch
from scipy.stats import spearmanr
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bench.config.grid import Grid
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.nets.pooled import Pooled
from bench.planning.rows import Rows
from bench.planning.trees import row_tree
from bench.plugins.registry import Registry
from bench.workflows.authoring.toy_fit import ToyFit
from tests.support import derived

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


def close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected.detach().double(), rtol=tolerance, atol=tolerance)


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
