"""What the harness itself costs, measured on the real command."""

import math
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

import bench
from tests.benchmarks.watching import watch
from tests.support import noise_bundle, write

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads memory use from /proc")]

TINY = ["--methods", "edl", "--seeds", 1, "--epochs", 1, "--sections", "poster", "--tracking", "none"]


def noise_pair(name, train):
    sizes = {"id_train": train, "id_test": train // 3, "ood_all": train, "near_all": train // 5, "far_all": train // 3}
    for number, (source, count) in enumerate(sizes.items()):
        noise_bundle(f"{name}/{source}.npz", count, classes=10, shape=(32, 32, 3), seed=number)
    write(
        "datasets/noise.py",
        """
        from bench import Images, Pair
        class Noise(Pair):
            name = "noise"
            train, test = Images("id", "train"), Images("id", "test")
            train_ood, val_ood, test_ood = Images("ood", "all"), Images("near", "all"), {"ood": Images("far", "all")}
        """,
    )
    return ["--pairs", "noise", "--data", name, "--seeds", 1, "--epochs", 1]


def test_the_demo_with_one_worker_with_two_and_again(benchmark, figure):
    options = ["--devices", "cpu", *([] if benchmark.enabled else TINY)]
    folders = [("one", 1), ("two", 2), ("two", 2)]
    one, two, again = benchmark.pedantic(lambda: [watch(out, "--workers", n, *options) for out, n in folders])
    assert again.records == two.records
    ratio = one.job_seconds / two.job_seconds
    text = f"{ratio:.2f}×: {one.job_seconds:.0f} s against {two.job_seconds:.0f} s"
    figure("Two workers against one", text, ratio, at_least=1.7)
    share = again.seconds / two.seconds
    figure("A rerun of the demo", f"{share:.1%}: {again.seconds:.1f} s against {two.seconds:.0f} s", share, at_most=0.1)
    outside = one.seconds - sum(each["seconds"] for each in one.records)
    figure("All of the one-worker demo that is outside its jobs", f"{outside:.0f} s of {one.seconds:.0f} s")


def test_ten_times_the_jobs(benchmark, figure):
    seeds = (10, 100) if benchmark.enabled else (1, 2)
    options = ["--methods", "ordinary,edl", "--epochs", 1] if benchmark.enabled else TINY
    few, many = benchmark.pedantic(lambda: [watch(f"out{n}", *options, "--seeds", n) for n in seeds])
    assert len(many.records) > len(few.records)
    scaled(figure, "Ten times the jobs (40 to 400)", few, many, time=10, memory=1.2)


def test_ten_times_the_images_and_a_workers_memory(benchmark, work, figure):
    sizes = (7_326, 73_257) if benchmark.enabled else (30, 60)
    runs = [(f"out{n}", *noise_pair(f"data{n}", n), "--methods", "ae-dnn-av") for n in sizes]
    few, many = benchmark.pedantic(lambda: [watch(*each, *([] if benchmark.enabled else TINY[-4:])) for each in runs])
    assert [each.data.sets["train"].count for each in bench.load(runs[1][0]).runs] == [
        pytest.approx(0.8 * sizes[1], abs=5)
    ]
    scaled(figure, "Ten times the images (up to SVHN's)", few, many, time=10, memory=1.2)
    figure("A worker's private memory: AE-DNN at SVHN's size", f"{many.worker_mb:.0f} MB", many.worker_mb, at_most=1024)


def test_half_a_million_images(benchmark, figure):
    options = [*noise_pair("data", 500_000 if benchmark.enabled else 60), "--methods", "ordinary"]
    first, again = benchmark.pedantic(
        lambda: [watch("out", *options, *([] if benchmark.enabled else TINY[-4:])) for _ in "12"]
    )
    assert again.records == first.records
    figure("500,000 images in a bundle, one epoch", f"{held(first)}; again {again.seconds:.0f} s")


def test_half_a_million_files(benchmark, figure):
    random = np.random.RandomState(0)
    for number in range(500_000 if benchmark.enabled else 100):
        Path(f"photos/{number % 10}").mkdir(parents=True, exist_ok=True)
        Path(f"photos/{number % 10}/{number}.ppm").write_bytes(b"P6 32 32 255 " + random.bytes(3 * 32 * 32))
    options = ["--images", "photos", "--hold-out", 9, "--data", "data", *TINY]
    first, again = benchmark.pedantic(lambda: [watch("out", *options) for _ in "12"])
    assert again.records == first.records
    figure("500,000 files in class folders, one epoch", f"{held(first)}; again {again.seconds:.0f} s")


def own_images(name, count):
    random = np.random.RandomState(0)
    for number in range(count):
        Path(f"{name}/{number % 5}").mkdir(parents=True, exist_ok=True)
        pixels = random.randint(128, size=3 * 32 * 32, dtype=np.uint8) + 30 * (number % 5)
        Path(f"{name}/{number % 5}/{number}.ppm").write_bytes(b"P6 32 32 255 " + pixels.tobytes())
    return ["--images", name]


def own_features(name, count):
    random, labels = np.random.RandomState(0), np.arange(count) % 5
    x = random.randn(5, 64)[labels] / 2 + random.randn(count, 64)
    pyarrow.csv.write_csv(
        pyarrow.table({"label": labels} | {f"x{n}": x[:, n].round(4) for n in range(64)}), f"{name}.csv"
    )
    return ["--features", f"{name}.csv"]


@pytest.mark.parametrize(("make", "count"), [(own_images, 100_000), (own_features, 1_000_000)])
def test_ten_times_the_users_own_data(benchmark, figure, make, count):
    sizes = (count // 10, count) if benchmark.enabled else (100, 200)
    options = ["--hold-out", 4, "--data", "data", "--seeds", 1, "--epochs", 1, "--workers", 1, "--tracking", "none"]
    options += ["--methods", "ordinary,mahalanobis,knn,ae-dnn-syn"] if benchmark.enabled else TINY
    runs = [(f"out{n}", *make(f"own{n}", n), *options) for n in sizes]
    few, many = benchmark.pedantic(lambda: [watch(*each) for each in runs])
    assert set(bench.load(runs[1][0]).frame.status) == {"done"}
    scaled(figure, f"{make.__name__}, {count:,} against a tenth", few, many, time=12)
    figure(f"{make.__name__}: a worker's private memory", held(many), many.worker_mb, at_most=2048)
    assert many.worker_mb < 3 * few.worker_mb


def test_1200_jobs(benchmark, figure):
    options = ["--methods", "ordinary,edl", "--epochs", 1, "--seeds", 300] if benchmark.enabled else TINY
    first, again = benchmark.pedantic(lambda: [watch("out", *options) for _ in "12"])
    assert again.records == first.records
    figure("1,200 jobs, with MLflow and the report", f"{held(first)}; again {again.seconds:.0f} s")


def held(watched):
    return f"{watched.seconds:.0f} s, coordinator {watched.coordinator_mb:.0f} MB, worker {watched.worker_mb:.0f} MB"


def test_a_gan_workers_memory(benchmark, work, figure):
    options = [
        *noise_pair("data", 12_800 if benchmark.enabled else 30),
        "--methods",
        "ae-dnn-gen",
        *TINY[-4:],
    ]
    recipe = [f"--set=gan.{each}" for each in (f"width={work.gan_width}", "epochs=1", "batch_size=256")]
    watched = benchmark.pedantic(lambda: watch("out", *options, *recipe))
    assert [each.spec.recipe["gan.width"] for each in bench.load("out").runs if each.status == "done"] == [
        work.gan_width
    ]
    figure("A worker's private memory: the paper's GAN", f"{watched.worker_mb:.0f} MB", watched.worker_mb, at_most=1024)


def scaled(figure, name, few, many, time, memory=math.inf):
    """`time` and `memory` bound the ratios of the larger run to the smaller."""
    figure(name, f"{many.seconds / few.seconds:.1f}× the time", many.seconds / few.seconds, at_most=time)
    text = f"{few.coordinator_mb:.0f} to {many.coordinator_mb:.0f} MB"
    figure(f"{name}: the coordinator", text, many.coordinator_mb / few.coordinator_mb, at_most=memory)
