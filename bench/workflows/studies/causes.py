"""A pair's data with one cause of uncertainty changed. Every draw is fixed, and a stronger level contains a weaker."""

from dataclasses import dataclass

import numpy as np

from bench.core.roles import Role
from bench.data.pairs import PairData
from bench.data.sets import SampleSet, SetCache, from_arrays

HELD_OUT = Role.ood_test("held-out")


@dataclass(frozen=True)
class Causes:
    base: PairData
    cache: SetCache

    def label_noise(self, share: float) -> PairData:
        """That share of the training and validation labels is drawn anew, evenly from all classes."""
        changed = {}
        for seed, role in enumerate((Role.TRAIN, Role.VAL)):
            random, labels = np.random.RandomState(seed), self.base.sets[role].labels()
            redrawn, drawn = random.rand(len(labels)) < share, random.randint(self.base.info.classes, size=len(labels))
            changed[role] = from_arrays(self.cache, self.base.sets[role].samples()[:], np.where(redrawn, drawn, labels))
        return self._with(f"{share:.0%} label noise", changed)

    def less_data(self, share: float) -> PairData:
        """That share of each class's training images is removed."""
        labels = self.base.sets[Role.TRAIN].labels()
        order = np.random.RandomState(0).permutation(len(labels))
        classes = [order[labels[order] == label] for label in np.unique(labels)]
        kept = np.concatenate([members[: max(1, round(len(members) * (1 - share)))] for members in classes])
        return self._with(f"{share:.0%} less data", {Role.TRAIN: self._part(Role.TRAIN, np.sort(kept))})

    def held_out(self, share: float) -> PairData:
        """That share of the classes, the last ones, is never trained on. Their test images form the set `HELD_OUT`."""
        classes = self.base.info.classes
        known = classes - min(classes - 2, max(1, round(classes * share)))
        sets = self.base.sets
        changed = {role: self._part(role, sets[role].labels() < known) for role in (Role.TRAIN, Role.VAL, Role.TEST)}
        unseen = sets[Role.TEST].labels() >= known
        changed[HELD_OUT] = from_arrays(self.cache, sets[Role.TEST].samples()[unseen], np.full(unseen.sum(), -1))
        return self._with(f"{classes - known} of {classes} classes held out", changed, known)

    def _part(self, role: Role, rows: np.ndarray) -> SampleSet:
        return from_arrays(self.cache, self.base.sets[role].samples()[rows], self.base.sets[role].labels()[rows])

    def _with(self, change: str, changed: dict[Role, SampleSet], classes: int = 0) -> PairData:
        info = self.base.info
        kept = {role: each for role, each in self.base.sets.items() if not role.ood_set}
        return PairData.of(f"{info.pair} with {change}", info.kind, info.shape, classes or info.classes, kept | changed)
