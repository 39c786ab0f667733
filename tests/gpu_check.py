"""`make gpu-check`: tries a card, and writes what it saw to gpu-check.md. It needs no data set and no network.

With the device `cpu` it is shortened, and only shows that the check itself works.
"""

import os
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from statistics import median

import numpy as np
import torch

import bench
from bench.common.words import duration
from bench.execution.machines import Machines, usable_slots
from bench.execution.runner import measure_rates
from bench.execution.worker import device_name
from bench.planning.estimate import expected_seconds, wall_seconds
from bench.planning.stacks import stacked
from bench.plugins.registry import Registry
from tests.benchmarks import baseline_loops, our_loops
from tests.benchmarks.sides import side
from tests.benchmarks.workload import Workload
from tests.devices.in_memory import largest_gaps
from tests.support import command, planned, predictions_in, run, wait_until

STACK = 25
# Two epochs of float32 in another order of summation. Rows that draw on the device differ as two seeds do.
TOLERANCE, DRAWS_ON_DEVICE = 0.02, ("dropout", "dropout-off", "pn-gen", "ae-dnn-gen")


def table(head, lines):
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *lines))


def rows_beside_the_cpu(device):
    options = {"epochs": 2, "set": {"gan.width": 2, "gan.epochs": 1, "ensembles.members": 2}}
    options |= {"methods": "edl,knn"} if device == "cpu" else {}
    card, cpu = (run("field", out=out, devices=each, **options).runs for out, each in (("a", device), ("b", "cpu")))
    lines = []
    for ours, theirs in zip(card, cpu, strict=True):
        if failure := ours.reason or theirs.reason:
            lines.append([ours.spec.row, "", f"FAILED: {failure}"])
            continue
        gap = np.abs(ours.predictions("id-only").probs - theirs.predictions("id-only").probs).max()
        verdict = "other draws" if ours.spec.row in DRAWS_ON_DEVICE else "agrees" if gap < TOLERANCE else "FAILED"
        lines.append([ours.spec.row, f"{gap:.1e}", verdict])
    return table(["Row", "Largest gap in a probability", "Verdict"], lines)


def a_model_in_memory(device):
    gaps = largest_gaps(device, with_rnn=True).items()
    lines = [[row, f"{gap:.1e}", "agrees" if gap < TOLERANCE else "FAILED"] for row, gap in gaps]
    return table(["Row of `bench.evaluate`", "Largest gap to the CPU's score, relative", "Verdict"], lines)


def a_killed_run(device):
    options = {"methods": "ae-dnn-av", "epochs": 20, "seeds": 1, "devices": device, "tracking": "none"}
    flags = [text for name, value in options.items() for text in (f"--{name}", value)]
    environment = {"BENCH_CHECKPOINT_SECONDS": "0"}
    with command("run", "--out", "killed", *flags, env=environment, start_new_session=True) as process:
        wait_until(lambda: any(Path("killed").glob("checkpoints/*")) or process.poll() is not None)
        os.killpg(process.pid, signal.SIGKILL)
    assert not any(Path("killed").glob("evaluations/*")), "the run ended before it could be killed"
    for out in ("killed", "whole"):
        assert not any(each.reason for each in run(out=out, **options).runs)
    same = predictions_in("killed") == predictions_in("whole")
    return "It resumed to the same bits." if same else "FAILED: it resumed to other bits."


def epochs_beside_plain_pytorch(device):
    work = Workload(device, train=256, val=32, gan_width=2) if device == "cpu" else Workload(device, train=20_000)
    networks = [("ordinary", "none"), ("edl", "none"), ("pn", "av"), ("ae_dnn", "gen")]
    lines = []
    for network in networks[-1:] if device == "cpu" else networks:
        seconds = []
        for loops, stack in ((baseline_loops, ()), (our_loops, ()), (our_loops, (5,))):
            with side(loops.epoch, work, *network, *stack) as once:
                seconds.append(median([once()[0] for _ in range(4)][1:]) / max(stack, default=1))
        faster = [f"{each:.3f} s ({seconds[0] / each:.1f} times as fast)" for each in seconds[1:]]
        lines.append([", OOD: ".join(network), f"{seconds[0]:.3f} s", *faster])
    head = ["Method", "Plain PyTorch", "Ours", "Ours, for each of five stacked"]
    method = f"{work.train:,} images and validation, as the median of three epochs. CUDA graphs are not used."
    return f"{method}\n\n{table(head, lines)}"


def the_time_of_the_full_grid(device):
    machine, lines = Machines(usable_slots(device, None, print)), []
    short = {"pairs": "cifar5", "methods": "edl", "seeds": 2} if device == "cpu" else {}
    jobs = planned("full", devices="cpu", tracking="none", **short).jobs
    for stack in (1, STACK):
        todo = stacked(jobs, stack)
        rates = measure_rates(todo, machine, Registry().files)
        assert {work.kind for job in todo for work in job.work if work.images} == {kind for kind, _ in rates}
        seconds = wall_seconds(todo, expected_seconds(todo, rates), len(machine.slots))
        lines.append([str(stack), duration(seconds)])
    method = f"Projected from a few steps of each network, with {machine.describe()}, without each job's start."
    return f"{method}\n\n{table(['`--stack`', 'Time'], lines)}"


def main(device, file):
    try:
        (device,) = usable_slots(device, 1, print)
    except bench.BenchError as error:
        sys.exit(f"error: {error}\n`make gpu-check DEVICE=cpu` runs a shortened check without a card.")
    file, start = Path(file).absolute(), time.monotonic()
    shortened = " Every part is shortened, since this is no GPU." if device == "cpu" else ""
    parts = [f"# {device_name(device)}", f"bench {bench.__version__}, PyTorch {torch.__version__}.{shortened}"]
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        os.environ["BENCH_DATA"] = str(Path(folder, "data"))
        os.chdir(folder)
        checks = rows_beside_the_cpu, a_model_in_memory, a_killed_run, epochs_beside_plain_pytorch
        for check in (*checks, the_time_of_the_full_grid):
            title = check.__name__.replace("_", " ").capitalize().replace("cpu", "CPU").replace("pytorch", "PyTorch")
            try:
                text = check(device)
            except Exception:
                text = f"FAILED:\n\n```\n{traceback.format_exc()}```"
            parts += [f"## {title}", text]
            # After each part, so that a crash or a time limit keeps the earlier ones.
            file.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
            print(*parts[-2:], sep="\n\n", end="\n\n", flush=True)
    print(f"Wrote {file} in {duration(time.monotonic() - start)}.")
    return any("FAILED" in each for each in parts)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
