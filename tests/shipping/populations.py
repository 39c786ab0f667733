"""Populations whose truth is known, and one draw of each through `run`, `export` and `predict`."""

import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from scipy.special import expit

import bench
from bench.config.grid import asked_grid
from bench.shipping.bound import NoBound
from bench.tasks.context import Context
from bench.workflows.export import Choice, export
from bench.workflows.run import GridRun

WIDTH, RATE = 6, 0.05


@dataclass(frozen=True)
class Population:
    """Two classes that differ in the first feature. Each source gives `sizes` rows."""

    sources: int
    noise: float = 0.0
    """The share of wrong labels."""
    distance: float = 4.0
    sizes: tuple[int, ...] = (1,)
    """Each is as likely."""
    jitter: float | None = None
    """With it, a source's rows are copies with one label. Without, they are a named group."""
    hard: tuple[float, float] = (0.0, 0.0)
    """The share of the sources that are hard, and their share of wrong labels."""
    hard_size: int | None = None
    patterns: int = 0
    """With them, each row is one of these one-hot patterns."""
    lookalikes: float | None = None
    """With it there are OOD samples, of which this share look like ID ones."""

    def draw(self, random, sources):
        """The rows, each one's chance of class 1, its label, and its source."""
        is_hard = random.rand(sources) < self.hard[0]
        sizes = random.choice(self.sizes, sources)
        source = np.repeat(np.arange(sources), np.where(is_hard, self.hard_size or sizes, sizes))
        of = source if self.jitter is not None else np.arange(len(source))
        kinds, x = random.randint(self.patterns or 2, size=len(source))[of], random.randn(len(source), WIDTH)[of]
        x[:, 0] += self.distance * (2 * kinds - 1)
        clean = kinds % 2 if self.patterns else expit(2 * self.distance * x[:, 0])
        x = np.eye(self.patterns)[kinds] if self.patterns else x + (self.jitter or 0) * random.randn(*x.shape)
        noise = np.where(is_hard, self.hard[1], self.noise)[source]
        chance = clean * (1 - noise) + (1 - clean) * noise
        return x, chance, (random.rand(len(x))[of] < chance).astype(int), source

    def strangers(self, random, count):
        x = self.draw(random, count)[0]
        x[:, 1:] += 2.5 * (random.rand(count, 1) >= self.lookalikes)
        return x


def run_here(**options):
    """A run without its worker processes, its timing and its report, which would take most of the time."""
    run = GridRun(
        asked_grid(None, **{"out": "out", "tracking": "none", "devices": "cpu"} | options), Console(quiet=True)
    )
    context = Context(run.store, torch.device("cpu"), run.registry.files, {"device": "cpu"}, lambda _: None, print)
    with run.writing():
        run.record()
        for job in run.plan.jobs:
            if not all(map(run.store.has, job.outputs)):
                job.task.run(context)
    return run


def outcome(population, seed, ood_share=0.2):
    """The true error rate among the reliable answers, and their share; or None, if the bound is refused."""
    random, has_ood = np.random.RandomState(seed), population.lookalikes is not None
    x, _, y, source = population.draw(random, population.sources)
    is_named = population.jitter is None and len(source) > population.sources
    with tempfile.TemporaryDirectory(dir=os.curdir) as folder:
        home = Path(folder).absolute()
        np.savez(home / "known.npz", x=x, y=y, **({"group": source} if is_named else {}))
        options = {"features": home / "known.npz", "out": home / "out", "data": home / "cache"}
        if has_ood:
            np.savez(home / "strange.npz", x=population.strangers(random, 1600))
            options["ood"] = home / "strange.npz"
        settings = {"lr": 0.1, "batch_size": 256}
        run = run_here(methods="ordinary,mahalanobis", backbone="linear", seeds=2, epochs=5, set=settings, **options)
        try:
            choice = Choice(max_error=RATE, ood_share=ood_share if has_ood else None)
            model = bench.load_model(export(home / "out", choice, None, run.registry).folder)
        except NoBound:
            return None
    x, chance, _, _ = population.draw(random, 20_000)
    # Of large groups, a sample of the rows will do.
    x, chance = (each[:: 1 + len(x) // 30_000] for each in (x, chance))
    answers = model.predict(x)
    reliable = np.array([each.verdict == "reliable" for each in answers])
    wrong = np.where([each.label == "1" for each in answers], 1 - chance, chance)[reliable].sum() / len(x)
    if not has_ood:
        return wrong / reliable.mean(), reliable.mean()
    passed = np.mean([each.verdict == "reliable" for each in model.predict(population.strangers(random, 10_000))])
    odds = ood_share / (1 - ood_share)
    return (wrong + odds * passed) / (reliable.mean() + odds * passed), reliable.mean()


# In each, the errors are a little over the bound wherever the threshold lies, or the samples flatter the model.
TEMPTING = {
    "independent rows": Population(3000, distance=1.0),
    "repeated rows": Population(700, noise=0.055, sizes=(1, 4, 8), jitter=0),
    "near-copies": Population(700, noise=0.055, sizes=(5,), jitter=0.02),
    "few groups": Population(70, noise=0.002, sizes=(40,), hard=(0.1, 0.6)),
    "many groups": Population(700, noise=0.002, sizes=(5,), hard=(0.055, 1.0)),
    "uneven groups": Population(1500, noise=0.002, sizes=(1, 2), hard=(0.005, 0.6), hard_size=40),
    "label noise": Population(1000, noise=0.055),
    "ties": Population(3000, noise=0.055, patterns=4),
    "OOD traffic": Population(3000, lookalikes=0.22),
}
FAIR = {
    "independent rows": replace(TEMPTING["independent rows"], distance=1.5),
    "repeated rows": Population(2800, noise=0.005, sizes=(1, 2, 3), jitter=0),
    "near-copies": Population(1900, noise=0.005, sizes=(3,), jitter=0.02),
    "few groups": Population(700, noise=0.002, sizes=(10,)),
    "uneven groups": Population(1800, noise=0.005, sizes=(1, 1, 2, 2, 3, 6)),
    "label noise": Population(3000, noise=0.015),
    "ties": Population(3000, noise=0.015, patterns=4),
    "OOD traffic": Population(3000, lookalikes=0.02),
}
