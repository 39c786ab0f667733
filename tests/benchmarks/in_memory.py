"""`bench.evaluate` in a process of its own: `python -m tests.benchmarks.in_memory WORK ARGUMENT…`. It prints JSON."""

import json
import sys
import threading
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

import bench
from tests.benchmarks.peer_post_hoc import OOD, SETS, dataset, resnet20


class Margin(bench.Detector):
    name = "margin"

    def score(self, basis, features, logits):
        return logits.topk(2).values.diff()[:, 0]


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def on_cifar(rows, data, weights):
    """As for the peer, the imports of bench itself and the reading of the files are not timed."""
    model, network = resnet20(weights)
    train, val, val_ood, test, *oods = (DataLoader(dataset(f"{data}/{name}.npz", network), 256) for name in SETS)
    sets = {"train": train, "val": val, "val_ood": val_ood, "test": test, "ood": dict(zip(OOD, oods, strict=True))}

    def table_of(results):
        return results, results.table()

    methods = None if rows == "default" else rows
    (results, table), seconds = timed(lambda: table_of(bench.evaluate(model, **sets, methods=methods, quiet=True)))
    assert not results.left_out
    added, adding = timed(lambda: results.add(Margin))
    return {"rows": len(table), "seconds": seconds, "add": adding, "table": timed(added.table)[1]}


class Noise(Dataset):
    """It makes each batch when asked, so that the samples take no memory."""

    def __init__(self, count, seed):
        self.count, self.seed = count, seed

    def __len__(self):
        return self.count

    def __getitems__(self, rows):
        x = torch.randn(len(rows), 192, generator=torch.Generator().manual_seed(self.seed * 10**7 + rows[0]))
        return x, x[:, :10].argmax(1)


def growing(count):
    """Every set grows. The peak is that of the anonymous memory, which no file backs."""
    torch.manual_seed(0)
    # On a narrower head `laplace` is exact, and its gigabyte would hide any growth.
    model, peak = nn.Sequential(nn.Linear(192, 640), nn.ReLU(), nn.Linear(640, 10)), [0]
    sizes = {"train": int(count), "val": int(count) // 10, "test": int(count) // 2, "ood": int(count) // 2}
    sets = {
        name: DataLoader(Noise(size, seed), 256, collate_fn=tuple) for seed, (name, size) in enumerate(sizes.items())
    }

    def watch():
        while True:
            status = Path("/proc/self/status").read_text()
            peak[0] = max(peak[0], int(status.partition("RssAnon:")[2].split()[0]))
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    table, seconds = timed(lambda: bench.evaluate(model, **sets, quiet=True).table())
    return {"rows": len(table), "seconds": seconds, "mb": peak[0] / 1024}


if __name__ == "__main__":
    work, *arguments = sys.argv[1:]
    print(json.dumps({"cifar": on_cifar, "growing": growing}[work](*arguments)))
