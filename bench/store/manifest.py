"""`manifest.json`: every run that was asked for in a folder, and where its results are or will be."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from bench.core.errors import BenchError
from bench.core.files import read_json, write_json
from bench.core.keys import digest
from bench.core.spec import ModelSpec
from bench.data.info import DataInfo
from bench.store.folder import FORMAT, Address, Store


@dataclass(frozen=True)
class RunSpec:
    """One row on one pair with one seed."""

    pair: str
    row: str
    label: str
    seed: int
    params: Mapping[str, Any]
    """The method's parameters, and its parents' under their rows' names."""
    recipe: Mapping[str, Any]
    data: str
    code: str
    """Stands for the engine's revision, the method's code and its parents'."""
    model: ModelSpec
    evaluations: Mapping[str, Mapping[str, Address]]
    """By selection, then by the role of the image set."""
    generators: Sequence[Address]
    """The GANs and image banks that it was trained with."""
    jobs: Sequence[str]
    ood: Sequence[str] = ()
    """The sources of OOD images that its networks trained on."""
    tuning: str = ""
    """Where its tunable parameters' values came from."""
    sweep_of: str = ""
    """For a cheaper setting that only a curve shows, the variant that it belongs to."""
    outdated: bool = False
    """Whether other seeds of this variant have since been asked for with other code."""

    @cached_property
    def variant(self) -> str:
        """Equal for runs that may be pooled."""
        return digest(self.pair, self.row, self.model.method, self.params, self.recipe, self.data, self.sweep_of)

    @property
    def key(self) -> str:
        return digest(self.variant, self.seed, self.code)


@dataclass(frozen=True)
class Manifest:
    runs: Sequence[RunSpec] = ()
    data: Mapping[str, DataInfo] = field(default_factory=dict)

    def asking(self, runs: Sequence[RunSpec], data: Sequence[DataInfo]) -> "Manifest":
        """The manifest after these runs have been asked for. Results of different code are never pooled."""
        codes = {run.variant: run.code for run in runs}
        merged = {}
        for old in self.runs:
            outdated = codes[old.variant] != old.code if old.variant in codes else old.outdated
            merged[old.variant, old.seed] = replace(old, outdated=outdated)
        merged |= {(run.variant, run.seed): run for run in runs}
        return Manifest(list(merged.values()), {**self.data, **{info.key: info for info in data}})

    def save(self, store: Store) -> None:
        write_json(store.root / "manifest.json", {"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, store: Store, *, may_be_new: bool = False) -> "Manifest":
        path = store.root / "manifest.json"
        if store.root.exists() and not store.root.is_dir():
            raise BenchError(f"{store.root} is a file. Give a run folder, such as runs/demo.")
        if not path.exists():
            if may_be_new:
                return cls()
            raise BenchError(
                f"{store.root} is not a run folder: it has no manifest.json. Give the --out of an earlier `bench run`, "
                "such as runs/demo."
            )
        try:
            stored = read_json(path)
            if stored["format"] > FORMAT:
                raise BenchError(f"{store.root} has format {stored['format']}, newer than {FORMAT}. Upgrade bench.")
            runs = [RunSpec(**run | {"model": ModelSpec.from_json(run["model"])}) for run in stored["runs"]]
            return cls(runs, {key: DataInfo.from_json(info) for key, info in stored["data"].items()})
        except (TypeError, KeyError):
            raise BenchError(
                f"{path} is damaged, or is not bench's. Move it away and run the grid again; finished results are kept."
            ) from None
