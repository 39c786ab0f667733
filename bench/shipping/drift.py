"""Compares a batch's verdicts and scores with those of validation, in flat memory.

Three two-sample tests share a level of 1.5%. That leaves room under one false alarm in 20 for the validation set
having chosen the model, and for its being the same in every comparison. A shift must also be large enough to
matter, since a huge batch proves any trifle.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy
import torch
from torch import Tensor

from bench.core.predictions import Predictions
from bench.data import splits
from bench.legacy.export import upgraded_validation
from bench.proportions import design_effect
from bench.shipping.runtime import Answer
from bench.shipping.verdicts import VERDICTS, Noise, Thresholds, clear_cuts

_LEVEL, _LEAST_RISE, _LEAST_DISTANCE, _MOST_KEPT = 0.005, 0.02, 0.05, 10_000


@dataclass(frozen=True)
class Drift:
    summary: str
    warning: str
    """Empty unless the batch differs clearly from the validation data."""


def reference_of(validation: Predictions, thresholds: Thresholds, noise: Noise) -> dict[str, Tensor]:
    rows = splits.cut(np.arange(len(validation.score)), _MOST_KEPT)
    ood_score, ambiguity = thresholds.values(validation)
    given = {"out_of_range": validation.out_of_range, "noise": noise.get(thresholds.unknown_by)}
    arrays = {
        name: each[rows]
        for name, each in (given | {"ood_score": ood_score, "one_minus_max": ambiguity}).items()
        if each is not None
    }
    return {name: torch.from_numpy(each) for name, each in arrays.items()} | {
        "effect": torch.tensor(_group_effect(validation))
    }


def _group_effect(validation: Predictions) -> float:
    """How many samples of a group are worth one independent sample, by their scores and their probabilities."""
    values = (validation.score, validation.probs.max(1))
    return max(design_effect(np.searchsorted(np.sort(each), each).astype(float), validation.groups) for each in values)


class DriftWatch:
    def __init__(self, reference: Mapping[str, Tensor], thresholds: Thresholds, noun: str) -> None:
        arrays = {name: each.numpy() for name, each in upgraded_validation(reference).items()}
        scores = arrays["ood_score"]
        self.noun, self.score, self.effect = noun, thresholds.unknown_by, float(reference["effect"])
        verdicts = thresholds.numbers(scores, arrays["one_minus_max"], arrays.get("out_of_range"))
        self.expected = np.bincount(verdicts, minlength=len(VERDICTS))
        # Rounding must not move a heap of equal scores across an edge.
        self.edges = clear_cuts(scores, arrays.get("noise"))[0]
        self.expected_bins = np.bincount(np.searchsorted(self.edges, scores), minlength=len(self.edges) + 1)
        self.seen, self.bins = np.zeros_like(self.expected), np.zeros_like(self.expected_bins)

    def add(self, answer: Answer) -> None:
        self.seen[VERDICTS.index(answer.verdict)] += 1
        self.bins[self.edges.searchsorted(getattr(answer, self.score))] += 1

    def result(self) -> Drift:
        from scipy.stats import fisher_exact

        count, known = int(self.seen.sum()), int(self.expected.sum())
        now, before = self.seen / max(1, count), self.expected / known
        distance = np.abs(self.bins.cumsum() / max(1, count) - self.expected_bins.cumsum() / known).max()
        shares = ", ".join(f"{v} {a:.1%} against {b:.1%}" for v, a, b in zip(VERDICTS, now, before, strict=True))
        summary = (
            f"Beside the {known:,} validation {self.noun}s: {shares}. The OOD scores' distributions are "
            f"{distance:.2f} apart, on a scale from 0 to 1."
        )
        signs = []
        for number in (2, 1):
            table = np.array([[each[number], each.sum() - each[number]] for each in (self.seen, self.expected)])
            chance = fisher_exact(np.rint(table / self.effect), alternative="greater").pvalue
            signs += (
                [f"more are {VERDICTS[number]}"]
                if chance <= _LEVEL and now[number] - before[number] >= _LEAST_RISE
                else []
            )
        size = count * known / (count + known) / self.effect
        if scipy.special.kolmogorov(distance * size**0.5) <= _LEVEL and distance >= _LEAST_DISTANCE:
            signs.append("their scores have shifted")
        warning = (
            f"drift: these {self.noun}s are unlike the validation ones ({', '.join(signs)}). The card's rates and any "
            "bound may not hold for them; check some answers."
        )
        return Drift(summary, warning if signs else "")
