"""`bench.evaluate` on a device beside the CPU, for the simulated device and for `make gpu-check`."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import bench


class Packing(nn.Module):
    """On a GPU, it needs its lengths on the CPU."""

    def __init__(self):
        super().__init__()
        self.rnn, self.out = nn.GRU(2, 8, batch_first=True), nn.Linear(8, 3)

    def forward(self, x, lengths):
        return self.out(self.rnn(pack_padded_sequence(x, lengths, True, enforce_sorted=False))[1][0])


def largest_gaps(device, *, with_rnn):
    """For each row, the largest difference in a score, as a share of the largest score. Also for an export."""
    torch.manual_seed(0)
    labels = torch.arange(300) % 3
    images = torch.randn(300, 3, 8, 8) + labels.view(-1, 1, 1, 1)
    stages = nn.Conv2d(3, 8, 3, 1, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1), nn.ReLU()
    cases = {"": (nn.Sequential(*stages, nn.Flatten(), nn.Linear(128, 3)), [images], ["odin", "gram", "edl"])}
    if with_rnn:
        cases["RNN, "] = Packing(), [torch.randn(300, 9, 2), torch.randint(4, 10, [300])], []
    gaps = {}
    for prefix, (model, inputs, more) in cases.items():
        parts = zip(*(each.chunk(3) for each in (*inputs, labels)), strict=True)
        sets = dict(zip(("train", "val", "test"), parts, strict=True))
        given = {"methods": ["energy", "knn", "vim", "lac", *more], "set": {"epochs": 2}, "quiet": True}
        here, there = (bench.evaluate(each, **sets, **given) for each in (model, copy.deepcopy(model).to(device)))
        scores = {row: [each.predictions(row).score for each in (here, there)] for row in given["methods"]}
        answers = there.export(f"model{len(gaps)}", method="knn", force=True).predict(sets["test"])
        scores["exported knn"] = [scores["knn"][0], np.array([each.score for each in answers])]
        gaps |= {prefix + row: float(np.abs(a - b).max() / np.abs(a).max()) for row, (a, b) in scores.items()}
    return gaps
