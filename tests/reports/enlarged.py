"""A run folder of any size, with a small run's fits and invented predictions."""

import shutil
from dataclasses import replace
from itertools import cycle, islice, product

import numpy as np
from scipy.special import softmax

from bench import Role
from bench.common.hashing import digest
from bench.core.predictions import Predictions
from bench.data.info import SetInfo
from bench.store.arrays import save_pictures, save_predictions
from bench.store.folder import Store
from bench.store.manifest import Manifest


def invented(like, count, is_ood, random):
    labels = np.arange(count) % 10
    probs = softmax(random.randn(count, 10) + (1 if is_ood else 4) * np.eye(10)[labels], 1)
    values = (
        None if each is None else random.beta(1 + 2 * is_ood, 3, count)
        for each in (like.score, like.aleatoric, like.epistemic)
    )
    return Predictions(np.full(count, -1) if is_ood else labels, probs, *values)


def enlarged(template, out, sizes, seeds, ood_sets=1, rows=None):
    """`sizes` has the number of images in each set, for each pair."""
    shutil.copytree(template.out, out, ignore=shutil.ignore_patterns("report", "evaluations"))
    store, random, runs, infos = Store(out), np.random.RandomState(0), [], []
    roles = [Role.VAL, Role.VAL_OOD, Role.TEST, *(Role.ood_test(f"other-set-{n}") for n in range(ood_sets))]
    firsts = [run for run in template.all_runs if run.spec.seed == 0 and not (rows and run.spec.sweep_of)]
    for pair, count in sizes.items():
        sets = {role: SetInfo("noise", count, pair, "") for role in [Role.TRAIN, *roles]}
        infos.append(replace(firsts[0].data, pair=pair, label=pair, classes=10, sets=sets, overlaps=[]))
        variants = {}
        for (number, run), seed in product(enumerate(islice(cycle(firsts), rows or len(firsts))), range(seeds)):
            old, evaluations = run.spec, {}
            for selection, role in product(old.evaluations, roles[2:] if old.sweep_of else roles):
                evaluations.setdefault(selection, {})[role] = (
                    f"evaluations/{digest(pair, number, seed, selection, role)}"
                )
                with store.writing(evaluations[selection][role]) as draft:
                    save_predictions(draft, invented(run.predictions(selection), count, role.is_ood, random))
                    save_pictures(draft, run.pictures(selection, "test-ood:digits-8-9" if role.is_ood else "test"))
            name = (
                {"row": f"{old.row}-{number}", "label": f"{old.label}, take {number}"} if number >= len(firsts) else {}
            )
            place = {"pair": pair, "data": infos[-1].key, "seed": seed, "sweep_of": variants.get(old.sweep_of, "")}
            runs.append(replace(old, evaluations=evaluations, **place, **name))
            variants[old.variant] = runs[-1].variant
    Manifest().with_runs(runs, infos).save(store)
    return out
