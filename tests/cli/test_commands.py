import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

import bench
from tests.support import SHORT, cli, method_source, stored, write


def test_help_imports_nothing_heavy():
    status, output = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert status == 0
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pandas", "mlflow", "matplotlib"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--methods", "aednn"], "'ae-dnn-gen'"),
        (["run", "--devices", "cuda"], "CUDA_VISIBLE_DEVICES="),
        (["run", "--seeds", "many"], "--seeds"),
        (["run", "--first-seed", "-1"], "--first-seed"),
        (["report", "nowhere"], "nowhere"),
        (["status", "."], "is not a run folder"),
    ],
)
def test_bad_usage_exits_with_2_and_writes_nothing(arguments, message):
    status, output = cli(*arguments, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (status, list(Path().iterdir())) == (2, [])
    assert message in output


@pytest.mark.slow
def test_a_failed_job_exits_with_1_and_is_explained_by_run_and_status():
    write("methods/bad.py", method_source("bad", loss="1 / 0"))
    status, output = cli("run", "--methods", "bad,edl", *SHORT)
    assert status == 1
    assert "\x1b" not in output
    assert "train edl on digits, seed 0: 1 epoch in" in output
    listing = cli("status", "out")[1]
    assert re.search(r"EDL +seed 0", listing)
    for text in (output, listing):
        assert "ZeroDivisionError" in text
        assert Path(text.rpartition("log: ")[2].strip()).is_file()


def test_a_dry_run_lists_the_jobs_estimates_the_time_and_writes_nothing(small_demo):
    shutil.copytree(small_demo.out, "out")
    before = {file: file.stat().st_mtime_ns for file in Path("out").rglob("*")}
    status, output = cli("run", "--dry-run", "--out", "out", "--epochs", 3, "--methods", "edl")
    assert status == 0
    assert "cached     train edl on digits, seed 1" in output
    assert "would run  train edl on digits, seed 2" in output
    assert re.search(r"\d (s|min)\b", output)
    assert {file: file.stat().st_mtime_ns for file in Path("out").rglob("*")} == before


@pytest.mark.slow
def test_each_value_of_a_sweep_counts_as_a_row():
    _, output = cli("run", "--dry-run", "--methods", "ordinary,edl", "--sweep", "edl.kl_ceiling=0.1,0.2,0.3")
    assert "4 rows × 1 pair" in output


@pytest.mark.slow
def test_a_dry_run_downloads_nothing_and_warns_of_a_long_grid():
    options = ["--grid", "full", "--methods", "edl", "--epochs", 100_000, "--data", "empty"]
    status, output = cli("run", "--dry-run", *options)
    assert (status, Path("empty").exists()) == (0, False)
    assert "mnist (train)" in output
    assert "--grid quick" in output


@pytest.mark.slow
def test_a_long_search_advises_fewer_trials():
    status, output = cli("tune", "--dry-run", "--methods", "edl", "--epochs", 100_000, "--trials", 20)
    assert status == 0
    assert "--trials" in output


@pytest.mark.slow
def test_time_measures_again_without_data(small_demo):
    shutil.copytree(small_demo.out, "out")
    before = bench.load("out").runs[0].timing
    status, output = cli("time", "out", "--devices", "cpu", env={"BENCH_DATA": "absent"})
    after = bench.load("out").runs[0].timing
    assert status == 0
    assert len(stored("out", "timings")) == 2 * len(stored(small_demo.out, "timings"))
    assert after["finished"] > before["finished"]
    assert f"{after['batches']['256']['p95_ms']:.2f}" in output
    assert after["provenance"]["device"] in output


def test_data_info_describes_what_is_there_and_downloads_nothing():
    status, output = cli("data", "info", "--pairs", "digits,cifar5", "--data", "my data")
    assert status == 0
    assert "digits: 5 classes, images of 1×32×32" in output
    assert "cifar5 lacks cifar10 (train)" in output
    with Image.open("my data/contact-sheets/digits.png") as sheet:
        assert sheet.height == 6 * 70
