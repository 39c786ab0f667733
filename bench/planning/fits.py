"""What planning one fit starts from, and what it gives."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from bench.core.roles import Role, Selection
from bench.data.info import DataInfo
from bench.data.kinds import InputKind
from bench.data.pairs import PairData
from bench.data.sets import AnySet, GeneratedSet, SetPart
from bench.planning import keys
from bench.planning.job import Job
from bench.planning.rows import ResolvedRow
from bench.store.folder import Address
from bench.tasks.features import StoreFeatures
from bench.tasks.work import NetWork, Work
from bench.training.spec import EncoderSpec, ModelSpec


@dataclass(frozen=True)
class FitRequest:
    data: PairData
    sets: Mapping[Role, AnySet]
    """Those that the fit may see."""
    selections: tuple[Selection, ...]
    seed: int
    number: int
    """The seed's place among the run's seeds, which chooses among the user's checkpoints."""
    member: int = 0

    @property
    def info(self) -> DataInfo:
        return self.data.info

    def with_set(self, role: Role, samples: AnySet) -> "FitRequest":
        return replace(self, sets={**self.sets, role: samples})

    def title(self, row: ResolvedRow) -> str:
        member = f", member {self.member + 1}" if self.member else ""
        half = ", with half of the validation set" if isinstance(self.sets.get(Role.VAL), SetPart) else ""
        return f"{row.name} on {self.info.pair}, seed {self.seed}{member}{half}"

    def model(self, row: ResolvedRow, *deciding: object, encoder: EncoderSpec | None = None) -> ModelSpec:
        """Its key has the method, the network, the sets and the seed, and whatever else is `deciding`."""
        name, code, network, info = row.found.plugin.name, row.found.code, row.architecture, self.info
        fingerprints = {role: each.fingerprint for role, each in self.sets.items()}
        seen = fingerprints, info.classes, self.seed, self.member
        address = keys.address("fits", name, code, row.fit_params, *seen, *deciding)
        shape, kind = info.shape, info.kind.name
        if encoder and encoder.cut:
            shape, kind = (math.prod(encoder.cut.shape), 1, 1), InputKind.name
        return ModelSpec(
            name,
            code,
            row.params,
            network.name,
            shape,
            info.classes,
            address,
            (),
            encoder,
            network.definition,
            kind=kind,
        )


@dataclass(frozen=True)
class FeatureSource:
    """A network whose features can be stored."""

    network: EncoderSpec | ModelSpec
    weights: Mapping[Selection, str]
    """Names those of each selection."""
    job: Job
    """It stores them."""
    work: Work
    title: str
    moments: bool = False
    """Whether its channels' moments are stored with them."""

    def storing(self, samples: AnySet, name: str) -> tuple[dict[Selection, Address], Job]:
        """A part of a set has its rows of the whole set's features, so that the network sees no sample twice."""
        while isinstance(samples, SetPart):
            samples = samples.whole
        seen = samples.fingerprint, self.moments
        addresses = {each: keys.address("features", at, *seen) for each, at in self.weights.items()}
        outputs = list(dict.fromkeys(addresses.values()))
        work = replace(self.work, images=len(outputs) * samples.count)
        task = StoreFeatures(addresses, self.network, samples, self.moments)
        title = f"compute the {'channel moments' if self.moments else 'features'} of {name} for {self.title}"
        return addresses, Job(title, task, outputs, [self.job], [work], auxiliary=True)


@dataclass(frozen=True)
class Fit:
    model: ModelSpec
    job: Job
    selections: tuple[Selection, ...]
    prediction_work: Sequence[NetWork]
    """For one sample."""
    features: FeatureSource | None
    """Its network, or that of its first parent. None if storing the features would save nothing."""
    frozen: FeatureSource | None = None
    """The network whose features it takes in place of the samples."""

    def stored_features(
        self, sets: Mapping[Role, AnySet], *, moments: bool
    ) -> tuple[dict[Selection, dict[Role, Address]], list[Job]]:
        """Where its network's features of these sets are, and the jobs that store them."""
        if not self.features or not sets:
            return {}, []
        stored = {role: replace(self.features, moments=moments).storing(each, role) for role, each in sets.items()}
        addresses = {each: {role: at[each] for role, (at, _) in stored.items()} for each in self.features.weights}
        return addresses, [job for _, job in stored.values()]


def inputs(
    sets: Mapping[Role, AnySet], frozen: FeatureSource | None, makers: Iterable[Job] = ()
) -> tuple[dict[Role, AnySet], list[Job]]:
    """What a model takes for these sets, which those jobs make: the samples, or a `frozen` network's features."""
    if not frozen:
        return dict(sets), list(makers)
    taken, jobs = dict[Role, AnySet](), []
    for role, samples in sets.items():
        if not samples.count:
            taken[role] = samples
            continue
        _, job = frozen.storing(samples, role)
        taken[role] = _in_place_of(samples, job.outputs[0])
        jobs.append(replace(job, needs=[*job.needs, *makers]))
    return taken, jobs


def _in_place_of(samples: AnySet, features: Address) -> AnySet:
    if isinstance(samples, SetPart):
        return replace(samples, whole=_in_place_of(samples.whole, features))
    return GeneratedSet(features, samples.count, InputKind.name)
