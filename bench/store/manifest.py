"""`manifest.json`: every run that was asked for in a folder, and where its results are or will be."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.common.checksums import read_checked, sha256, write_checked
from bench.common.errors import BenchError
from bench.common.files import check_format, read_json
from bench.common.hashing import digest
from bench.common.stored import from_json, to_json
from bench.core.families import RowFamily
from bench.core.roles import Role, Selection
from bench.data.info import DataInfo
from bench.legacy.run_folder import upgraded_manifest
from bench.nets.names import HUBS
from bench.store.folder import FORMAT, Address, Store
from bench.training.spec import ModelSpec

# It is the one file that no job can make again, so it is kept twice.
_COPIES = ("manifest.json", "manifest.copy.json")
_VERSION = "version"
_MODEL_FILES = (".json", ".safetensors", ".bin")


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
    """A hash of the engine's revision, the method's code and its parents'."""
    model: ModelSpec
    evaluations: Mapping[Selection, Mapping[Role, Address]]
    """By selection, then by the role of the image set. The first selection is the one to lead the report."""
    generators: Sequence[Address]
    """The GANs and image banks that it was trained with."""
    jobs: Sequence[str]
    ood: Sequence[str] = ()
    """The sources of OOD images that its networks trained on."""
    family: RowFamily = RowFamily.ONE_NETWORK
    tuning: str = ""
    """Where its tunable parameters' values came from."""
    sweep_of: str = ""
    """For a cheaper setting that only a curve shows, the variant that it belongs to."""
    outdated: bool = False
    """Whether other seeds of this variant have since been asked for with other code."""
    second_fit: Mapping[Selection, Mapping[Role, Address]] = field(default_factory=dict)
    """The evaluations of the same row without some classes, on validation samples."""
    places: Mapping[str, str] | None = None
    """Where its given weights lay when they were last asked for, and what lay there. Earlier releases lack it."""
    replaced: bool = False
    """Whether other weights have since been asked for from one of those places."""

    @cached_property
    def variant(self) -> str:
        """Equal for runs that may be pooled."""
        return digest(self.pair, self.row, self.model.method, self.params, self.recipe, self.data, self.sweep_of)

    @property
    def key(self) -> str:
        return digest(self.variant, self.seed, self.code)

    @property
    def given(self) -> frozenset[str]:
        """Names the user's checkpoints and the Hugging Face models that it rests on."""
        files = [value for key, value in self.recipe.items() if key.rpartition(".")[2] == "weights"]
        return frozenset([*files, *self.hub_models().values()])

    def hub_models(self) -> dict[str, str]:
        """The version of each model whose name does not fix its weights, as that of a folder does not."""
        models = (each for each in self.model.lineage() if each.backbone.startswith(HUBS) and each.definition)
        return {each.backbone: digest(each.definition)[:8] for each in models}

    def led_by(self, selection: Selection | None) -> "RunSpec":
        order = sorted(self.evaluations, key=lambda each: each != selection)
        return replace(self, evaluations={each: self.evaluations[each] for each in order})


@dataclass(frozen=True)
class Manifest:
    runs: Sequence[RunSpec] = ()
    data: Mapping[str, DataInfo] = field(default_factory=dict)
    """The one that was asked for last comes last."""

    def with_runs(
        self, runs: Sequence[RunSpec], data: Sequence[DataInfo], places: Mapping[str, str] | None = None
    ) -> "Manifest":
        """The manifest after these runs have been asked for. Results of different code are never pooled.

        `places` is what `places_of` says of their given weights.
        """
        runs = [replace(run, places=places) if run.given else run for run in runs]
        codes = {run.variant: run.code for run in runs}
        # A row that is not asked for again is outdated too, if it rests on a method or a network that has been edited.
        asked = {(run.data, name): code for run in runs for name, code in run.model.plugins().items()}
        # The command that ran last on some data says which selection leads there.
        leads = {run.data: next(iter(run.evaluations), None) for run in runs}
        merged = {}
        for old in _with_versions(_with_replacements(self.runs, runs), runs):
            plugins = old.model.plugins().items()
            edited = any(asked.get((old.data, name), code) != code for name, code in plugins)
            outdated = codes[old.variant] != old.code if old.variant in codes else old.outdated or edited
            merged[old.variant, old.seed] = replace(old.led_by(leads.get(old.data)), outdated=outdated)
        merged |= {(run.variant, run.seed): run for run in runs}
        infos = dict(self.data)
        for info in data:
            # Rows that are not asked for again keep their shifted sets.
            earlier = infos.pop(info.key, info)
            sets = {**info.sets, **{role: each for role, each in earlier.sets.items() if role not in info.sets}}
            infos[info.key] = replace(info, sets=sets)
        return replace(self, runs=list(merged.values()), data=infos)

    def save(self, store: Store) -> None:
        stored = {"format": FORMAT, **to_json(self)}
        for name in _COPIES:
            write_checked(store.root / name, stored)

    @classmethod
    def read(cls, store: Store, *, may_be_new: bool = False) -> "Manifest":
        paths = [store.root / name for name in _COPIES]
        if store.root.exists() and not store.root.is_dir():
            raise BenchError(f"{store.root} is a file. Give a run folder, such as runs/demo.")
        if not any(path.exists() for path in paths):
            if may_be_new:
                return cls()
            raise BenchError(
                f"{store.root} is not a run folder: it has no manifest.json. Give the --out of an earlier `bench run`, "
                "such as runs/demo."
            )
        check_format(read_json(paths[0]), store.root, FORMAT)
        if (stored := read_checked(paths[0]) or read_checked(paths[1])) is None:
            raise BenchError(
                f"{paths[0]} is damaged, or is not bench's. Move it and {_COPIES[1]} away, and run the grid again; "
                "finished results are kept."
            )
        check_format(stored, store.root, FORMAT)
        return from_json(cls, upgraded_manifest(stored))

    @classmethod
    def claim(cls, store: Store, say: Callable[[str], None]) -> None:
        """Gives a locked folder a valid manifest, and with it a format version."""
        manifest = cls.read(store, may_be_new=True)
        faulty = [name for name in _COPIES if read_checked(store.root / name) is None]
        for name in faulty:
            if (store.root / name).exists():
                say(f"warning: {name} is damaged; moved to {store.set_aside(name)}, and restored from its copy")
        if faulty:
            manifest.save(store)


def places_of(weights: Iterable[Path], store: Store) -> dict[str, str]:
    """The checksum of each file or folder, under paths that find it again after a link or the project has moved."""
    places: dict[str, str] = {}
    for path in weights:
        files = [each for each in sorted(path.iterdir()) if each.suffix in _MODEL_FILES] if path.is_dir() else [path]
        names = [os.path.abspath(path), str(path.resolve())]  # noqa: PTH100 (a link must not be followed)
        # On Windows, no relative path leads to another drive.
        with suppress(ValueError):
            names += [os.path.relpath(name, store.root) for name in names]
        places |= dict.fromkeys(names, digest(list(map(sha256, files))))
    return places


def _with_replacements(earlier: Iterable[RunSpec], asked: Sequence[RunSpec]) -> Iterator[RunSpec]:
    """Marks the runs whose weights have been overwritten, and clears the mark of those whose weights are back."""
    by_pair: dict[str, dict[frozenset[str], RunSpec]] = {}
    for run in (run for run in asked if run.given):
        by_pair.setdefault(run.pair, {})[run.given] = run
    for old in earlier:
        current = by_pair.get(old.pair, {}) if old.given else {}
        if old.given in current:
            yield replace(old, places=current[old.given].places, replaced=False)
        else:
            yield replace(old, replaced=True) if any(_overwrites(new, old) for new in current.values()) else old


def _overwrites(new: RunSpec, old: RunSpec) -> bool:
    """For runs of different weights. Where it is not known where those lay, the last of a network count."""
    if new.places is None or old.places is None:
        return new.model.backbone == old.model.backbone
    return any(new.places.get(place, content) != content for place, content in old.places.items())


def _with_versions(earlier: Iterable[RunSpec], asked: Sequence[RunSpec]) -> list[RunSpec]:
    """Makes rows of their own of the runs on another model of the same name, which the asked ones would displace."""
    current = {(run.pair, name): version for run in asked for name, version in run.hub_models().items()}

    def versioned(run: RunSpec) -> RunSpec:
        models = run.hub_models()
        if not any((run.pair, name) in current for name in models):
            return run
        others = [version for name, version in models.items() if current.get((run.pair, name), version) != version]
        recipe = {key: value for key, value in run.recipe.items() if key != _VERSION}
        return replace(run, recipe=recipe | ({_VERSION: " ".join(others)} if others else {}))

    runs = [(run, versioned(run)) for run in earlier]
    variants = {(old.variant, old.given): new.variant for old, new in runs}
    return [replace(new, sweep_of=variants.get((new.sweep_of, new.given), new.sweep_of)) for _, new in runs]
