from collections import Counter

import pytest

from bench import BenchError
from bench.execution.machines import slots_on
from bench.execution.ray import cluster_slots
from bench.execution.scheduler import place
from bench.training.devices import choose_devices


@pytest.mark.parametrize(
    ("gpus", "cores", "workers", "expected"),
    [
        (0, 6, None, {"cpu": 6}),
        (0, 6, 2, {"cpu": 2}),
        (1, 16, None, {"cuda:0": 4}),
        (1, 2, None, {"cuda:0": 2}),
        (1, 16, 9, {"cuda:0": 9}),
        (8, 64, None, {f"cuda:{index}": 4 for index in range(8)}),
        (8, 4, None, {f"cuda:{index}": 1 for index in range(8)}),
        (8, 64, 2, {"cuda:0": 1, "cuda:1": 1}),
    ],
)
def test_every_gpu_is_used_and_else_every_core(gpus, cores, workers, expected):
    assert Counter(slots_on(choose_devices("auto", gpus), cores, workers)) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("CPU", ["cpu"]),
        ("cuda", ["cuda:0", "cuda:1", "cuda:2"]),
        ("2, 0", ["cuda:2", "cuda:0"]),
        ("cuda:1", ["cuda:1"]),
    ],
)
def test_devices_can_be_named(written, expected):
    assert choose_devices(written, gpus=3) == expected


@pytest.mark.parametrize(
    ("written", "gpus", "cause"),
    [
        ("cuda", 0, "cuda:0"),
        ("1", 1, "cuda:1"),
        ("tpu", 1, "'tpu'"),
        ("", 1, "--devices"),
    ],
)
def test_a_device_that_is_not_there_is_refused(written, gpus, cause):
    with pytest.raises(BenchError, match=cause):
        choose_devices(written, gpus)


def test_jobs_spread_over_the_gpus_before_they_share_one():
    placed = place(range(10), [], Counter(slots_on(choose_devices("auto", 8), 64, None)))
    assert [device for _, device in placed] == [f"cuda:{index % 8}" for index in range(10)]


def test_a_job_goes_to_the_least_loaded_device_and_the_rest_stay_queued():
    ready = iter("abcd")
    placed = place(ready, ["cuda:0", "cuda:0", "cuda:1"], Counter(["cuda:0", "cuda:1"] * 2))
    assert (list(placed), list(ready)) == ([("a", "cuda:1")], ["b", "c", "d"])


@pytest.mark.parametrize(
    ("nodes", "devices", "expected"),
    [
        ([(8, 0), (4, 0)], "auto", {"cpu": 12}),
        ([(8, 1), (2, 1), (64, 0)], "auto", {"cuda:0": 6}),
        ([(8, 1)], "cpu", {"cpu": 8}),
    ],
)
def test_a_cluster_has_a_slot_for_each_core_or_quarter_of_a_gpu(nodes, devices, expected):
    assert Counter(cluster_slots(nodes, devices, None)) == expected


@pytest.mark.parametrize(
    ("devices", "workers", "message"),
    [("cuda", None, "GPU.*--devices cpu"), ("0,1", None, "'0,1'"), ("cpu", 5, "4.*5.*--workers")],
)
def test_what_a_cluster_cannot_meet_is_refused(devices, workers, message):
    with pytest.raises(BenchError, match=message):
        cluster_slots([(2, 0), (2, 0)], devices, workers)
