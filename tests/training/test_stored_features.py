"""Stored features are used only where the network would give the same."""

import pytest
import torch
from torch import nn

from bench.data.kinds import InputKind
from bench.nets.pooled import Pooled
from bench.training.batches import PREDICTION_BATCH
from bench.training.stored_features import SamplesWithFeatures, use_stored_features


@pytest.fixture
def net():
    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten())
    return Pooled(body, nn.Linear(16, 2), 0.5).eval().requires_grad_(False)


@pytest.fixture
def images(net):
    pixels = torch.randint(256, (PREDICTION_BATCH + 5, 4, 4, 3), dtype=torch.uint8)
    features = net.features(InputKind.batch(pixels)).numpy()
    use_stored_features(net)
    return SamplesWithFeatures(pixels.numpy(), torch.zeros(len(pixels)), features=features)


def test_the_network_does_not_run_on_the_batch_that_was_handed_out(net, images):
    images.features[-1] = 7
    first, last = images.batches()
    assert (last.shape, len(last)) == ((5, 3, 4, 4), 5)
    assert net.features(last)[-1].tolist() == [7] * 16
    net.features(last).zero_()
    torch.testing.assert_close(net(last)[-1], net.head(torch.full((16,), 7.0)))
    assert first.loaded is last.loaded is None


CHANGES = {
    "new pixels": lambda net, x: x.flip(3),
    "pixels in place": lambda net, x: (x.mul_(0.5), x)[1],
    "a weight": lambda net, x: (net.body[0].weight.mul_(2), x)[1],
    "a weight's data": lambda net, x: (net.body[0].weight.data.fill_(0.1), x)[1],
    "a layer": lambda net, x: (net.body.__setitem__(1, nn.Tanh()), x)[1],
    "a hook": lambda net, x: (net.body[0].register_forward_hook(lambda _, __, y: y.abs()), x)[1],
    "the mode": lambda net, x: (net.body.train(), x)[1],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_takes_effect(change, net, images):
    for x, pixels in zip(images.batches(), torch.from_numpy(images.stored).split(PREDICTION_BATCH), strict=True):
        ours = net.features(CHANGES[change](net, x))
        changed = CHANGES[change](net, InputKind.batch(pixels)) if "pixels" in change else InputKind.batch(pixels)
        torch.testing.assert_close(ours, net.body(changed))
