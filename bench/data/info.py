"""What is stored about a pair's data, so that a report needs no data set."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from bench.common.hashing import digest
from bench.common.words import listed
from bench.core.roles import Role
from bench.data.kinds import InputKind, kind_from_json
from bench.proportions import Pool

StoredKind = Annotated[InputKind, PlainValidator(kind_from_json), PlainSerializer(methodcaller("to_json"))]


@dataclass(frozen=True)
class SetInfo:
    origin: str
    count: int
    fingerprint: str
    caveat: str
    """How the source differs from the one that the pair asks for."""
    is_openood_list: bool = False
    is_corrupted_by_us: bool = False
    """Whether `--corruptions` made it."""


@dataclass(frozen=True)
class DataInfo:
    pair: str
    label: str
    note: str
    shape: tuple[int, int, int]
    classes: int
    sets: Mapping[Role, SetInfo]
    overlaps: Sequence[tuple[Role, Role, int]]
    """Two roles, and how many images of the second are also in the first."""
    class_names: Sequence[str] = ()
    class_titles: Sequence[str] = ()
    """For people, where the names are only the source's numbers."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The grid's rows that cannot run on this data, each with the reason."""
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The OOD sets whose mean is reported under each name."""
    kind: StoredKind = field(default_factory=InputKind)
    is_own: bool = False
    """Whether it was read and split as the user's own files are."""
    is_benchmark: bool = False
    """Whether a pair's plugin made those files, as for the pairs of texts."""
    of_paper: bool = False
    """As its pair declares."""
    held_from_second_fit: Sequence[str] = ()
    """The classes that stand in for validation OOD samples."""
    near_copies: str = ""
    """In format 2, which looked for them only after the split: where that search is stored."""
    pools: Mapping[Role, Pool] = field(default_factory=dict)
    """For each calibration set of the user's own data, also one that came out empty."""

    @property
    def key(self) -> str:
        """Shifted sets only add to a run, so they do not count."""
        return digest(self.pair, {role: each.fingerprint for role, each in self.sets.items() if not role.shift})

    @property
    def noun(self) -> str:
        return self.kind.noun

    @property
    def can_choose_by_ood(self) -> bool:
        """Whether there are OOD samples, or stand-ins for them, that are not tested on."""
        return bool(self.held_from_second_fit) or any(role.stage == Role.VAL and role.is_ood for role in self.sets)

    @property
    def ood_sets(self) -> list[str]:
        return [role.ood_set for role in self.sets if role.ood_set]

    @property
    def ood_summary(self) -> list[str]:
        """The groups, and the OOD sets that are in none."""
        return [*self.groups, *(name for name in self.ood_sets if not self.group_of(name))]

    def group_of(self, ood_set: str) -> str:
        """A group is its own."""
        return next((group for group, members in self.groups.items() if ood_set in (group, *members)), "")

    def caveats(self, *, with_absences: bool = True) -> list[str]:
        """The sentences that belong beside every result on this data."""
        sources = self._sources(lambda role: not role.shift)
        overlaps = [f"{count:,} of {second} also in {first}" for first, second, count in self.overlaps]
        identical = [f"Identical {self.noun}s: {'; '.join(overlaps)}."] if overlaps else []
        return [*filter(None, [self.note]), *sources, *identical, *(self.absences() if with_absences else ())]

    def shift_caveats(self, names: Collection[str]) -> list[str]:
        """Those that belong beside the results on these shifted sets."""
        return self._sources(lambda role: role.shift in names)

    def _sources(self, wanted: Callable[[Role], bool]) -> list[str]:
        sets = (each for role, each in self.sets.items() if each.caveat and wanted(role))
        return list(dict.fromkeys(f"{each.origin}: {each.caveat}." for each in sets))

    def absences(self) -> list[str]:
        reasons = dict.fromkeys(self.left_out.values())
        rows = {reason: [row for row, each in self.left_out.items() if each == reason] for reason in reasons}
        return [
            f"Left out{', each for the same reason' * (len(names) > 1)}: {listed(names)}. {reason}"
            for reason, names in rows.items()
        ]
