"""Two real Ray nodes, in a network namespace that has nothing but loopback."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import bench
from bench.config.grid import load_grid
from tests.support import ROOT, cli, method_source, predictions_in, run, write

pytestmark = pytest.mark.slow

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
SCRIPT = """
import sys
import bench

class Flipped(bench.Detector):
    name = "flipped"

    def score(self, basis, features, logits):
        return logits.double().softmax(1).amax(1)

address = sys.argv[sys.argv.index("--ray") + 1]
bench.run(methods=["ordinary", Flipped], ray=address, seeds=1, epochs=1, data="data", out="out", tracking="none")
"""


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs the extra `ray`")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("Ray is only tested without a network, and `unshare` cannot make such a namespace here")
    home = tmp_path_factory.mktemp("ray")
    write(home / "ray_bootstrap_config.yaml", "{}")
    write(home / "project/methods/_factor.py", "FACTOR = 3")
    loss = "FACTOR * cross_entropy(net(batch.x), batch.y)"
    write(home / "project/methods/mine.py", method_source("mine", loss=loss, top="from _factor import FACTOR"))
    write(home / "project/methods/bad.py", method_source("bad", loss="1 / 0"))
    write(home / "project/script.py", SCRIPT)
    private = {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    script = [sys.executable, ROOT / "tests/execution/ray_scenes.py", ",".join(load_grid("demo").methods)]
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as temporary:
        environment = os.environ | private | {"PYTHONPATH": str(ROOT), "TMPDIR": temporary}
        done = subprocess.run([*ISOLATED, *script], cwd=home, env=environment, capture_output=True, timeout=3000)
    assert done.returncode == 0, done.stderr.decode()
    statuses = json.loads(done.stdout.splitlines()[-1])
    return home, {name: (status, (home / f"{name}.log").read_text()) for name, status in statuses.items()}


@pytest.mark.parametrize(("scene", "message"), [("gpu", "--devices cpu"), ("closed", "127.0.0.1:1")])
def test_what_cannot_be_met_is_refused(scenes, scene, message):
    home, outcomes = scenes
    assert outcomes[scene][0] == 2
    assert message in outcomes[scene][1]
    assert not (home / scene).exists()


def test_data_parents_and_plugins_travel_once_for_each_node_and_results_come_back(scenes):
    home, outcomes = scenes
    status, output = outcomes["plugins"]
    assert (status, "2 workers on 2 Ray nodes" in output) == (1, True), output
    local = run(methods="mine,ensembles", plugins=home / "project/methods", seeds=2, epochs=2)
    assert predictions_in(home / "plugins") == predictions_in(local.out)
    failed = next(each for each in bench.load(home / "plugins").runs if each.spec.row == "bad")
    assert failed.reason.startswith("methods/bad.py, line 11: ZeroDivisionError")
    assert "Traceback" in (home / "plugins" / failed.failure.log).read_text()
    logs = "".join(file.read_text() for file in Path(home, "plugins/logs").iterdir())
    received = Counter(re.findall(r"node (\w+) received (sets/\S+|fits/\S+)", logs))
    assert len({node for node, _ in received}) == 2
    assert set(received.values()) == {1}


def test_a_class_of_a_script_travels_too(scenes):
    home, outcomes = scenes
    assert outcomes["class"][0] == 0, outcomes["class"][1]
    assert bench.load(home / "class").table().auroc.sum() == pytest.approx(1)


def test_the_demo_gives_the_local_values_although_a_node_is_killed(scenes, undisturbed_demo):
    home, outcomes = scenes
    status, output = outcomes["demo"]
    assert status == 0, output
    assert "Trying again." in output
    assert predictions_in(home / "demo") == predictions_in(undisturbed_demo.out)
    assert bench.load(home / "demo").frame.value.equals(undisturbed_demo.frame.value)


def test_a_search_on_the_cluster_has_the_trials_of_a_local_one(scenes):
    home, outcomes = scenes
    assert outcomes["tune"][0] == 0, outcomes["tune"][1]
    options = ["--methods=mine", "--trials=3", "--epochs=1", "--tracking=none", "--devices=cpu", "--out=out"]
    assert cli("tune", *options, "--plugins", home / "project/methods")[0] == 0
    assert bench.load(home / "tune").searches[0].trials == bench.load("out").searches[0].trials
