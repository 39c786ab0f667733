"""Damaged files, newer formats, and disks that cannot be written."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench.store.folder import Store
from bench.workflows.sync import sync
from tests.support import ROOT, SHORT, SMALL_DEMO, predictions_in, run, write


def flip(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def truncate(file):
    file.write_bytes(file.read_bytes()[:40])


def edit(file):
    file.write_text(file.read_text().replace('"seed": 0', '"seed": 7', 1))


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_each_kind_of_damage_is_named_set_aside_and_made_again(small_demo, capsys):
    shutil.copytree(small_demo.out, "out")
    specs = {each.spec.row: each.spec for each in small_demo.runs if each.spec.seed == 0}
    harms = {
        f"{specs['edl'].model.fit}/paper.safetensors": flip,
        f"{specs['ordinary'].model.fit}/record.json": edit,
        f"{specs['pn-av'].evaluations['paper']['test']}/predictions.safetensors": flip,
        f"{specs['ae-dnn-av'].evaluations['id-only']['val']}/predictions.safetensors": Path.unlink,
        f"{specs['pn-gen'].generators[0]}/generator.safetensors": truncate,
        "manifest.json": edit,
    }
    for name, harm in harms.items():
        harm(Path("out", name))
    reasons = {each.spec.row: each.reason for each in bench.load("out").runs if each.spec.seed == 0}
    assert reasons["pn-av"].endswith("predictions.safetensors is damaged; run the grid again")
    assert [row for row, reason in reasons.items() if not reason] == ["dropout", "dropout-off"]
    results = run(**SMALL_DEMO, quiet=False)
    output = capsys.readouterr().out
    assert [name for name in harms if f"warning: {name} is" not in output] == []
    assert len(list(Path("out/damaged").iterdir())) == len(harms)
    assert results.frame.value.equals(small_demo.frame.value)
    for name in (each for each in harms if each.endswith(".safetensors")):
        assert Path("out", name).read_bytes() == (small_demo.out / name).read_bytes()


@pytest.mark.parametrize("action", [lambda: run(), lambda: bench.load("out"), lambda: sync(Path("out"), None)])
def test_a_newer_folder_is_refused_untouched(action):
    write("out/manifest.json", json.dumps({"format": 99, "something": "else"}))
    write("out/.scratch/theirs", "")
    before = contents("out")
    with pytest.raises(bench.BenchError, match="format 99"):
        action()
    assert contents("out") == before


def in_own_mounts(script):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace, from `unshare -rm`")
    line = shlex.join([sys.executable, "-m", "bench", "run", "--methods=edl", *map(str, SHORT)])
    script = f'export PYTHONPATH={shlex.quote(str(ROOT))}; set -e; bench() {{ {line} "$@" 2>&1; }}; {script}'
    done = subprocess.run(["unshare", "-rm", "bash", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def only_error(name):
    text = Path(name).read_text()
    (error,) = [line for line in text.splitlines() if line.startswith("error: ")]
    assert "Traceback" not in text
    assert "FAILED" not in text
    assert text.endswith("status 2\n")
    return error


@pytest.mark.slow
def test_a_full_or_read_only_disk_is_one_error_and_costs_nothing_that_was_finished():
    in_own_mounts(
        """
        mkdir out; mount -t tmpfs -o size=1500k tmpfs out
        bench --seeds 6 > full || echo "status $?" >> full
        cp -r out when-full
        mount -o remount,ro out
        bench --seeds 6 > read-only || echo "status $?" >> read-only
        mount -o remount,rw,size=50m out
        bench --seeds 6 > freed
        cp -r out finished
        """
    )
    assert "No space left on device" in only_error("full")
    assert "Read-only file system" in only_error("read-only")
    store = Store(Path("when-full"))
    kept = [
        f"{each.parent.name}/{each.name}" for kind in ("fits", "evaluations") for each in store.root.glob(f"{kind}/*")
    ]
    assert kept
    assert all(map(store.is_intact, kept))
    assert predictions_in("finished") == predictions_in(run(methods="edl", seeds=6, out="undisturbed").out)
