import numpy as np
import torch
from torch.utils.data import Dataset

import bench


def evaluate(model, methods="energy", **given):
    return bench.evaluate(model, methods=methods, quiet=True, **given)


@torch.no_grad()
def energy(logits):
    return -logits.double().logsumexp(1).numpy()


def assert_close(got, expected, tolerance=1e-5):
    np.testing.assert_allclose(got, expected, tolerance, tolerance)


class Counted(Dataset):
    """It counts the samples that are read."""

    def __init__(self, *tensors):
        self.tensors, self.reads = tensors, 0

    def __len__(self):
        return len(self.tensors[0])

    def __getitem__(self, row):
        self.reads += 1
        return tuple(each[row] for each in self.tensors)
