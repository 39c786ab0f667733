"""A row together with the rows that it is derived from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bench.core.derived import Derived
from bench.core.families import RowFamily
from bench.planning.origins import Origin
from bench.planning.rows import ResolvedRow


@dataclass(frozen=True)
class RowTree:
    row: ResolvedRow
    origin: Origin | None
    """That of its network. A derived row has `parents` instead."""
    parents: Sequence["RowTree"] = ()
    sweep: Sequence["RowTree"] = ()
    """The same row at cheaper settings."""

    def lineage(self) -> Iterator["RowTree"]:
        yield self
        for parent in self.parents:
            yield from parent.lineage()

    @cached_property
    def origins(self) -> list[Origin]:
        """One for each network in its lineage. Parents that are derived from one row share its network."""
        return list(self._networks(0, 0).values())

    def members(self, member: int) -> list[int]:
        """Each member of this row gets parents of its own, and member 0 begins with the parent row's own fit."""
        names = [parent.row.name for parent in self.parents]
        return [member * names.count(name) + names[:index].count(name) for index, name in enumerate(names)]

    def _networks(self, member: int, halvings: int) -> dict[tuple[str, int, int], Origin]:
        if self.origin:
            return {(self.row.name, member, halvings): self.origin}
        halvings += self.halves_val
        parents = zip(self.parents, self.members(member), strict=True)
        return {key: each for parent, number in parents for key, each in parent._networks(number, halvings).items()}

    @cached_property
    def fits(self) -> int:
        return 1 + sum(parent.fits for parent in self.parents)

    @property
    def is_given(self) -> bool:
        """Whether it is a network that is used as it was given."""
        return bool(self.origin and not self.origin.trains)

    @property
    def has_given_network(self) -> bool:
        return any(each.is_given for each in self.lineage())

    @property
    def frozen_backbone(self) -> str | None:
        """The one whose features it takes."""
        first = self.origins[0]
        return first.row.recipe.backbone if first.takes_features else None

    @property
    def reads_data(self) -> bool:
        return getattr(self.row.found.plugin, "derive", None) is not Derived.derive

    @property
    def derives_from_train(self) -> bool:
        return self.reads_data and bool(getattr(self.row.method, "reads_train", True))

    @property
    def needs_train(self) -> bool:
        """Whether it or an ancestor opens the training samples: to train, to derive, or to make outliers of them."""
        if self.origin:
            return self.origin.trains
        return self.derives_from_train or self.row.ood == "syn" or any(each.needs_train for each in self.parents)

    @property
    def halves_val(self) -> bool:
        """Whether it needs validation samples that chose nothing, and an ancestor would choose with them."""
        chooses = any(each.reads_data and not each.is_given for each in list(self.lineage())[1:])
        return chooses and getattr(self.row.found.plugin, "needs_unseen_val", False)

    @property
    def reads_features(self) -> bool:
        """Whether stored features may spare it the pass through its only network."""
        method = self.row.method
        needs_samples = getattr(method, "needs_pixels", False) or (self.origin and getattr(method, "stochastic", False))
        return not needs_samples and len(self.origins) == 1

    @property
    def ood_sources(self) -> list[str]:
        return sorted({each.row.ood for each in self.lineage()} - {"none"})

    @property
    def family(self) -> RowFamily:
        has_passes = self.row.passes is not None
        return RowFamily.of(uses_ood=bool(self.ood_sources), has_passes=has_passes, is_derived=not self.origin)

    @property
    def _by_name(self) -> dict[str, "RowTree"]:
        return {each.row.name: each for each in self.parents}

    def params(self) -> dict[str, Any]:
        inherited = {f"{name}.{k}": v for name, each in self._by_name.items() for k, v in each.params().items()}
        # A grid can define a parent's name anew, so its method is part of what this row is.
        methods = {each.row.name: each.row.found.plugin.name for each in self.parents}
        return {**self.row.params, **inherited, **{f"{row}.method": m for row, m in methods.items() if m != row}}

    def tuning(self) -> set[str]:
        """Where its tunable values come from. A network that is used as given has none."""
        return {source for each in self.lineage() if not each.is_given for source in each.row.tuning}

    def recipe(self) -> dict[str, Any]:
        """A derived row has its first parent's, and what differs in the others under their names."""
        if self.origin:
            return self.origin.recipe()
        first = self.parents[0].recipe()
        others = ((name, key, value) for name, each in self._by_name.items() for key, value in each.recipe().items())
        return first | {f"{name}.{key}": value for name, key, value in others if first.get(key) != value}
