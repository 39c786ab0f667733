"""Real jobs in real processes."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import bench
from bench.config.grid import load_grid
from bench.execution.fork_server import starting_worker
from bench.execution.scheduler import ATTEMPTS
from bench.results.measures import POSTER_METRICS
from tests.support import ROOT, SMALL_DEMO, method_source, noise_bundle, run, stored, write


def test_every_row_is_evaluated_under_both_selections(small_demo):
    frame = small_demo.frame
    assert list(frame.method.unique()) == list(load_grid("demo").methods)
    assert set(frame.status) == {"done"}
    assert frame[frame.metric.isin(POSTER_METRICS)].value.notna().all()
    assert set(frame.groupby(["method", "selection", "metric"]).size()) == {2}
    assert set(frame.selection) == {"paper", "id-only"}
    assert len(stored(small_demo.out, "gans")) == 1


def test_asking_again_does_nothing_and_more_passes_train_nothing(small_demo):
    shutil.copytree(small_demo.out, "out")
    before = {kind: stored("out", kind) for kind in ("fits", "gans", "evaluations", "timings")}
    drawn = {file: file.stat().st_mtime_ns for file in Path("out/report").rglob("*.*")}
    run(**SMALL_DEMO, sections=None)
    assert {file: file.stat().st_mtime_ns for file in Path("out/report").rglob("*.*")} == drawn
    assert {kind: stored("out", kind) for kind in before} == before
    run(methods="dropout", epochs=3, set={"dropout.passes": 5})
    assert stored("out", "fits") == before["fits"]
    assert len(stored("out", "evaluations")) == len(before["evaluations"]) + 8


def test_a_row_gives_the_same_bits_alone_as_in_a_grid(small_demo):
    alone = run(**SMALL_DEMO | {"seeds": 1}, methods="dropout,pn-gen", workers=1)
    in_grid = {each.spec.key: each for each in small_demo.runs}
    assert len(alone.runs) == 2
    for each in alone.runs:
        np.testing.assert_array_equal(
            each.predictions("paper").probs, in_grid[each.spec.key].predictions("paper").probs
        )


def test_members_of_different_seeds_never_share_an_initialisation():
    # At this rate no weight moves by 1e-9, so the stored weights are the initial ones.
    results = run(methods="ensembles", seeds=2, set={"ensembles.members": 3, "lr": 1e-12})
    members = [parent.fit for each in results.runs for parent in each.spec.model.parents]
    kernels = {load_file(f"out/{fit}/paper.safetensors")["conv1.weight"].round(4).tobytes() for fit in members}
    assert len(kernels) == 6


def test_test_data_chooses_nothing():
    write(
        "datasets/own.py",
        """
        from bench import Images, Pair
        class Own(Pair):
            name = "own"
            train, test, val_ood = Images("own", "train"), Images("own", "test"), Images("near", "all")
            test_ood = {"far": Images("far", "all")}
        """,
    )
    runs = []
    for version in (0, 1):
        noise_bundle(f"data{version}/own_train.npz", 90)
        noise_bundle(f"data{version}/near_all.npz", 30, seed=1)
        noise_bundle(f"data{version}/own_test.npz", 30, seed=2, labels=np.roll(np.arange(30) % 3, version))
        noise_bundle(f"data{version}/far_all.npz", 30, seed=3 + version)
        runs += run(methods="ordinary", pairs="own", epochs=6, data=f"data{version}", out=f"out{version}").runs
    first, second = runs
    assert first.spec.data != second.spec.data
    assert first.spec.model.fit == second.spec.model.fit
    assert [first.fit[part] for part in ("chosen", "history", "files")] == [
        second.fit[part] for part in ("chosen", "history", "files")
    ]


def test_a_failure_costs_only_its_job_and_those_that_need_it():
    broken = {
        "raises": ({"loss": "1 / 0"}, "raises.py, line 11: ZeroDivisionError"),
        "diverges": ({"loss": "net(batch.x).sum() * float('nan')"}, "(nan)"),
        "crashes": ({"loss": "os.abort()"}, "SIGABRT"),
        "quits": ({"loss": "os._exit(0)"}, "status 0"),
        "unreduced": ({"loss": "net(batch.x)"}, "`loss`"),
        "logits": ({"predict": "Prediction(net(x), net(x)[:, 0])"}, "`probs`"),
        "sourceless": ({"loss": "net(batch.x_ood).mean()"}, '`ood = "av"`'),
        "greedy": ({"loss": "bytearray(1 << 50)"}, "greedy.py, line 11: MemoryError"),
        "killed": ({"loss": "os.kill(os.getpid(), 9)"}, f"SIGKILL, {ATTEMPTS} "),
        "bare": ({"predict": "net(x)"}, "Tensor"),
    }
    for name, (source, _) in broken.items():
        write(f"methods/{name}.py", method_source(name, **source))
    results = run(methods=[*broken, "mahalanobis", "edl"], set={"mahalanobis.of": "raises"})
    runs = {each.spec.row: each for each in results.runs}
    assert runs["edl"].status == "done"
    assert runs["mahalanobis"].failure == runs["raises"].failure
    assert "Traceback" in (results.out / runs["raises"].failure.log).read_text()
    for name, (_, cause) in broken.items():
        assert runs[name].status == "failed"
        assert runs[name].failure.job == f"train {name} on digits, seed 0"
        assert cause in runs[name].failure.cause
    assert results.frame.query("status == 'failed'").value.isna().all()
    assert "| raises | n/a | n/a | n/a | n/a | n/a | 0 of 1 |" in Path("out/report/tables/digits-paper.md").read_text()


def test_seeds_of_older_code_are_not_pooled_with_the_new():
    write("methods/m.py", method_source("mine"))
    run(methods="mine", seeds=2)
    write("methods/m.py", method_source("mine", loss="2 * cross_entropy(net(batch.x), batch.y)"))
    assert [each.status for each in run(methods="mine", seeds=1).runs] == ["done", "missing"]
    assert len(stored("out", "fits")) == 3


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_training_needs_no_mlflow(monkeypatch):
    script = write(
        "script.py",
        """
        import sys, bench
        print("started")
        results = bench.run(methods="edl", seeds=1, epochs=1, tracking="none", quiet=True)
        print(set(results.frame.status), {"mlflow", "optuna"} & set(sys.modules))
        """,
    )
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout == "started\n{'done'} set()\n"
    assert len(bench.load("runs/demo").frame) > 0


@pytest.mark.gpu
def test_every_row_learns_and_is_timed_on_a_gpu():
    import torch

    results = run(epochs=30, devices="cuda")
    assert (results.frame.query("metric == 'accuracy' and selection == 'id-only'").value > 0.9).all()
    assert {each.timing["provenance"]["device"] for each in results.runs} == {torch.cuda.get_device_name(0)}


def test_a_worker_can_start_while_another_thread_imports(monkeypatch):
    class Importing(str):
        def startswith(self, _):
            monkeypatch.setitem(sys.modules, "imported_meanwhile", sys)
            return False

    monkeypatch.setitem(sys.modules, Importing("met_on_the_way"), sys)
    with starting_worker():
        assert "imported_meanwhile" in sys.modules or sys.platform != "linux"
