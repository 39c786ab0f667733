"""Every method, source of OOD images and kind of network on the simulated device."""

import json
import os
import subprocess
import sys

import pytest

from bench.plugins.registry import Registry
from bench.training import simulated
from tests.devices.agreement import UNSTEADY
from tests.support import ROOT

pytestmark = pytest.mark.skipif(not simulated.is_supported(), reason="this PyTorch has no Python backend")


def scene(name, folder="."):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "BENCH_CHECKPOINT_SECONDS": "0", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "tests.devices.scenes", name]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return scene("steps", tmp_path_factory.mktemp("steps"))


def test_no_built_in_step_but_ciders_waits_for_the_device_and_a_deliberate_read_is_seen(steps):
    waiting = {name for name, usage in steps["usage"].items() if usage["reads"] or usage["uploads"]}
    # CIDER reads the size of the batch's largest class, which is the number of its prototypes' updates.
    assert waiting == {"reader", "masker", "cider"}


def test_the_dirichlet_rows_take_at_most_three_times_the_operations_of_ordinary_and_a_stack_shares_them(steps):
    operations = {name: usage["operations"] for name, usage in steps["usage"].items()}
    for name in ("edl", "ae-dnn", "pn"):
        assert operations[name] <= 3 * operations["ordinary"]
        assert operations[f"{name}, stacked"] < 1.5 * operations[name]


@pytest.mark.slow
def test_stacked_the_full_grid_has_under_forty_million_operations():
    assert 1e6 < sum(scene("launches")["stacked"].values()) < 40e6


@pytest.mark.slow
def test_a_device_without_float64_runs_the_body_of_a_deep_network():
    for found in scene("offloaded").values():
        assert found["gap"] < 1e-3
        assert "torch.float32" in found["types"]
        assert "torch.float64" not in found["types"]


@pytest.mark.slow
def test_a_model_in_memory_runs_where_it_lies():
    lines = scene("in memory")
    assert len(lines) > 40 and [line for line in lines if not float(line[2]) < 1e-3] == []


@pytest.mark.slow
def test_every_output_of_every_method_agrees_and_a_wrong_score_does_not():
    lines = scene("same weights")
    assert len(lines) > len(Registry().methods) + 20
    assert [(row, output) for row, output, _, verdict in lines if verdict != "agrees"] == [("wrong", "score")]


@pytest.mark.slow
def test_under_a_schedule_each_step_makes_the_same_calls_unless_the_method_has_a_number_of_its_own():
    found = scene("replays")
    assert {name for name, each in found.items() if each["differing"]} == {"mixup", "regmixup", "ramp"}
    assert {name for name, each in found.items() if each["draws"]} <= UNSTEADY


@pytest.mark.slow
def test_files_that_processes_decode_train_the_same_network():
    found = scene("from files")
    assert found["decoders"] and found["gap"] < 1e-5


def test_tf32_holds_for_both_passes_of_a_step_and_no_longer(steps):
    assert steps["tf32"] == {"float32": [False, False, False], "tf32": [True, True, False]}


def test_check_fails_a_tensor_that_is_left_on_the_cpu(steps):
    (fault,) = filter(None, steps["stray"].values())
    assert "stray.py, line 11" in fault
    assert "`device=x.device`" in fault


@pytest.mark.parametrize(
    "name",
    [
        "given weights",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ("field", "post-hoc", "one-network", "calibration", "fresh GAN images", "mlp", "resnet18")
        ),
    ],
)
def test_rows_train_resume_derive_predict_are_timed_and_are_exported(name):
    found = scene(name)
    assert found
    # Dropout's masks are drawn in another order on the CPU.
    assert {row: each for row, each in found.items() if each is not True and (row, each) != ("dropout", False)} == {}
