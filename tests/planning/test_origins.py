"""Each origin of a network plans its own jobs."""

from collections import Counter

import pytest
import torch
from safetensors.torch import save_file

from bench.tasks.features import StoreFeatures
from tests.support import digit_folder, planned, run, write

NETWORK = """
    from torch import nn
    from bench import Network

    class Tiny(Network):
        name, image_size, mean, std = "tiny", 8, (0.3,), (0.4,)

        def build(self, outputs):
            return nn.Sequential(nn.Flatten(), nn.Linear(64, 12), nn.ReLU(), nn.Linear(12, outputs))
"""
PLAIN = """
    from bench.methods.ordinary import Ordinary

    class Inherits(Ordinary):
        name = "inherits"

    class Declares(Ordinary):
        name = "declares"
        is_plain_softmax = True
"""


@pytest.fixture
def given():
    write("backbones/tiny.py", NETWORK)
    torch.manual_seed(0)
    save_file(
        torch.nn.ModuleDict({"1": torch.nn.Linear(64, 12), "3": torch.nn.Linear(12, 3)}).state_dict(), "w.safetensors"
    )
    images = digit_folder("photos", {"0": 0, "1": 1, "2": 2}, count=60)
    return {"images": images, "backbone": "tiny", "weights": "w.safetensors"}


@pytest.mark.parametrize(
    ("method", "settings", "tasks"),
    [
        ("ordinary", {}, {"StoreWeights", "Adopt", "StoreFeatures", "Evaluate"}),
        ("declares", {}, {"StoreWeights", "Adopt", "StoreFeatures", "Evaluate"}),
        ("inherits", {}, {"StoreWeights", "StoreFeatures", "Train", "Evaluate"}),
        ("ordinary", {"new_head": True}, {"StoreWeights", "StoreFeatures", "Train", "Evaluate"}),
    ],
)
def test_a_checkpoint_keeps_its_head_for_the_methods_that_declare_it(given, method, settings, tasks):
    write("methods/plain.py", PLAIN)
    assert {type(job.task).__name__ for job in planned(methods=method, set=settings, **given).jobs} == tasks


def test_a_frozen_network_sees_each_sample_once_even_where_the_validation_set_is_halved(given):
    options = {"methods": "ordinary,lac", "set": {"new_head": True}, "ood": digit_folder("other", {"9": 9}), **given}
    plan = planned(**options)
    seen = Counter(job.task.samples.fingerprint for job in plan.jobs if isinstance(job.task, StoreFeatures))
    assert seen == {each.fingerprint: 1 for each in plan.data[0].sets.values()}
    ordinary, conformal = run(**options).runs
    assert (ordinary.status, conformal.status) == ("done", "done")
    assert conformal.predictions("id-only").sets.shape == ordinary.predictions("id-only").probs.shape
