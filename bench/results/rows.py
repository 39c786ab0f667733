"""A row of a table: the seeds of one method with one setting."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bench.core.families import RowFamily
from bench.core.roles import Role
from bench.nets.names import HUBS
from bench.plugins.published import published_methods
from bench.results.measures import COLLAPSES, SCORE_FAULTS, Flag, gravest
from bench.results.runs import AnyRun, Run, Status
from bench.store.manifest import RunSpec
from bench.training.recipe import paper_recipe

EVERY_OOD = "*"
"""In place of an OOD set: the mean over the groups and the sets that are in none."""


@dataclass(frozen=True, eq=False)
class Row:
    """The seeds of one row that may be pooled. Where a name has several settings, `label` says which this is."""

    name: str
    label: str
    runs: Sequence[AnyRun]
    sweep: Sequence["Row"] = ()
    """The same row at cheaper settings, such as fewer members. Each is labelled with its value."""
    suffix: str = ""
    """The end of `label` that tells it from other rows of its name."""
    look: int = 0
    """Numbers its colour and dashes among the rows of its comparison."""

    @property
    def spec(self) -> RunSpec:
        """The first seed's. The others differ from it only in the seed."""
        return self.runs[0].spec

    @property
    def key(self) -> str:
        """Tells it from the other rows of its comparison, whatever their labels."""
        return self.name + self.suffix

    @property
    def is_own(self) -> bool:
        """Whether its method, or one that it derives from, is the user's."""
        return any(model.method not in published_methods() for model in self.spec.model.lineage())

    @property
    def pretrained(self) -> bool:
        """Whether its backbone comes with published weights."""
        return self.spec.model.backbone.startswith(HUBS) and "weights" not in self.spec.recipe

    @property
    def trained(self) -> bool:
        """False if its network is used as it was given."""
        return bool(self.spec.recipe.get("trained", True))

    @property
    def is_frozen(self) -> bool:
        """Whether it trains only a head, on a given network's features."""
        has_weights = self.pretrained or "weights" in self.spec.recipe
        return self.trained and has_weights and not self.spec.recipe.get("finetune")

    @property
    def is_tuned(self) -> bool:
        return self.spec.tuning not in ("", "none")

    @property
    def done(self) -> list[AnyRun]:
        return [run for run in self.runs if run.status == Status.DONE]

    @property
    def stored(self) -> list[Run]:
        """The finished seeds whose predictions are stored, and which can be exported."""
        return [run for run in self.done if isinstance(run, Run) and not self.spec.replaced]

    @property
    def timing(self) -> dict[str, Any] | None:
        return next(filter(None, (run.timing for run in self.stored)), None)

    @property
    def relative_time(self) -> float | None:
        """Its inference time at batch 256, as a multiple of a plain network's."""
        return self.timing["batches"]["256"]["ratio"] if self.timing else None

    @property
    def training_seconds(self) -> float | None:
        """For one seed, with the members and the GAN."""
        return statistics.fmean(sum(run.seconds.values()) for run in self.stored) if self.stored else None

    @property
    def family(self) -> RowFamily:
        return self.spec.family

    @property
    def settings(self) -> dict[str, Any]:
        """Its parameters and recipe, under their keys."""
        return {"method": self.spec.model.method, **self.spec.params, **self.spec.recipe}

    def setting(self, key: str) -> Any:
        """Also one that `settings` leaves out for being at its default."""
        return self.settings.get(key, paper_recipe().get(key))

    def having(self, selection: str) -> "Row":
        """Without the seeds that another command ran, and that lack this selection."""
        runs = [run for run in self.runs if selection in run.spec.evaluations]
        return self if len(runs) == len(self.runs) else replace(self, runs=runs)

    def shipped(self, selection: str) -> Run:
        """The seed that `export` takes. It is chosen as the epoch was."""
        # Conformal sets keep their coverage only if their calibration samples chose nothing.
        if len(self.stored) == 1 or self.values("set_size", selection) or Role.VAL not in self.runs[0].data.sets:
            return self.stored[0]
        return max(self.stored, key=lambda run: run.validation_score(selection))

    def by_seed(self, metric: str, selection: str, ood_set: str = "") -> dict[int, float]:
        """The finished seeds that have this value."""
        if ood_set != EVERY_OOD:
            return dict(self._values.get((metric, selection, ood_set, ""), {}))
        return _mean_by_seed([self.by_seed(metric, selection, name) for name in self.runs[0].data.ood_summary])

    @cached_property
    def _values(self) -> dict[tuple[str, ...], dict[int, float]]:
        values: dict[tuple[str, ...], dict[int, float]] = {}
        for run in self.done:
            for each in (each for each in run.measurements if not math.isnan(each.value)):
                values.setdefault(each.place, {})[run.spec.seed] = each.value
        return values

    @property
    def shifts(self) -> list[str]:
        return list(dict.fromkeys(shift for *_, shift in self._values if shift))

    def under(self, *shifts: str) -> "Row":
        """The same row, with its means over these shifted sets in the place of its values on the ID test set."""
        row, first = replace(self), [key for key in self._values if key[3] == shifts[0]]
        vars(row)["_values"] = {
            (*key[:3], ""): _mean_by_seed([self._values.get((*key[:3], shift), {}) for shift in shifts])
            for key in first
        }
        return row

    def values(self, metric: str, selection: str, ood_set: str = "") -> list[float]:
        return list(self.by_seed(metric, selection, ood_set).values())

    def mean(self, metric: str, selection: str, ood_set: str = "") -> float:
        return statistics.fmean(self.values(metric, selection, ood_set) or [np.nan])

    def flags(self, selection: str) -> list[Flag]:
        """The gravest of each finished seed."""
        return [gravest(m.flag for m in run.measurements if m.selection == selection) for run in self.done]

    def collapsed(self, selection: str) -> int:
        return sum(flag in COLLAPSES for flag in self.flags(selection))

    def score_faults(self, selection: str) -> list[Flag]:
        """For each seed whose score is constant or worse than chance on validation data, its gravest fault."""
        return [flag for flag in self.flags(selection) if flag in SCORE_FAULTS]

    def faulty_sets(self, selection: str) -> list[str]:
        """The OOD test sets that those faults concern."""
        measured = (m for run in self.done for m in run.measurements if m.selection == selection)
        flagged = {m.ood_set for m in measured if m.flag in SCORE_FAULTS}
        return [name for name in self.runs[0].data.ood_sets if name in flagged]

    def can_lead(self, selection: str) -> bool:
        """A network that has learnt nothing can be well calibrated, and a failed seed may have been the worst."""
        failed = any(run.status == Status.FAILED for run in self.runs)
        return bool(self.done) and not (self.collapsed(selection) or failed or self.spec.replaced)


def _mean_by_seed(sets: Sequence[dict[int, float]]) -> dict[int, float]:
    seeds = (seed for seed in sets[0] if all(seed in each for each in sets))
    return {seed: statistics.fmean(each[seed] for each in sets) for seed in seeds}
