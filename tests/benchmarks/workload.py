"""The work that both sides are given. The images are noise, since their content does not change the time."""

from dataclasses import dataclass

import numpy as np

BATCH, CLASSES, MEMBERS, PASSES, DROPOUT = 256, 10, 5, 100, 0.5


@dataclass(frozen=True)
class Workload:
    """SVHN's sizes by default. The validation OOD set is as large as the validation set."""

    device: str
    train: int = 58_606
    val: int = 14_651
    gan_width: int = 32
    steps: int = 20
    rounds: int = 9

    def images(self, count):
        random = np.random.RandomState(0)
        return random.randint(256, size=(count, 32, 32, 3), dtype=np.uint8), random.randint(CLASSES, size=count)
