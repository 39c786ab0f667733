"""Each loss against its formula, written with `torch.distributions`. The "network" is the identity."""

import pytest
import torch
from torch import nn
from torch.distributions import Dirichlet, kl_divergence
from torch.nn.functional import cross_entropy, one_hot

from bench import Batch
from tests.support import shipped

CLASSES = 4


@pytest.fixture
def batch():
    torch.manual_seed(0)
    z, z_ood = 2 * torch.randn(2, 32, CLASSES, dtype=torch.float64)
    return Batch(z, torch.randint(CLASSES, (32,)), z_ood, epoch=3)


def from_flat(alpha):
    return kl_divergence(Dirichlet(alpha), Dirichlet(torch.ones_like(alpha))).mean()


@pytest.mark.parametrize("prior", [1, 2])
def test_ae_dnn(batch, prior):
    likelihood = -Dirichlet(batch.x.exp() + prior).mean[range(32), batch.y].log().mean()
    expected = 0.7 * likelihood + 0.3 * from_flat(batch.x_ood.exp() + 1)
    torch.testing.assert_close(shipped("ae_dnn", lam=0.3, id_prior=prior).loss(nn.Identity(), batch), expected)


def test_pn(batch):
    target = Dirichlet(1 + 99 * one_hot(batch.y).double())
    expected = kl_divergence(Dirichlet(batch.x.exp()), target).mean() + 2.5 * from_flat(batch.x_ood.exp())
    torch.testing.assert_close(shipped("pn", gamma=2.5).loss(nn.Identity(), batch), expected)


@pytest.mark.parametrize(("ceiling", "weight"), [(1.0, 0.3), (0.01, 0.01)])
def test_edl(batch, ceiling, weight):
    alpha, y = batch.x.exp() + 1, one_hot(batch.y)
    risk = ((y - Dirichlet(alpha).mean) ** 2 + Dirichlet(alpha).variance).sum(1).mean()
    expected = risk + weight * from_flat(y + (1 - y) * alpha)
    torch.testing.assert_close(shipped("edl", kl_ceiling=ceiling).loss(nn.Identity(), batch), expected)


def test_dropout_without_noise_is_the_summed_cross_entropy(batch):
    silent = Batch(torch.cat([batch.x, torch.full((32, 1), -80.0)], 1), batch.y, batch.x[:0], 1)
    expected = cross_entropy(batch.x, batch.y, reduction="sum")
    torch.testing.assert_close(shipped("dropout").loss(nn.Identity(), silent), expected)


def test_dropout_averages_two_noisy_probabilities():
    count = 200_000
    torch.manual_seed(0)
    outputs = torch.tensor([1.0, 0.0, torch.tensor(4.0).log()]).repeat(count, 1)
    loss = shipped("dropout").loss(nn.Identity(), Batch(outputs, torch.zeros(count, dtype=torch.long), outputs[:0], 1))
    # With two classes p = sigmoid(z₀ − z₁), and that difference has variance 2σ² = 8.
    margins = torch.distributions.Normal(1.0, 8**0.5).sample((2, count))
    assert loss.item() / count == pytest.approx(-margins.sigmoid().mean(0).log().mean().item(), rel=0.02)


@pytest.mark.parametrize("file", ["ordinary", "ae_dnn", "pn", "edl", "dropout"])
@pytest.mark.parametrize("logit", [89.0, -89.0])
def test_extreme_logits_leave_the_loss_and_its_gradient_finite(file, logit):
    z = torch.tensor([[logit, 0.0, 0.0], [0.0, logit, 0.0]], requires_grad=True)
    loss = shipped(file).loss(nn.Identity(), Batch(z, torch.tensor([0, 0]), z, epoch=10))
    loss.backward()
    assert loss.isfinite()
    assert z.grad.isfinite().all()
