"""The detectors on inner feature maps against their formulas, written anew with NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.covariance import EmpiricalCovariance
from torch import nn

from bench.nets.pooled import Pooled
from bench.training.images import DeviceImages
from bench.training.models import TrainedModel
from tests.support import derived, scores, shipped


def nearest_class(train, labels, x):
    means = np.stack([train[labels == k].mean(0) for k in np.unique(labels)])
    shared = EmpiricalCovariance(assume_centered=True).fit(train - means[labels])
    return np.min([shared.mahalanobis(x - mean) for mean in means], 0)


class TestOnFeatureMaps:
    @pytest.fixture(autouse=True)
    def network(self):
        torch.manual_seed(0)
        layers = [nn.Conv2d(3, 5, 3, 1, 1), nn.ReLU(), nn.Conv2d(5, 6, 3, 2, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
        self.body = nn.Sequential(*layers, nn.Flatten())
        net = Pooled(self.body, nn.Linear(6, 2), 0.0).eval().requires_grad_(False)
        self.model = TrainedModel(shipped("ordinary"), net)
        self.train, self.val, self.test = (
            DeviceImages(spread * torch.randn(count, 8, 8, 3), torch.arange(count) % 2)
            for count, spread in ((300, 1), (50, 1.2), (20, 2))
        )

    def maps(self, images):
        return [images.map(self.body[:end]).flatten(2).double().numpy() for end in (2, 4)]

    def scores(self, file):
        return scores(derived(file, self.model, self.train, self.val), self.test)

    def test_multi_layer_mahalanobis(self):
        stages = zip(self.maps(self.train), self.maps(self.test), strict=True)
        expected = sum(nearest_class(a.mean(2), self.train.labels.numpy(), b.mean(2)) for a, b in stages)
        np.testing.assert_allclose(self.scores("mahalanobis_layers"), expected, rtol=1e-3)

    def test_rankfeat(self):
        u, s, v = np.linalg.svd(self.maps(self.test)[1], full_matrices=False)
        rest = torch.from_numpy((u[:, :, 1:] * s[:, None, 1:] @ v[:, 1:]).mean(2)).float()
        np.testing.assert_allclose(self.scores("rankfeat"), -self.model.net.head(rest).logsumexp(1), atol=1e-4)

    def test_gram(self):
        def sums(maps):
            return np.hstack([(maps**p @ maps.transpose(0, 2, 1) ** p).sum(2) ** (1 / p) for p in range(1, 6)])

        def deviations(images, stage):
            train, values = (sums(self.maps(each)[stage]) for each in (self.train, images))
            answers = images.map(self.model.net).argmax(1).tolist()
            low, high = (np.stack([end(train[k::2], 0) for k in answers]) for end in (np.min, np.max))
            return ((low - values).clip(0) / (low + 1e-6) + (values - high).clip(0) / (high + 1e-6)).sum(1)

        expected = sum(deviations(self.test, stage) / deviations(self.val, stage).mean() for stage in (0, 1))
        np.testing.assert_allclose(self.scores("gram"), expected, rtol=1e-3)
