"""A fit that is interrupted goes on from its last epoch."""

from functools import partial
from pathlib import Path

import pytest
import torch

from bench.common.hashing import derive_seed
from bench.nets.backbones import BACKBONES
from bench.store.checkpoint import CheckpointFile
from bench.store.folder import Store
from bench.tasks.outliers import TrainGan
from bench.training import ood
from bench.training.batches import DeviceSamples, TrainingData
from bench.training.recipe import GanRecipe, Recipe
from bench.training.trainer import Trainer
from tests.support import method_source, predictions_in, run, shipped, write


class Interrupted(Exception):
    pass


@pytest.fixture(autouse=True)
def save_every_epoch(monkeypatch):
    monkeypatch.setenv("BENCH_CHECKPOINT_SECONDS", "0")


def noise(seed, size):
    random = torch.Generator().manual_seed(seed)
    return DeviceSamples(torch.randint(256, (24, size, size, 3), generator=random).byte(), torch.arange(24) % 3)


def classifier(method, backbone, size, on_epoch, checkpoint):
    torch.manual_seed(0)
    net = BACKBONES[backbone]((3, size, size), 3 + method.extra_outputs, method.dropout)
    data, recipe = TrainingData(*(noise(n, size) for n in range(3))), Recipe(epochs=4, batch_size=12, crop=True)
    trainer = Trainer(method, net, recipe, data, ood.stored(noise(3, size)), partial(derive_seed, 0, 0))
    return vars(trainer.fit(on_epoch, checkpoint)) | {"last": net.state_dict()}


def gan(on_epoch, checkpoint):
    task = TrainGan("gan", None, 3, 3, GanRecipe(width=2, epochs=4, batch_size=12))
    generator, history = task.fit(noise(0, 32), on_epoch, checkpoint)
    return {"weights": generator.state_dict(), "history": history}


@pytest.mark.parametrize(
    "fit",
    [
        partial(classifier, shipped("dropout"), "lenet", 32),
        pytest.param(partial(classifier, shipped("ae_dnn"), "resnet18", 8), marks=pytest.mark.slow),
        gan,
    ],
    ids=["dropout", "batch norm", "gan"],
)
def test_a_resumed_fit_does_only_the_rest_and_ends_with_the_same_bits(fit):
    def checkpoint(name):
        return CheckpointFile(Store(Path("out")), name, pytest.fail)

    def interrupt(measured):
        if measured["epoch"] == 2:
            raise Interrupted

    expected, later = fit(lambda _: None, checkpoint("whole")), []
    with pytest.raises(Interrupted):
        fit(interrupt, checkpoint("parts"))
    torch.testing.assert_close(fit(later.append, checkpoint("parts")), expected, rtol=0, atol=0)
    assert [each["epoch"] for each in later] == [3, 4]


@pytest.mark.parametrize(("damage", "epochs"), [("None", "1 2 3 4"), ("os.truncate(saved, 999)", "1 2 1 2 3 4")])
def test_a_killed_worker_is_replaced_and_a_damaged_checkpoint_is_named(damage, epochs, capsys):
    top = f"""
import glob, numpy
def die_once(batch):
    if batch.epoch == 3 and not os.path.exists("died"):
        os.mkdir("died")
        (saved,) = glob.glob("out/checkpoints/*")
        {damage}
        os.kill(os.getpid(), 9)
"""
    loss = "die_once(batch) or numpy.random.uniform(1, 2) * cross_entropy(net(batch.x), batch.y)"
    write("methods/frail.py", method_source("frail", loss=loss, top=top))
    run(methods="frail", epochs=4, quiet=False)
    output, (log,) = capsys.readouterr().out, Path("out/logs").glob("train-*")
    run(methods="frail", epochs=4, out="undisturbed")
    assert "SIGKILL" in output
    assert ("epoch 2" in output) == (damage == "None")
    assert [each.name in output for each in Path("out").glob("damaged/*")] == ([] if damage == "None" else [True])
    assert " ".join(line.split()[1] for line in log.read_text().splitlines() if line.startswith("epoch")) == epochs
    assert predictions_in("out") == predictions_in("undisturbed") != {}
    assert not list(Path("out/checkpoints").iterdir())
