"""Reading JPEGs into batches of 224×224, beside `DataLoader` with `ImageFolder` on as many cores."""

import math
import tempfile
import time
from pathlib import Path
from statistics import median

import joblib
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from bench.data.image_lists import ImageFiles
from bench.data.kinds.images.decoded import decode
from bench.data.resizing import Resize
from bench.data.sets import SampleSet, SetCache
from bench.training import augment, batches
from bench.training.batches import Batches

pytestmark = pytest.mark.slow
BATCH, CORES = 256, joblib.cpu_count()


def photos(count, size):
    """Noise with the spectrum of a photograph, which takes about as many bytes."""
    random = np.random.RandomState(0)
    for number in range(count):
        path = Path(f"photos/{number % 4}/{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        if number >= 64:
            path.write_bytes(Path(f"photos/{number % 4}/{number % 64}.jpg").read_bytes())
            continue
        scales = (
            Image.fromarray(random.randint(64, size=(side, side, 3), dtype=np.uint8)) for side in (4, 16, 64, 256)
        )
        Image.fromarray(sum(np.asarray(each.resize(size)) for each in scales)).save(path, quality=90)
    return [Path(name) for name, _ in ImageFolder("photos").samples]


def theirs(*steps):
    folder = ImageFolder("photos", transforms.Compose([*steps, transforms.ToTensor()]))
    return (x for x, _ in DataLoader(folder, BATCH, num_workers=CORES))


def streamed(paths, resize):
    return Batches(ImageFiles(Path(), np.array(list(map(bytes, paths))), resize), torch.zeros(len(paths)))


def cropped(paths):
    order, draws = torch.randperm(len(paths)), augment.draw_crops(len(paths), torch.Generator())
    return augment.take_cropped(streamed(paths, Resize(224)), order, draws, list(map(len, order.split(BATCH))))


def own_folder(paths):
    """`--images` checks, hashes and stores the files once. This is that first read, with one pass over the result."""
    with tempfile.TemporaryDirectory(dir=".") as cache:
        folder = decode(paths, Resize(224), SetCache(Path(cache), len)).folder
        yield from Batches(SampleSet(folder, len(paths), "").samples(), torch.zeros(len(paths))).batches()


# The files' size, our way and theirs, whether they give the same pixels, and the target.
WORK = {
    "224-pixel JPEGs": ((224, 224), lambda paths: streamed(paths, Resize(224)).batches(), theirs, True, 1),
    "500×375 JPEGs, resized": (
        (500, 375),
        lambda paths: streamed(paths, Resize(224, 0.875)).batches(),
        lambda: theirs(transforms.Resize(256), transforms.CenterCrop(224)),
        True,
        1,
    ),
    "500×375 JPEGs, cropped for training": (
        (500, 375),
        cropped,
        lambda: theirs(transforms.RandomResizedCrop(224)),
        False,
        1,
    ),
    "224-pixel JPEGs of --images, the first time": ((224, 224), own_folder, theirs, True, -math.inf),
}


@pytest.mark.parametrize("name", WORK)
def test_beside_a_data_loader(benchmark, figure, monkeypatch, name):
    size, ours, plain, is_same, target = WORK[name]
    paths = photos(16 * BATCH if benchmark.enabled else 20, size)
    # As for a GPU.
    monkeypatch.setattr(batches, "decoders_for", lambda stored, *_: CORES if isinstance(stored, ImageFiles) else 0)

    def timed(read):
        start = time.perf_counter()
        corners = torch.cat([x[:, :, 100, 100].clone() for x in read()])
        return time.perf_counter() - start, corners

    rounds = range(3 if benchmark.enabled else 1)
    pairs = benchmark.pedantic(lambda: [(timed(lambda: ours(paths)), timed(plain)) for _ in rounds])
    assert all(len(a) == len(paths) and (a.equal(b) or not is_same) for (_, a), (_, b) in pairs)
    ratio, rates = (
        median(b / a for (a, _), (b, _) in pairs),
        [len(paths) / median(p[at][0] for p in pairs) for at in (0, 1)],
    )
    figure(
        f"Reading {name}", f"{ratio:.2f}× as fast: {rates[0]:.0f} and {rates[1]:.0f} a second", ratio, at_least=target
    )
