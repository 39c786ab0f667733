"""A GPU's faults, as far as a machine without one can make them."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from bench import BenchError
from bench.execution.executor import _drain
from bench.execution.machines import usable_slots
from bench.plugins.registry import Registry
from bench.shipping.classifier import Classifier
from bench.tracking.address import Tracking
from bench.training.devices import exact, has_room_for, lacks_room
from tests.support import ROOT

without_a_card = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that does not work")


@without_a_card
def test_a_listed_gpu_that_does_not_work_is_passed_over_or_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    said = []
    assert usable_slots("auto", 2, said.append) == ["cpu", "cpu"]
    assert said[0].startswith("warning: cuda:0")
    with pytest.raises(BenchError, match=r"cuda:0.*\(.*(driver|CUDA|cuda).*--devices cpu"):
        usable_slots("cuda", 2, said.append)


@without_a_card
def test_predict_blames_the_device_and_not_the_export():
    with pytest.raises(BenchError, match=r"cuda:0.*--device cpu"):
        Classifier(ROOT / "tests/formats/export-1", Registry(), "cuda:0")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", True),
        ("CUDA error: out of memory", True),
        ("CUDA error: an illegal memory access was encountered", False),
        ("the printer is busy or unavailable", False),
    ],
)
def test_each_way_to_lack_room_on_a_card_is_known(text, expected):
    assert lacks_room(RuntimeError(text)) == expected


def test_a_large_image_set_stays_on_the_host(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (4 << 30, 8 << 30))
    assert [has_room_for(size, torch.device("cuda")) for size in (200 << 20, 2 << 30)] == [True, False]


def test_a_gpu_gets_exact_kernels_and_the_caller_its_settings_back(monkeypatch):
    def settings():
        return torch.backends.cudnn.allow_tf32, torch.are_deterministic_algorithms_enabled()

    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    with exact(torch.device("cuda")):
        assert settings() == (False, True)
    assert settings() == (True, False)


def test_a_pipe_that_breaks_as_on_windows_is_closed():
    class Pipe:
        closed = False

        def poll(self):
            raise BrokenPipeError

        def close(self):
            self.closed = True

    running = SimpleNamespace(pipe=Pipe())
    assert (list(_drain(running)), running.pipe.closed) == ([], True)


def test_databricks_gets_a_workspace_path():
    assert Tracking("databricks://profile").experiment(Path("runs/demo")) == "/Shared/bench-demo"
