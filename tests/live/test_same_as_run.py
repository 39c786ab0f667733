"""`bench.evaluate` and `bench run` on ResNet-20 and `openood-cifar10`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import bench
from tests.benchmarks.peer_post_hoc import OOD, SETS, resnet20
from tests.support import noise_bundle, run

ON_PIXELS = ["odin", "gram", "rankfeat", "mahalanobis-layers", "tta", "outlier-odds-post-hoc"]


class Bundle(Dataset):
    def __init__(self, path, transform):
        bundle = np.load(path)
        self.images, self.labels, self.transform = bundle["images"], bundle["labels"], transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        return self.transform(Image.fromarray(self.images[row]).convert("RGB")), int(self.labels[row])


@pytest.mark.slow
@pytest.mark.parametrize(("count", "methods"), [(None, None), (200, ON_PIXELS)], ids=["whole", "on pixels"])
def test_both_give_the_same_values(real_data, field, count, methods):
    data, weights = Path("data") if count else real_data, field / "weights/resnet20_cifar10.safetensors"
    for name in SETS if count else ():
        whole = np.load(real_data / f"{name}.npz")
        rows = np.random.RandomState(0).permutation(len(whole["labels"]))[: count * (1 + ("cifar10_" in name))]
        noise_bundle(data / f"{name}.npz", 1, images=whole["images"][rows], labels=whole["labels"][rows])
    model, network = resnet20(weights)
    steps = [transforms.Resize(32), transforms.ToTensor(), transforms.Normalize(network.mean, network.std)]
    if methods == ON_PIXELS:
        # These would get normalised images back in [0, 1], and that rounds.
        model = nn.Sequential(steps.pop(), model)
    bundles = (Bundle(data / f"{name}.npz", transforms.Compose(steps)) for name in SETS)
    train, val, val_ood, test, *others = (DataLoader(each, 200, shuffle=True, drop_last=True) for each in bundles)
    named = list(zip(OOD, others, strict=True))
    sets = {"train": train, "val": val, "val_ood": val_ood, "test": test}
    ood = {"near": dict(named[:2]), "far": dict(named[2:])}
    ours = bench.evaluate(model, **sets, ood=ood, methods=methods, quiet=True)

    given = {"pairs": "openood-cifar10", "backbone": "resnet20", "weights": weights, "data": data}
    theirs = run(methods=list(ours.table().index), **given)
    place = ["method", "selection", "ood_set", "metric"]
    got, expected = (each.frame.set_index(place).value.sort_index() for each in (ours, theirs))
    gaps = (got - expected).abs()
    print(f"{len(got):,} values of {len(ours.runs)} rows differ by at most {gaps.max():g}, in {gaps.idxmax()}")
    assert got.index.equals(expected.index) and got.isna().equals(expected.isna()) and gaps.max() <= 1e-6
