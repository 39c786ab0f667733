"""Two moons, and a small network to train on them."""

from functools import partial

from sklearn.datasets import make_moons

from bench.common.hashing import derive_seed
from bench.nets.pooled import Mlp
from bench.training.batches import TrainingData
from bench.training.recipe import Recipe
from bench.training.trainer import Trainer
from tests.support import vectors

SEEDS = partial(derive_seed, 0, 0)


def moons(seed):
    return vectors(*make_moons(400, noise=0.1, random_state=seed))


def trainer_of(method, epochs=3, seeds=SEEDS, val=None, **recipe):
    recipe, data = Recipe(epochs=epochs, batch_size=100, **recipe), TrainingData(moons(0), val, None)
    return Trainer.for_new_net(method, lambda *_: Mlp((2, 1, 1), 2), recipe, data, None, seeds)
