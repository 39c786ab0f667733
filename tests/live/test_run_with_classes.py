"""`bench.run` with classes and instances, and with its jobs in the calling process."""

import importlib
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import bench
from bench import BenchError, Detector
from bench.plugins.objects import GivenPlugin, code_of_class
from tests.support import SHORT, cli, command, digit_folder, method_source, predictions_in, run, stored, write

SCRIPT = """
import sys
import torch
import bench
from torch import nn

SIGN = torch.tensor(float(sys.argv[1]))

def length(features, p):
    return SIGN * features.norm(p, dim=1)

class Mine(bench.Detector):
    name = "mine"
    p: int = 2

    def score(self, basis, features, logits):
        return length(features, self.p)

class Tiny(bench.Network):
    name, image_size, mean, std = "tiny", 8, (0.0,), (1.0,)

    def build(self, outputs):
        return nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, outputs))

class Few(bench.Pair):
    name = "few"
    train, test = (bench.Images("digits", split, classes=[0, 1, 2]) for split in ("train", "test"))
    test_ood = {"seven": bench.Images("digits", "test", classes=[7])}

options = dict(seeds=1, epochs=20, out="out", tracking="none", sections="poster", quiet=True, devices="cpu")
results = bench.run(methods=[Mine, Mine(p=1)], pairs=Few, backbone=Tiny(), **options)
results.export("model", method=Mine(p=1), force=True)
print(bench.load_model("model", plugins=[Mine, Tiny]).classes, results.table().auroc["mine [p=1]"])
"""


@pytest.mark.slow
def test_classes_of_a_script_reach_the_workers_and_are_cached_by_their_content():
    def auroc(sign, top=""):
        done = subprocess.run([sys.executable, write("mine.py", top + SCRIPT), sign], capture_output=True, text=True)
        assert done.stdout.startswith("['0', '1', '2']"), done.stderr
        return float(done.stdout.split()[-1])

    first, fits = auroc("1"), stored("out", "fits")
    assert auroc("-1", "UNRELATED = 3\n") == pytest.approx(1 - first)
    # The network is reused, and the two rows are derived anew.
    assert fits.items() <= stored("out", "fits").items() and len(stored("out", "fits")) == len(fits) + 2


def test_a_class_has_the_code_of_all_that_it_refers_to():
    def code(body="return helper(features)", helper="x.sum(1) * WEIGHTS[0]", weights="np.ones(2)", top=""):
        namespace = {"__name__": "__main__", "np": np, "torch": torch, "Detector": Detector, "nn": nn}
        source = f"{top}\nWEIGHTS = {weights}\n@torch.no_grad()\ndef helper(x): return {helper}\n"
        source += f"class Mine(Detector):\n name = 'mine'\n def score(self, basis, features, logits): {body}"
        exec(source, namespace)
        return code_of_class(namespace["Mine"])

    assert code() == code(top="\n\nOTHER = 1")
    assert code(weights="{'a', 'b'}") == code(weights="{'b', 'a'}")
    assert code(weights="nn.ReLU(), torch.ones(2)") == code(weights="nn.ReLU(), torch.ones(2)")
    changed = [code(body="return -helper(features)"), code(helper="x.sum(1) * WEIGHTS[1]"), code(weights="np.zeros(2)")]
    changed += [
        code(weights=each) for each in ("torch.ones(2)", "torch.zeros(2)", "nn.Linear(2, 2)", "nn.Linear(2, 2)")
    ]
    assert len({code(), *changed}) == len(changed) + 1


@pytest.mark.slow
def test_in_the_calling_process_the_bits_are_a_workers():
    lock, seen = threading.Lock(), []

    class Here(Detector):
        name = "here"

        def score(self, basis, features, logits):
            with lock:
                seen.append(os.getpid())
            return logits[:, 0]

    class Broken(Detector):
        name = "broken"

        def score(self, basis, features, logits):
            return 1 / 0

    with pytest.raises(BenchError, match="workers=0"):
        run(methods=Here)
    run(methods="dropout", set={"dropout.passes": 2}, out="workers")
    state = torch.get_rng_state()
    results = run(methods=["dropout", Here, Broken], set={"dropout.passes": 2}, workers=0)
    assert predictions_in("workers").items() <= predictions_in("out").items()
    assert set(seen) == {os.getpid()} and torch.get_rng_state().equal(state)
    assert results.table().note.str.contains("ZeroDivisionError").to_dict() == {
        "dropout": False,
        "here": False,
        "broken": True,
    }


@pytest.mark.slow
def test_a_breakpoint_stops_in_the_plugin():
    write(
        "methods/mine.py",
        method_source("mine", loss="stop(batch)", top="def stop(batch):\n    breakpoint()\n    return 0"),
    )
    with command("run", "--methods", "mine", "--workers", 0, *SHORT, stdin=subprocess.PIPE) as process:
        output, _ = process.communicate("p 1000 + batch.epoch\nq\n", timeout=120)
    assert "1001" in output and "Traceback" not in output and process.returncode
    assert cli("run", "--workers", 0, "--job-timeout", "1h", *SHORT)[0] == 2


def test_a_folders_results_have_a_table_a_report_an_export_and_the_files():
    digit_folder("=photos", {"a": 0, "b": 1})
    run(images="=photos", methods=["ordinary", "energy"], epochs=5, workers=0, set={"backbone": "mlp"})
    results = bench.load("out")
    made = results.runs[0].predictions("id-only")
    assert [Path(each).parent.name for each in made.ids] == ["ab"[label] for label in made.labels]
    answers = results.export(method="energy", force=True).predict(list(made.ids))
    np.testing.assert_allclose([each.probs for each in answers], made.probs, atol=1e-5)
    assert set(results.table().index) == {"ordinary", "energy"} and Path("out/exports/energy").is_dir()
    assert results.report("page").is_file()
    with pytest.raises(BenchError):
        results.add("knn")


@pytest.mark.parametrize(
    "given",
    [
        {"grid": nn.Linear(200, 200)},
        {"backbone": nn.Linear(200, 200)},
        {"weights": nn.Linear(200, 200).state_dict()},
        {"features": pd.DataFrame(np.eye(50))},
        {"features": (np.eye(50), np.arange(50))},
        {"images": DataLoader(torch.eye(50))},
        {"pairs": [torch.eye(50)]},
        {"methods": [np.eye(50)]},
        {"seeds": np.arange(3)},
        {"seeds": list(range(1000))},
        {"set": {"lr": torch.eye(50)}},
    ],
    ids=lambda each: next(iter(each)),
)
def test_a_wrong_type_gets_one_short_line(given):
    with pytest.raises(BenchError) as raised:
        bench.run(**given)
    assert len(str(raised.value)) < 200 and "\n" not in str(raised.value) and not Path("runs").exists()


def test_a_value_that_was_set_in_the_users_module_counts_and_travels(monkeypatch):
    monkeypatch.syspath_prepend(write("settings_of_mine.py", "LIMIT = 1").parent)
    settings = importlib.import_module("settings_of_mine")
    namespace = {"__name__": "__main__", "settings": settings, "Detector": Detector}
    exec("class Mine(Detector):\n name = 'mine'\n def score(self, *_): return settings.LIMIT", namespace)
    before, settings.LIMIT = code_of_class(namespace["Mine"]), 2
    assert code_of_class(namespace["Mine"]) != before
    sent = pickle.dumps(GivenPlugin(namespace["Mine"]))
    settings.LIMIT = 1
    assert pickle.loads(sent).plugin().score() == 2
