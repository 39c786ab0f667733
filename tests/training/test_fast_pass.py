"""Each shortcut gives the plain network's values, and is left out where it would not."""

import copy
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.profiler import profile
from torch.utils._python_dispatch import TorchDispatchMode

import bench
from bench.nets.pooled import Pooled
from bench.plugins.registry import Registry
from bench.training.fast_pass import FastPass
from bench.training.stored_features import LazyBatch, use_stored_features

SEEN = {}


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    with torch.no_grad():
        yield
    torch.set_num_threads(before)


def trained(module):
    torch.manual_seed(0)
    for layer in (each for each in module.modules() if isinstance(each, nn.BatchNorm2d)):
        for tensor in (each for each in layer.state_dict().values() if each.is_floating_point()):
            tensor.uniform_(0.5, 1.5)
    return module.eval()


def images(count=70):
    return torch.rand(count, 32, 32, 3, generator=torch.Generator().manual_seed(0)).permute(0, 3, 1, 2)


class Custom(nn.Module):
    def __init__(self, after, **norm):
        super().__init__()
        self.conv, self.norm, self.after = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, **norm), after

    def forward(self, x):
        return self.after(self, x, self.conv(x)).mean((2, 3))


def keeps_in_an_attribute(net, x, y):
    net.kept = net.norm(y)
    return torch.ones(()) * net.kept


def keeps_in_a_global(net, x, y):
    SEEN["maps"] = net.norm(y)
    return torch.ones(()) * SEEN["maps"]


def passes_through_a_global(net, x, y):
    SEEN["maps"] = net.norm(y)
    result = torch.ones(()) * SEEN["maps"] + 0
    SEEN["maps"] = None
    return result


# What each does after its convolution, and whether it may be split, folded, and run in threads.
MODULES = {
    "the usual": (lambda net, x, y: net.norm(y).relu_(), (True, 1, True)),
    "a shortcut around the norm": (lambda net, x, y: net.norm(y) + y, (True, 0, True)),
    "that in a list": (lambda net, x, y: torch.cat([net.norm(y), y], 1), (True, 0, True)),
    "an activation before the norm": (lambda net, x, y: net.norm(y.relu_()), (True, 0, True)),
    "one convolution with and without": (lambda net, x, y: net.norm(y) + net.conv(x.flip(3)), (True, 0, True)),
    "an attribute": (keeps_in_an_attribute, (True, 1, True)),
    "a global": (keeps_in_a_global, (True, 1, False)),
    "the batch's mean": (lambda net, x, y: net.norm(y) - x.mean(), (False, 0, False)),
    "a global for a moment": (passes_through_a_global, (True, 1, False)),
    "a global that is not read": (lambda net, x, y: SEEN.update(maps=(z := net.norm(y))) or z, (True, 1, False)),
    "a scale for each call": (
        lambda net, x, y: nn.functional.batch_norm(y, net.norm.running_mean, net.norm.running_var, net.norm.weight + 1),
        (True, 0, True),
    ),
    "places in the batch": (lambda net, x, y: y * (1 + torch.arange(len(y)) % 2).view(-1, 1, 1, 1), (False, 0, False)),
    "members in turn": (lambda net, x, y: torch.cat([net.norm(y), 2 * y]), (False, 0, False)),
}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_gets_the_shortcuts_that_it_allows(name):
    after, allowed = MODULES[name]
    fast = FastPass(net := trained(Custom(after)))
    torch.testing.assert_close(fast(images()), net(images()))
    assert (fast.route.splits, len(fast.route.folds), fast.route.in_threads) == allowed


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_resnet_runs_no_batch_norm_and_is_left_as_it_was(layout):
    net, x = trained(Registry().networks["resnet20"].plugin().build(10)), images(40).contiguous(memory_format=layout)
    expected, fast = net(x), FastPass(net)
    torch.testing.assert_close(fast(x), expected, rtol=0, atol=1e-5 * expected.abs().max())
    assert net(x).equal(expected) and fast.route.in_threads
    assert ThreadPoolExecutor().submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    torch.set_num_threads(1)
    with profile() as seen:
        fast(x)
    calls = {each.key: each.count for each in seen.key_averages()}
    assert (calls["aten::conv2d"], calls.get("aten::batch_norm")) == (2 * 19, None)


@pytest.mark.parametrize(
    "is_bright", [lambda x: x.min() > 1, lambda x: x.min().item() > 1, lambda x: len(x[x > 1]), lambda x: int(x.min())]
)
def test_a_global_in_a_branch_that_the_check_did_not_take_meets_no_threads(is_bright):
    net = trained(Custom(lambda net, x, y: passes_through_a_global(net, x, y) if is_bright(x) else net.norm(y)))
    fast = FastPass(net)
    for x in (images(), images() + 2):
        torch.testing.assert_close(fast(x), net(x))
    assert fast.route.folds and not fast.route.in_threads


def test_blank_images_decide_nothing():
    fast = FastPass(net := trained(Custom(keeps_in_a_global)))
    for x in (0 * images(), images()):
        torch.testing.assert_close(fast(x), net(x))
    assert fast.route.folds and not fast.route.in_threads


@pytest.mark.parametrize("after", [keeps_in_an_attribute, keeps_in_a_global, MODULES["the usual"][0]])
def test_a_method_finds_what_the_whole_batch_has_left_and_can_copy_the_network(after):
    SEEN.clear()
    use_stored_features(net := Pooled(trained(Custom(after)), nn.Linear(4, 2), 0.0).eval(), fast=True)
    torch.testing.assert_close(net.features(images()), copy.deepcopy(net).features(images()))
    net.features(images())
    kept = vars(net.body).get("kept", SEEN.get("maps"))
    assert net.features.__self__.fast.route.splits if kept is None else len(kept) == len(images())


def test_a_branch_that_the_check_did_not_take_still_gets_the_unfolded_maps():
    net = trained(Custom(lambda net, x, y: net.norm(y) + (y if x.min() > 1 else 0), affine=False))
    fast = FastPass(net)
    for x in (images(), images() + 2):
        torch.testing.assert_close(fast(x), net(x))
    assert len(fast.route.folds) == 1


def test_a_model_in_memory_may_use_view_in_a_branch_that_its_first_batch_does_not_take():
    rare = Custom(lambda net, x, y: net.norm(y.view(len(y), -1).view_as(y) if x.min() > 1 else y))
    model, x, y = nn.Sequential(trained(rare), nn.Linear(4, 2)), images().contiguous(), torch.arange(70) % 2
    results = bench.evaluate(model, val=(x, y), test=(x + 2, y), methods="energy", quiet=True)
    torch.testing.assert_close(torch.tensor(results.predictions("energy").score).float(), -model(x + 2).logsumexp(1))


def test_it_follows_changes_to_weights_and_attributes():
    net = trained(Custom(lambda net, x, y: net.norm(y) * net.scale))
    fast = FastPass(net)
    for net.scale in (1, 2):
        net.conv.weight.data.mul_(3)
        net.norm.running_mean.data.add_(1)
        torch.testing.assert_close(fast(images()), net(images()))


def test_a_network_that_draws_gets_the_draws_that_it_would_have_had():
    net, found = trained(Custom(lambda net, x, y: y + torch.rand_like(y) + random.random())), []
    for run in (FastPass(net), net):
        torch.manual_seed(1)
        random.seed(1)
        found.append(run(images()))
    assert found[0].equal(found[1])


class Clips(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        return result.clamp(max=0.5) if func is torch.conv2d else result


class ClipsBelowAutograd(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        return result.clamp(max=0.5) if func is torch.ops.aten.convolution.default else result


@pytest.mark.parametrize("mode", [Clips, ClipsBelowAutograd, lambda: torch.autocast("cpu")])
def test_a_mode_that_the_caller_enters_later_applies_to_every_image_and_to_stored_features(mode):
    fast = FastPass(body := trained(Custom(MODULES["the usual"][0])))
    use_stored_features(net := Pooled(body, nn.Linear(4, 2), 0.0).eval())
    before = fast(x := images())
    stored = LazyBatch.of(before, x.shape[1:], lambda count: x[:count], spot_check=False)
    assert net.features(stored).equal(before) and stored.loaded is None
    with mode():
        expected, found = body(x), [fast(x), net.features(stored)]
    assert not expected.float().allclose(before)
    torch.testing.assert_close([each.float() for each in found], 2 * [expected.float()])


@pytest.mark.parametrize(("threads", "count"), [(2, 70), (3, 8), (4, 257)])
def test_threads_give_the_same_bits_in_order_whichever_is_held_up(threads, count):
    def dawdles(net, x, y):
        time.sleep(0.01 * ((threading.current_thread() is threading.main_thread()) == holds_caller))
        return net.norm(y)

    torch.set_num_threads(threads)
    fast, x, found = FastPass(net := trained(Custom(dawdles))), images(count), []
    for holds_caller in (True, False):  # noqa: B007
        with torch.device("cpu"):
            found.append(fast(x))
    assert fast.route.in_threads and found[0].equal(found[1]) and torch.get_num_threads() == threads
    torch.testing.assert_close(found[0], net(x))
