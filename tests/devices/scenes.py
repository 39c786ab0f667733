"""Work on the simulated device, which needs a process of its own: `python -m tests.devices.scenes SCENE`.

It prints what it found as JSON.
"""

import json
import sys
import traceback
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from rich.console import Console

import bench
from bench.common.hashing import derive_seed
from bench.config.grid import asked_grid, load_grid
from bench.data.image_lists import ImageFiles
from bench.data.resizing import Resize
from bench.nets.lenet import LeNet
from bench.planning.stacks import stacked
from bench.plugins.registry import Registry
from bench.shipping.classifier import Classifier
from bench.store.manifest import Manifest
from bench.tasks.context import Context
from bench.tasks.models import Train
from bench.tasks.timings import Time
from bench.tasks.work import GanWork
from bench.training import ood, simulated, timing
from bench.training.batches import Batches, DeviceSamples, TrainingData
from bench.training.read_ahead import decoders_for
from bench.training.recipe import Recipe
from bench.training.stacking import Stack
from bench.training.trainer import Trainer
from bench.workflows.authoring.check import check_row
from bench.workflows.export import Choice, export
from bench.workflows.run import GridRun
from tests.devices import agreement
from tests.devices.in_memory import in_memory
from tests.support import digit_folder, method_source, planned, write

torch.set_num_threads(1)
DEVICE = simulated.install()
LOSS = "cross_entropy(net(batch.x), batch.y)"


class Killed(Exception):
    pass


def trainer_of(method, steps, **recipe):
    pixels = torch.randint(256, (8 * steps, 32, 32, 3), dtype=torch.uint8)
    images = DeviceSamples(pixels.to(DEVICE), (torch.arange(8 * steps) % 10).to(DEVICE))
    outliers = None if method.ood == "none" else ood.stored(images)

    def build(extra, dropout):
        return LeNet((3, 32, 32), 10 + extra, dropout)

    data, seeds = TrainingData(images, None, None), partial(derive_seed, 0, 0)
    return Trainer.for_new_net(method, build, Recipe(batch_size=8, **recipe), data, outliers, seeds)


def per_step(method, stack=0, **recipe):
    """What two more steps add to an epoch, for each step."""
    totals = []
    for steps in (2, 4):
        trainer = trainer_of(method, steps, **recipe)
        with simulated.counting() as usage:
            (Stack([trainer] * stack) if stack else trainer).train_epoch(1)
        totals.append({name: each.total() for name, each in vars(usage).items()})
    return {name: (totals[1][name] - totals[0][name]) / 2 for name in totals[0]}


def steps():
    write("methods/reader.py", method_source("reader", loss=f"{LOSS} * net(batch.x).max().item()"))
    write("methods/masker.py", method_source("masker", loss=f"{LOSS} + net(batch.x)[batch.y > 1].sum()"))
    write("methods/stray.py", method_source("stray", loss=f"{LOSS} + (net(batch.x) * torch.ones(5)).mean() * 0"))
    methods = {name: found.plugin() for name, found in Registry().methods.items() if name != "stray"}
    found = {name: per_step(each) for name, each in methods.items() if isinstance(each, bench.Method)}
    found |= {f"{name}, stacked": per_step(methods[name], 5) for name in ("ordinary", "edl", "ae-dnn", "pn")}
    found["augmented"] = per_step(methods["ae-dnn"], flip=True, crop=True)
    found["padded, by SGD"] = per_step(methods["ordinary"], pad=4, optimizer="sgd", schedule="cosine")
    return {"usage": found, "tf32": tf32(), "stray": dict(check_row("stray", load_grid("demo"), on_gpu=True))}


def replays():
    """For each method, the calls in which an epoch's later steps differ, and whether it draws on the device."""
    write("methods/ramp.py", method_source("ramp", loss=f"{LOSS} * batch.step"))
    methods = {name: found.plugin() for name, found in Registry().methods.items()}
    cases = [(name, each, {}) for name, each in methods.items() if isinstance(each, bench.Method)]
    found = {}
    for name, method, recipe in [*cases, ("by SGD", methods["ordinary"], {"optimizer": "sgd"})]:
        trainer, calls = trainer_of(method, 4, schedule="cosine", **recipe), []
        for batch in trainer.steps(2, trainer.optimizer, trainer.sizes, trainer.draws(2)):
            with simulated.counting() as usage:
                trainer.step(batch)
            calls.append(usage.calls)
        differing = sorted(call for each in calls[2:] for call in (each - calls[1]) + (calls[1] - each))
        draws = any(word in call for call in usage.operations for word in ("rand", "bernoulli", "dropout", "normal_"))
        found[name] = {"differing": differing, "draws": draws}
    return found


def tf32():
    """Whether it is on in the forward pass, in the backward pass and afterwards."""
    found, torch.backends.cudnn.allow_tf32 = {}, False
    for precision in ("float32", "tf32"):
        trainer = trainer_of(Registry().methods["ordinary"].plugin(), 1, precision=precision)
        seen = found[precision] = []

        def note(*_, seen=seen):
            seen.append(torch.backends.cudnn.allow_tf32)

        trainer.net.head.register_forward_hook(note)
        trainer.net.head.weight.register_hook(note)
        trainer.train_epoch(1)
        note()
    return found


def same_weights():
    """With a detector whose score is wrong on the device alone."""
    write(
        "methods/wrong.py",
        """
        from bench import Detector
        class Wrong(Detector):
            name = "wrong"
            def score(self, basis, features, logits):
                return features.sum(1) if features.is_cpu else features[:, 1:].sum(1) - features.amax(1)
        """,
    )
    lines = agreement.from_the_same_weights(DEVICE, methods=agreement.every_row())
    return lines + agreement.after_training(lambda rows: agreement.compute(DEVICE, "trained", methods=rows))


def from_files():
    """How far training and features are from the CPU's, where worker processes decode the files."""
    names = np.array(
        [bytes(each) for each in sorted(digit_folder("photos", {"a": 0, "b": 1}, count=12).rglob("*.png"))]
    )
    files, found = ImageFiles(Path(), names, Resize(32)), []
    for device in (DEVICE, torch.device("cpu")):
        images, method = Batches(files, (torch.arange(24) // 12).to(device)), Registry().methods["ordinary"].plugin()
        recipe, data = (
            Recipe(batch_size=10, resized_crop=True, flip=True, optimizer="sgd"),
            TrainingData(images, None, None),
        )
        trainer = Trainer.for_new_net(
            method, lambda *_: LeNet((3, 32, 32), 2), recipe, data, None, partial(derive_seed, 0, 0)
        )
        losses = [trainer.train_epoch(epoch)["train_loss"] for epoch in (1, 2)]
        found.append([*losses, *torch.cat([trainer.net(x) for x in images.batches(7)]).flatten().tolist()])
    return {"gap": np.abs(np.subtract(*found)).max(), "decoders": decoders_for(files, 3, 10, DEVICE)}


def launches(stack):
    """The operations of the grid `full` by activity, from those of the calls that its time is estimated with."""
    context, rates, totals = Context(None, DEVICE, Registry().files, {}, print, print), {}, Counter()
    for work in (work for job in stacked(planned("full").jobs, stack) for work in job.work if work.images):
        gan = isinstance(work, GanWork)
        kind = "gan" if gan else (work.model.method, work.model.params.get("passes"), getattr(work, "size", 1))
        if kind not in rates:
            # A batch's size changes the arithmetic, but not the number of operations.
            small, rates[kind] = replace(work, batch_size=2, **({"width": 1} if gan else {})), {}
            for activity, call, images in small.calls(context):
                with simulated.counting() as usage:
                    call()
                scale = 2 / work.batch_size if activity in ("step", "validate") else 1
                rates[kind][activity] = scale * usage.operations.total() / images
        totals[f"GAN {work.activity}" if gan else work.activity] += round(work.images * rates[kind][work.activity])
    return totals


def offloaded():
    """The simulated device stands for MPS. Returns how far results are from the CPU's, and the types that it met."""
    torch.save(Registry().networks["resnet20"].plugin().build(2).state_dict(), "w.pt")
    own = {"images": digit_folder("photos", {"a": 0, "b": 1, "c": 2}, count=12), "hold_out": "c", "image_size": 8}
    own |= {"backbone": "resnet20", "weights": "w.pt", "methods": "energy,ae-dnn-syn"}
    found = {}
    for name, changes in {"frozen": {}, "trained": {"set": {"finetune": True, "lr": 1e-5}}}.items():
        with simulated.counting() as usage:
            run_on(torch.device("cpu"), f"{name}-there", "own", own | changes, DEVICE)
        run_on(torch.device("cpu"), f"{name}-here", "own", own | changes)
        there, here = (
            np.array([run.predictions("id-only").probs for run in bench.load(f"{name}-{place}").runs])
            for place in ("there", "here")
        )
        found[name] = {"gap": np.abs(there - here).max(), "types": list(usage.types)}
    return found


def run_on(device, out, grid, options, accelerator=None):
    """Every job in this process. Each fit is stopped after its first epoch, and resumed."""
    session = GridRun(asked_grid(grid, out=out, seeds=1, epochs=2, tracking="none", **options), Console(quiet=True))

    def kill(measured):
        raise Killed

    context = Context(
        session.store, device, session.registry.files, {"device": device.type}, lambda _: None, print, accelerator
    )
    with session.writing():
        Manifest().with_runs(session.plan.runs, [each.data.info for each in session.pairs]).save(session.store)
        for job in session.plan.jobs:
            if job.epochs > 1:
                try:
                    job.task.run(replace(context, on_epoch=kill))
                except Killed:
                    assert not isinstance(job.task, Train) or list(Path(out).glob("checkpoints/*"))
            job.task.run(context)
    return session, context


def rows(grid, **options):
    """For each row, how far its export on the device is from the same on the CPU and from what was stored."""
    timing.BATCH_SIZES, timing.WARM_UP, timing.PATIENCE_SECONDS, timing.FEWEST_REPEATS = (2,), 1, 0, 1
    images = digit_folder("photos", {"a": 0, "b": 1, "c": 2}, count=12)
    others = {name: digit_folder(name, {"x": digit}, count=6) for name, digit in (("val_ood", 5), ("train_ood", 6))}
    small = {"gan.width": 1, "gan.epochs": 2, "ensembles.members": 2, "dropout.passes": 2} | options.pop("set", {})
    session, context = run_on(DEVICE, "out", grid, options | others | {"images": images, "hold_out": "c", "set": small})
    files, found = [line["file"] for line in session.pairs[0].own.lines() if line["set"] == "test"], {}
    for run in bench.load("out").runs:
        try:
            Time(f"timings/{run.spec.model.key}-0", run.spec.model, None).run(context)
            folder = export(session.store.root, Choice(run.spec.row, force=True), None, session.registry).folder
            there, here = (Classifier(folder, Registry(), each).predict(files) for each in (str(DEVICE), "cpu"))
            values = [np.array([(*each.probs, each.score) for each in answers]) for answers in (there, here)]
            stored = np.column_stack([run.predictions("id-only").probs, run.predictions("id-only").score])
            found[run.spec.row] = all(
                np.allclose(values[0], each, rtol=0.02, atol=1e-3) for each in (values[1], stored)
            )
        except Exception:
            found[run.spec.row] = traceback.format_exc()
    return found


def given():
    torch.save(Registry().networks["resnet20"].plugin().build(2).state_dict(), "w.pt")
    return rows(
        "field", methods="ordinary,energy,knn,odin,edl,ae-dnn-syn", backbone="resnet20", weights="w.pt", image_size=8
    )


SCENES = {
    "steps": steps,
    "launches": lambda: {"alone": launches(1), "stacked": launches(25)},
    "replays": replays,
    "same weights": same_weights,
    "from files": from_files,
    "offloaded": offloaded,
    "field": partial(rows, "field"),
    "post-hoc": partial(rows, "post-hoc", set={"flip": True, "pad": 2}),
    "one-network": partial(rows, "one-network", set={"swag.members": 2, "sngp.random_features": 32}),
    "calibration": partial(rows, "calibration", set={"aps.randomised": False, "raps.randomised": False}),
    "fresh GAN images": partial(rows, "demo", methods="ae-dnn-gen", set={"gan.bank": False}),
    "given weights": given,
    "in memory": lambda: in_memory(DEVICE, with_rnn=False),
    "mlp": partial(rows, "own", backbone="mlp", image_size=8),
    "resnet18": partial(rows, "own", methods="dropout,pn-av,gram", backbone="resnet18", image_size=8),
}

if __name__ == "__main__":
    print(json.dumps(SCENES[sys.argv[1]]()))
