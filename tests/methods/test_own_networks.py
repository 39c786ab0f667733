"""The methods that change their network or their loop, against closed forms and what their papers show."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from scipy.stats import dirichlet
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import AveragedModel
from torchvision.transforms.functional import affine

from bench import Basis, Batch, BenchError, FitData, weights
from bench.common.hashing import derive_seed
from bench.core.affine import NotAffine
from bench.core.parameters import parameters_of
from bench.nets.backbones import BACKBONES
from bench.nets.lenet import LeNet
from bench.nets.plain import new_backbone
from bench.nets.pooled import Mlp, Pooled
from bench.plugins.registry import Registry
from bench.training.models import TrainedModel
from bench.training.stacking import fit_together
from tests.methods.moons import moons, trainer_of
from tests.support import derived, head_only, shipped, vectors


@pytest.mark.parametrize("shift", [False, True])
def test_a_posterior_networks_densities_integrate_to_one_and_its_loss_is_the_expected_nll(shift):
    torch.manual_seed(0)
    method = shipped("posterior_network", latent_size=2, entropy_weight=0.0, shift=shift)
    net, side = method.adapt(head_only(np.eye(3)).net).eval(), torch.linspace(-12, 12, 481)
    assert (net.head[2](torch.cartesian_prod(side, side)).exp().sum(0) * 0.05**2).tolist() == pytest.approx(
        [1] * 3, 0.01
    )
    net.class_sizes.fill_(50)
    batch = Batch(torch.rand(1, 3, 1, 1), torch.tensor([2]))
    drawn = dirichlet(1 + 50 * net(batch.x)[0].exp().detach().numpy()).rvs(100_000, random_state=0)
    assert method.loss(net, batch).item() == pytest.approx(-np.log(drawn[:, 2]).mean(), rel=0.01)


def test_a_posterior_network_without_radial_layers_still_learns_its_classes():
    trainer, test = trainer_of(shipped("posterior_network", flow_layers=0), 30, lr=0.01), moons(1)
    trainer.fit()
    probs = test.map(lambda x: trainer.method.predict(trainer.net.eval(), x).probs)
    assert (probs.argmax(1) == test.labels).float().mean() > 0.9


def test_swa_is_pytorchs_average_under_every_selection():
    ours = trainer_of(shipped("swa", start=0.5), val=moons(1)).fit()
    plain = trainer_of(shipped("ordinary"))
    average = AveragedModel(plain.net)
    for epoch in (1, 2, 3):
        for batch in plain.steps(epoch, plain.optimizer, plain.sizes, plain.draws(epoch)):
            plain.step(batch)
            if batch.step > 6:
                average.update_parameters(plain.net)
    kept = ours.weights["id-only"]
    torch.testing.assert_close({name: kept[name] for name in plain.net.state_dict()}, average.module.state_dict())


def scaled_then_normalised(method, snapshots):
    """w · x and then batch norm, finished on x = 0 and 2."""
    body = nn.Sequential(nn.Flatten(), nn.Linear(1, 1, bias=False), nn.BatchNorm1d(1))
    net, data = method.adapt(Pooled(body, nn.Linear(1, 2), 0.0)).requires_grad_(False), vectors([[0], [2]])
    for step, w in enumerate(snapshots, start=1):
        body[1].weight.fill_(w)
        net.train()(next(data.batches()))
        method.after_step(net, Batch(data.stored, data.labels, step=step, steps=len(snapshots)))
    method.finish(net.eval(), FitData(data, data, None))
    return net


@pytest.mark.parametrize("method", [shipped("swa", start=0.0), shipped("swag", start=0.0, rank=2, members=8)])
def test_batch_norm_is_measured_for_the_average_and_for_each_sample(method):
    torch.manual_seed(0)
    net, x = scaled_then_normalised(method, [1, 3]), torch.full((1, 1, 1, 1), 2.0)
    assert (net.body[1].weight.item(), net.features(x).item()) == pytest.approx((2, 0.7071), abs=1e-4)
    for member in getattr(net, "members", ()):
        weights.load(net, member)
        assert abs(net.features(x).item()) == pytest.approx(0.7071, abs=1e-2)


def test_swags_members_have_the_papers_variance():
    torch.manual_seed(0)
    path = [1.0, 2.0, 4.0, 9.0]
    drawn = scaled_then_normalised(shipped("swag", start=0.0, rank=4, members=1500), path).members[:, 0]
    assert drawn.mean().item() == pytest.approx(4, abs=0.3)
    deviations = np.array([1 - 1, 2 - 3 / 2, 4 - 7 / 3, 9 - 4])
    assert drawn.var().item() == pytest.approx((np.var(path) + deviations @ deviations / 3) / 2, rel=0.1)


def test_the_variational_layers_loss_bounds_the_expected_nll_of_its_predictions():
    torch.manual_seed(0)
    method, x, y = shipped("vbll", draws=1000), torch.rand(40, 3, 1, 1), torch.arange(40) % 2
    net = method.adapt(head_only(torch.randn(2, 3)).net).train()
    for _ in range(400):
        bound = method.loss(net, Batch(x, y)) - method.prior_terms(net) / 40
    assert 0 < bound - cross_entropy(method.predict(net.eval(), x).probs.log(), y) < 0.25


def test_snapshots_follow_pytorchs_warm_restarts_and_are_taken_at_each_cycles_end():
    trainer = trainer_of(shipped("snapshot_ensemble", members=3, peak=2.0))
    theirs = torch.optim.SGD([torch.zeros(1)], lr=2e-3)
    schedule, ends = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(theirs, 4), []
    for epoch in (1, 2, 3):
        for batch in trainer.steps(epoch, trainer.optimizer, trainer.sizes, trainer.draws(epoch)):
            assert trainer.optimizer.param_groups[0]["lr"] == pytest.approx(theirs.param_groups[0]["lr"])
            trainer.step(batch), theirs.step(), schedule.step()
        ends.append(nn.utils.parameters_to_vector(trainer.net.parameters()))
    assert trainer.net.members.equal(torch.stack(ends))


def test_a_batch_ensembles_member_is_the_network_with_rank_one_weights_in_training_too():
    torch.manual_seed(0)
    method, x = shipped("batch_ensemble", members=3), torch.rand(9, 3, 32, 32)
    net, plain, members = method.adapt(LeNet((3, 32, 32), 4)), LeNet((3, 32, 32), 4), []
    for name in ("conv1", "conv2", "conv3", "fc1", "head"):
        getattr(net, name).c.change.data.normal_()
    for member in range(3):
        for name in ("conv1", "conv2", "conv3", "fc1", "head"):
            shared = getattr(net, name)
            r, s = (each.start[member].flatten() for each in (shared.r, shared.s))
            weight = (shared.weight.movedim((0, 1), (-2, -1)) * s.outer(r)).movedim((-2, -1), (0, 1))
            bias = shared.bias * s + shared.c.change[member].flatten()
            getattr(plain, name).load_state_dict({"weight": weight, "bias": bias})
        members.append(plain(x))
    torch.testing.assert_close(net.train()(x), torch.stack([members[n % 3][n] for n in range(9)]))
    torch.testing.assert_close(method.predict(net.eval(), x).probs, torch.stack(members).double().softmax(2).mean(0))


def test_the_heads_of_one_trunk_differ_and_their_probabilities_are_averaged():
    trainer = trainer_of(shipped("multi_head", members=2), 30, lr=0.01)
    trainer.fit()
    x = next(moons(1).batches())
    first, second = (head(trainer.net.features(x)).double().softmax(1) for head in trainer.net.head)
    torch.testing.assert_close(trainer.method.predict(trainer.net, x).probs, (first + second) / 2)
    assert (first.argmax(1) == second.argmax(1)).float().mean() > 0.97
    assert not first.allclose(second, atol=1e-3)
    with pytest.raises(NotAffine):
        derived("dice", TrainedModel(trainer.method, trainer.net), moons(0))


def test_focal_loss_at_a_known_probability():
    batch = Batch(torch.tensor([[0.8, 0.2]]).log(), torch.tensor([0]))
    assert shipped("focal").loss(nn.Identity(), batch).item() == pytest.approx(-(0.2**3) * math.log(0.8), rel=1e-5)


@pytest.mark.parametrize(("file", "alpha", "plain"), [("mixup", 1.0, 0), ("regmixup", 20.0, 1)])
def test_mixup_is_torchvisions(file, alpha, plain):
    from torchvision.transforms.v2 import MixUp

    net, x, y = head_only(torch.randn(3, 4)).net, torch.rand(6, 4, 1, 1), torch.arange(6) % 3
    torch.manual_seed(1)
    mixed, targets = MixUp(alpha=alpha, num_classes=3)(x, y)
    torch.manual_seed(1)
    expected = (cross_entropy(net(mixed), targets) + plain * cross_entropy(net(x), y)) / (1 + plain)
    assert shipped(file).loss(net, Batch(x, y)).item() == pytest.approx(expected.item(), rel=1e-5)


def test_the_energy_bounds_come_in_at_the_end_and_penalise_each_wrong_side():
    method, level = shipped("energy_bounded", m_in=-8.0, m_out=-3.0), lambda e: torch.full((1, 2), -e - math.log(2))
    losses = [
        method.loss(nn.Identity(), Batch(level(known), torch.tensor([0]), level(other), step=step, steps=8)).item()
        for known, other, step in [(-6, -4, 6), (-6, -4, 7), (-9, -2, 7)]
    ]
    assert losses == pytest.approx([math.log(2), math.log(2) + 0.1 * (4 + 1), math.log(2)], abs=1e-5)


def test_energy_fine_tuning_falls_on_a_cosine_from_its_own_rate():
    method, x = shipped("energy_bounded", start=0.5, rate=0.01), torch.zeros(1)
    factors = [method.rate_factor(Batch(x, x, step=step, steps=8)) for step in (4, 5, 7)]
    assert factors == [None, pytest.approx(0.01), pytest.approx(0.005)]


@pytest.mark.parametrize(
    ("file", "name", "values"),
    [
        ("swa", "rate", [0.1, 0.5]),
        ("swa", "start", [161 / 300, 161 / 200]),
        ("swag", "rate", [0.1, 0.5]),
        ("swag", "start", [161 / 300]),
        ("snapshot_ensemble", "peak", [2]),
        ("energy_bounded", "m_in", [-23, -27]),
        ("energy_bounded", "m_out", [-5, -7]),
        ("energy_bounded", "rate", [0.01]),
        ("energy_bounded", "start", [100 / 110]),
        ("logit_norm", "temperature", [0.0085, 0.01]),
    ],
)
def test_where_a_default_is_not_the_authors_value_tuning_can_reach_it(file, name, values):
    search = parameters_of(type(shipped(file)))[name].rules.search
    assert search.low <= min(values) <= max(values) <= search.high


def test_tta_averages_over_torchvisions_shifts_and_their_mirror_images():
    torch.manual_seed(0)
    parent = TrainedModel(shipped("ordinary"), Mlp((1, 8, 8), 3))
    x = nn.functional.pad(5 * torch.rand(2, 1, 4, 4), (2,) * 4)
    views = [affine(x, 0, step, 1, 0) for step in ([0, 0], [1, 0], [-1, 0], [0, 1], [0, -1])]
    expected = torch.stack([parent.predict(each).probs for view in views for each in (view, view.flip(3))]).mean(0)
    torch.testing.assert_close(shipped("tta", shift=0.125, flip=True).predict(Basis([parent], 3), x).probs, expected)


@pytest.mark.parametrize("file", ["swa", "swag", "ddu", "snapshot_ensemble", "vbll", "posterior_network"])
def test_the_hooks_work_in_a_stack(file):
    def trainers():
        return [trainer_of(shipped(file), seeds=partial(derive_seed, seed, 0), optimizer="sgd") for seed in (0, 1)]

    def comparable(fit):
        # A whitening is unique only up to the signs and order of its eigenvectors; its covariance is unique.
        return [
            {name: (value @ value.mT).inverse() if name == "whitening" else value for name, value in state.items()}
            for state in fit.weights.values()
        ]

    together = [comparable(each) for each in fit_together(dict.fromkeys(trainers()))]
    torch.testing.assert_close(together, [comparable(each.fit()) for each in trainers()], rtol=0.02, atol=1e-3)


@pytest.mark.parametrize("backbone", ["mlp", "resnet18", "openood-resnet18"])
def test_packed_members_share_no_weight(backbone):
    net, x = packed(backbone).eval().requires_grad_(False), torch.rand(1, 3, 32, 32)
    before = net.head.logits(net.features(x))[0]
    for each in net.parameters():
        each.chunk(4)[2].add_(0.1)
    assert (net.head.logits(net.features(x))[0] != before).any(1).tolist() == [False, False, True, False]


@pytest.mark.parametrize("backbone", ["skip-mlp", "resnet20", "densenet100"])
def test_a_network_whose_members_would_mix_is_not_packed(backbone):
    with pytest.raises(BenchError):
        packed(backbone)


def packed(backbone):
    shape, found = (3, 32, 32), Registry().networks.get(backbone)
    net = new_backbone(found.plugin(), 32, 3, 0.0) if found else BACKBONES[backbone](shape, 3, 0.0)
    net.input_shape = shape
    return shipped("packed_ensembles").adapt(net)
