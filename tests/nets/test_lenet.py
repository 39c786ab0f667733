import pytest
import torch
import torch.nn.functional as F

from bench.common.errors import BenchError
from bench.nets import lenet
from bench.nets.lenet import LeNet
from tests.benchmarks import baseline


def twins(channels=3, dropout=0.0):
    torch.manual_seed(0)
    ours = LeNet((channels, 32, 32), 10, dropout)
    torch.manual_seed(0)
    return ours, baseline.LeNet(channels, 10, dropout)


def images(count, channels=3):
    return torch.rand(count, 32, 32, channels, generator=torch.Generator().manual_seed(1)).permute(0, 3, 1, 2)


def logits_and_gradients(net, x):
    torch.manual_seed(2)
    x = x.detach().requires_grad_()
    logits = net(x)
    loss = F.cross_entropy(logits, torch.arange(len(x)) % 10, reduction="sum")
    return logits, *torch.autograd.grad(loss, [x, *net.parameters()])


def test_parameters_start_as_the_textbooks():
    ours, theirs = twins()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("count", [1, 19])
@pytest.mark.parametrize("dropout", [0.0, 0.5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_logits_and_gradients_match_the_textbook_mask_for_mask(channels, count, dropout, dtype):
    ours, theirs = (net.to(dtype) for net in twins(channels, dropout))
    x = images(count, channels).to(dtype)
    torch.testing.assert_close(logits_and_gradients(ours, x), logits_and_gradients(theirs, x))
    with torch.no_grad():
        torch.testing.assert_close(ours.eval()(x), theirs.eval()(x))


def test_textbook_mode_is_the_textbook_bit_for_bit():
    ours, theirs = twins(dropout=0.5)
    ours.reference_layers = True
    x = images(16)
    torch.testing.assert_close(logits_and_gradients(ours, x), logits_and_gradients(theirs, x), rtol=0, atol=0)


def test_a_step_repeats_bit_for_bit_and_uses_only_deterministic_kernels():
    net, _ = twins(dropout=0.5)
    first = logits_and_gradients(net, images(16))
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("error")
    try:
        second = logits_and_gradients(net, images(16))
    finally:
        torch.set_deterministic_debug_mode(before)
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_training_can_follow_inference_mode():
    ours, theirs = twins()
    with torch.inference_mode():
        ours(images(9))
    torch.testing.assert_close(logits_and_gradients(ours, images(9)), logits_and_gradients(theirs, images(9)))


def test_rate_zero_draws_no_random_numbers():
    net, _ = twins()
    state = torch.get_rng_state()
    net(images(16))
    net.sample(images(16), 2)
    assert torch.equal(torch.get_rng_state(), state)


def test_other_image_sizes_are_refused():
    with pytest.raises(BenchError, match="32×32"):
        LeNet((1, 28, 28), 10)


@pytest.mark.parametrize(("count", "passes"), [(1, 1), (21, 3), (2, 25)])
@torch.no_grad()
def test_samples_without_dropout_are_the_logits_however_they_are_split(monkeypatch, count, passes):
    monkeypatch.setattr(lenet, "_CPU_SAMPLES", 10)
    monkeypatch.setattr(lenet, "_STEM_BATCH", 8)
    ours, theirs = twins()
    torch.testing.assert_close(ours.sample(images(count), passes), theirs(images(count)).expand(passes, -1, -1))


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@torch.no_grad()
def test_samples_match_the_textbook_mask_for_mask(monkeypatch, as_on_a_gpu):
    ours, theirs = twins(dropout=0.4)
    if as_on_a_gpu:
        monkeypatch.setattr(ours, "_sample_by_mixing", ours._sample_by_repeating)
    x = images(9)
    torch.manual_seed(3)
    samples = ours.eval().sample(x, 7)
    # One batch with each image seven times draws the same masks, an independent one for each image and pass.
    torch.manual_seed(3)
    expected = theirs(x.repeat_interleave(7, dim=0)).view(9, 7, 10).transpose(0, 1)
    torch.testing.assert_close(samples, expected)
    assert not any(layer.training for layer in ours.modules())


@torch.no_grad()
def test_samples_have_the_mean_and_spread_of_the_plain_loop():
    ours, theirs = twins(dropout=0.3)
    x, passes = images(2), 1200
    samples = ours.eval().sample(x, passes)
    expected = torch.stack([theirs(x) for _ in range(passes)])
    standard_error = expected.std(0) * (2 / passes) ** 0.5
    assert ((samples.mean(0) - expected.mean(0)).abs() < 4 * standard_error).all()
    torch.testing.assert_close(samples.std(0), expected.std(0), rtol=0.15, atol=0)
