"""Writes a data folder with a random part of each set of `openood-cifar10`: `python subset.py BUNDLES FOLDER`."""

import sys
from pathlib import Path

import numpy as np

SIZES = {"cifar10_train": 2000, "openood_cifar10_val": 300, "openood_cifar10_test": 1000, "openood_tin_val": 200}
SIZES |= {f"openood_{name}_test": 300 for name in ("cifar100", "tin", "mnist", "svhn", "texture", "places365")}

bundles, folder = map(Path, sys.argv[1:])
folder.mkdir(exist_ok=True)
for name, size in SIZES.items():
    whole = np.load(bundles / f"{name}.npz")
    count = len(whole["labels"])
    rows = np.random.RandomState(0).permutation(count)[:size]
    note = f"a random subset, {size:,} of {count:,} images; {whole.get('note', '')}"
    np.savez(folder / f"{name}.npz", images=whole["images"][rows], labels=whole["labels"][rows], note=note.rstrip("; "))
