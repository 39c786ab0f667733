"""OpenOOD's data folder, in miniature."""

from pathlib import Path

import numpy as np
from PIL import Image

from bench.data.pairs import roles_of
from bench.plugins.registry import Registry
from tests.support import write


def miniature(name, root="data"):
    """Six photos of unequal sizes for each list, some of them grey."""
    pair, random, files = Registry().pairs[name].plugin, np.random.RandomState(0), {}
    for role, images in roles_of(pair).items():
        split, _, source = images.image_list.partition("/")[2].partition("_")
        source = {"textures": "texture", "imagenet": "imagenet_1k", "imagenet200": "imagenet_1k"}.get(source, source)
        home = Path(root, "images_classic" if "cifar" in name or source == "texture" else "images_largescale")
        names = [f"{source}/{split}/photo {number}.jpg" for number in range(6)]
        files[role] = [home / each for each in names]
        for number, file in enumerate(files[role]):
            file.parent.mkdir(parents=True, exist_ok=True)
            pixels = random.randint(256, size=(40 + 9 * number, 61, 3), dtype=np.uint8)
            Image.fromarray(pixels if number % 3 else pixels[:, :, 0]).save(file)
        lines = (f"{each} {-1 if role.is_ood else number % 2}\n" for number, each in enumerate(names))
        write(f"{root}/benchmark_imglist/{images.image_list}.txt", "".join(lines))
    return pair, files
