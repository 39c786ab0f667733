"""The user's model and sets, as the data of a pair. The training sets are read only on demand."""

import copy
import warnings
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.common.errors import BenchError
from bench.common.spill import Spill
from bench.common.words import listed
from bench.core.pair import Images, Pair
from bench.core.roles import Role
from bench.data.info import DataInfo, SetInfo
from bench.data.kinds.in_memory import ModelInputs, TensorInputs
from bench.data.own.pair import recipe_for
from bench.data.own.units import joined
from bench.data.pairs import PairData
from bench.data.sets import SampleSet, Shape
from bench.live.inputs import check_labels, parts_of
from bench.live.labels import Classes
from bench.live.network import LiveArchitecture, LiveNetwork
from bench.live.reading import Reading, read
from bench.live.sets import LiveSet, UnreadSet, kind_for
from bench.live.sources import source_of
from bench.live.trying import given_model
from bench.proportions import Pool
from bench.workflows.evaluation.bars import Bar
from bench.workflows.evaluation.leaks import check_distinct, check_for_bound, shared_samples

PAIR, LABEL = "your-data", "Your data"
# As with a given model on the command line.
_CALIBRATION_SHARE, _OOD_CALIBRATION_SHARE = 2 / 3, 1 / 2
_BEFORE_TEST = (Role.TRAIN, Role.VAL, Role.CALIBRATION)
_RANDOM = "it draws random numbers for its samples, as an augmentation does, so each was read in one random version"


class Given:
    def __init__(
        self, model: Any, sets: Mapping[str, Any], head: Any, device: torch.device | None, *, keeps_head: bool
    ) -> None:
        """`sets` has the keywords of `bench.evaluate`. The model runs here on a few samples."""
        single = {
            Role(key.replace("_", "-")): (key, each) for key, each in sets.items() if key not in ("ood", "shifted")
        }
        named = {role: each for role, each in single.items() if each[1] is not None or role == Role.TEST}
        self.sources = {role: source_of(each, key) for role, (key, each) in named.items()}
        # It also tells black from white in normalised images, which no test sample should.
        self._leading = Role.VAL if Role.VAL in self.sources else Role.TEST
        first = parts_of((leading := self.sources[self._leading]).first())
        labelled = [each for role, each in self.sources.items() if not role.is_ood]
        self.model = given_model(model, first, leading.name, head, device, max(len(each.classes) for each in labelled))
        check_labels(first, self.model.layout, self.model.classes, leading.name)
        x = self.model.prepared(self.model.example).tensor if self.model.example else None
        self.classes, self.groups = Classes.of(self.model, labelled, keeps_head=keeps_head), dict[str, list[str]]()
        axes = None if x is None else x.ndim - 1
        named |= {Role.ood_test(name): (key, each) for name, key, each in self._members(sets["ood"], "ood")}
        named |= {Role.shifted(name): (key, each) for name, key, each in self._members(sets["shifted"], "shifted")}
        self.sources |= {
            role: source_of(each, key, axes) for role, (key, each) in named.items() if role.is_ood or role.shift
        }
        check_distinct({role: each for role, (_, each) in named.items()}, self.sources)
        for source in (each for role, each in self.sources.items() if not role.is_ood):
            self.classes.numbering(source)
        self.spill, self.readings, self.pools = Spill(), dict[Role, Reading](), dict[Role, Pool]()
        self._overlaps: list[tuple[Role, Role, int]] = []
        self._settle(kind_for(self.model, frozenset([None if x is None else tuple(x.shape[1:])]), None))

    def _members(self, given: Any, key: str, *, in_group: bool = False) -> Iterator[tuple[str, str, Any]]:
        """Each set's name, its name in messages, and the set. A dict of the model's own inputs is one set."""
        keys = [each for each in self.model.layout.parts if isinstance(each, str)]
        if not isinstance(given, Mapping) or (keys and set(keys) <= set(given)):
            yield from [] if given is None else [(key, key, given)]
            return
        for name, each in given.items():
            if not isinstance(name, str) or not name.strip() or not name.isprintable():
                raise BenchError(f"the keys of {key} are the names of its sets, so each must be printable text.")
            inner = list(self._members(each, place := f"{key}[{name!r}]", in_group=True))
            if [each for each, _, _ in inner] == [place]:
                yield name, place, each
            elif key == "ood" and inner and not in_group:
                members = [member for member, _, _ in inner]
                if {name, *members} & {*self.groups, *chain(*self.groups.values())} or {*members} & {*given}:
                    raise BenchError(f"a name in {place} is used twice in ood. Give each set and group its own.")
                self.groups[name] = members
                yield from inner
            else:
                raise BenchError(f"{place} takes a DataLoader, a Dataset or arrays.")

    def _settle(self, kind: ModelInputs, classes: int = 0) -> None:
        self.kind = kind
        self.class_names = self.classes.shown or list(map(str, range(classes or self.model.classes)))
        self.plugin = LiveNetwork.plugin_for(self.model.name, self.model, kind)
        self.architecture = LiveArchitecture.of(self.plugin, self.class_names)

    def read(self, training_sets: Collection[Role], *, quiet: bool) -> None:
        """Every set that rows are evaluated on, and those `training_sets`."""
        is_first = not self.readings
        wanted = [role for role in self.sources if role.stage != Role.TRAIN or role in training_sets]
        wanted = sorted((role for role in wanted if role not in self.readings), key=lambda role: role != self._leading)
        # A leak shows as soon as both sets are read, so the longest pass comes last.
        for role in sorted(wanted, key=lambda role: role.stage == Role.TRAIN):
            source = self.sources[role]
            with Bar(desc=source.name, total=source.size, unit=f" {self.kind.noun}s", disable=quiet) as bar:
                reading = read(source, self.model, None if role.is_ood else self.classes, self.spill, bar.update)
            self._overlaps = shared_samples(self.readings | {role: reading})
            self.readings[role] = reading
            for caveat in self._caveats(reading):
                warnings.warn(f"{source.name}: {caveat}. Check its transform.", stacklevel=5)
        if is_first:
            known = [each for role, each in self.readings.items() if not role.is_ood and not role.shift]
            shapes = frozenset().union(*(each.shapes for each in known))
            kind = kind_for(self.model, shapes, self.readings[self._leading].extremes)
            self._settle(kind, 1 + max(int(each.labels.max()) for each in known))
            self.classes = self.classes if self.classes.names else Classes(self.class_names)

    @property
    def shape(self) -> Shape:
        return self.kind.shape if isinstance(self.kind, TensorInputs) else (int(np.prod(self.model.cut.shape)), 1, 1)

    @property
    def pair(self) -> type[Pair]:
        """What rows are resolved against. Whether there are outliers to train on is checked with the other sets."""
        train = self.readings.get(Role.TRAIN)
        settings = recipe_for(len(train.labels), self.kind) if train else {}
        return type("GivenPair", (Pair,), {"name": PAIR, "settings": settings, "train_ood": Images(PAIR, "")})

    def outline(self) -> PairData:
        """Enough to say which rows can run, before a set is read."""
        sets = {role: SampleSet(Path(), 1 << 20, role) for role in (Role.TRAIN, Role.VAL)}
        return PairData.of(PAIR, self.kind, self.shape, len(self.class_names), sets)

    def data(self) -> PairData:
        def unread(role: Role) -> SampleSet:
            undeclared = "it reads the training set, though it has `reads_train = False`. Remove that line."
            reason = undeclared if role in self.sources else f"it needs the set {role}. Give it to bench.evaluate."
            return UnreadSet.of(role, self.kind, self.shape, reason)

        sets = {role: unread(role) for role in (Role.TRAIN, Role.VAL)}
        sets |= {
            role: LiveSet.of(role, each, self.model, self.kind, self.shape) for role, each in self.readings.items()
        }
        # The key of the data must be the same before and after a training set is read.
        shown = {
            role: each for role, each in sets.items() if role != Role.TRAIN_OOD and (each.count or role == Role.TRAIN)
        }
        info = DataInfo(
            PAIR,
            LABEL,
            " ".join(self.model.remarks),
            self.shape,
            len(self.class_names),
            {role: self._about(role, each) for role, each in shown.items()},
            self._overlaps,
            self.class_names,
            groups=self.groups,
            kind=self.kind,
            is_own=True,
            pools=self.pools,
        )
        return PairData(info, sets)

    def _about(self, role: Role, samples: SampleSet) -> SetInfo:
        caveats = self._caveats(self.readings[role]) if role in self.readings else ()
        origin = role.ood_set or role.shift or (self.readings[role].source.name if role in self.readings else role)
        return SetInfo(origin, samples.count, samples.fingerprint, "; ".join(caveats))

    def _caveats(self, reading: Reading) -> Iterator[str]:
        if reading.source.is_random:
            yield _RANDOM
        leading = self.readings[self._leading]
        if leading.extremes is not None and reading.extremes is not None and self.kind.has_pixels:
            least, most = float(leading.extremes.min()), float(leading.extremes.max())
            low, high = float(reading.extremes.min()), float(reading.extremes.max())
            is_wider = high - low > 10 * (most - least) or most - least > 100 * (high - low) > 0
            if is_wider or (least < 0 <= low and high <= 1) or (low < 0 <= least and most <= 1):
                yield (
                    f"its values run from {low:.3g} to {high:.3g}, and those of {leading.source.name} from {least:.3g} "
                    f"to {most:.3g}, so it may be normalised differently"
                )

    def for_bound(self, *, with_ood: bool, quiet: bool) -> "Given":
        """With calibration sets. Any that was not given is drawn from the validation set of its kind."""
        if with_ood and Role.VAL_OOD not in self.readings:
            raise BenchError("ood_share needs OOD samples that are not tested on. Give val_ood to bench.evaluate.")
        # The samples that back a bound must be new to the model, and only the training set can show that.
        self.read([Role.TRAIN], quiet=quiet)
        check_for_bound(each for role, each in self.readings.items() if role in _BEFORE_TEST)
        divided = copy.copy(self)
        divided.readings, divided.pools = dict(self.readings), {}
        if given := self.readings.get(Role.CALIBRATION):
            units = _units(given)
            divided.readings[Role.CALIBRATION] = given.part(np.arange(len(units)), _as_groups(units))
            divided.pools[Role.CALIBRATION] = Pool.of(units)
        else:
            divided._divide(Role.VAL, Role.CALIBRATION, _CALIBRATION_SHARE)
        if with_ood:
            divided._divide(Role.VAL_OOD, Role.ood_calibration(Role.VAL_OOD), _OOD_CALIBRATION_SHARE)
        return divided

    def _divide(self, role: Role, calibration: Role, share: float) -> None:
        units = _units(whole := self.readings[role])
        distinct = np.random.RandomState(0).permutation(np.unique(units))
        if len(distinct) < 4:
            raise BenchError(f"{whole.source.name} has only {len(distinct)} distinct samples, too few for a bound.")
        drawn = np.isin(units, distinct[: int(share * len(distinct))])
        for each, rows in ((role, ~drawn), (calibration, drawn)):
            self.readings[each] = whole.part(np.flatnonzero(rows), _as_groups(units))
        self.pools[calibration] = Pool.of(units, share)

    def summary(self) -> str:
        """What was found, so that a wrong guess shows at once."""
        model, keys = self.model, [f"`{each}`" for each in self.model.layout.parts if isinstance(each, str)]
        layer = model.cut.layer.removeprefix("net").lstrip(".") or "the model itself"
        head = f"its head is {layer}, on {np.prod(model.cut.shape):,} features"
        gives = "probabilities" if model.gives_probabilities else "logits"
        takes = f"; it takes {listed(keys)}" if keys else ""
        about = head if model.cut.has_features else f"it gives {gives} and no features"
        return f"{model.name} on {model.device}: {model.classes:,} classes; {about}{takes}."


def _units(reading: Reading) -> np.ndarray:
    """Samples of one group are not independent, and equal ones may not be."""
    return reading.hashes if reading.groups is None else joined(reading.groups, reading.hashes)


def _as_groups(units: np.ndarray) -> np.ndarray | None:
    return units if len(np.unique(units)) < len(units) else None
