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
from tests.devices import agreement
from tests.devices.in_memory import in_memory
from tests.support import command, planned, predictions_in, run, wait_until

STACK = 25
HEAD = ["Row", "The output that differs most", "Its gap, as a share of its spread", "Verdict"]


def table(head, lines):
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *lines))


def every_output_from_the_same_weights(device):
    rows = ["edl", "knn"] if device == "cpu" else agreement.every_row()
    return table(HEAD, agreement.from_the_same_weights(torch.device(device), methods=rows))


def training_beside_the_cpu(device):
    def train(rows):
        runs = run("field", out="trained", devices=device, methods=rows, epochs=2, set=agreement.SHORT).runs
        return {each.spec.row: each.reason or each for each in runs}

    return table(HEAD, agreement.after_training(train))


def a_model_in_memory(device):
    return table(HEAD, in_memory(device, with_rnn=True))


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
        checks = every_output_from_the_same_weights, training_beside_the_cpu, a_model_in_memory, a_killed_run
        for check in (*checks, epochs_beside_plain_pytorch, the_time_of_the_full_grid):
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
