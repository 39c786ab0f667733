"""The user's data before any split is drawn: what the options say of it, and what a kind's reader gives."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np

from bench.common.errors import BenchError
from bench.common.files import plain_name
from bench.common.table_files import unpacked_name
from bench.data.own.roles import ColumnRoles, ColumnUse
from bench.data.previews import Preview
from bench.data.sets import SampleSet, SetCache, Shape

Kind = TypeVar("Kind", covariant=True)


@dataclass(frozen=True)
class EncoderChoice:
    """For a kind of input that a frozen network turns into vectors as it is read."""

    name: str = ""
    keeps_head: bool = True
    """Whether a classifier is used as it is."""
    device: str = "cpu"


@dataclass(frozen=True)
class OwnData:
    path: Path
    """A file or a folder. The other paths are of the same kind."""
    ood: Sequence[Path] = ()
    hold_out: Sequence[str] = ()
    val_ood: Path | None = None
    train_ood: Path | None = None
    shifted: Sequence[Path] = ()
    labels: Path | None = None
    noun: str = "image"
    """What its kind of input calls a sample."""
    test: Path | None = None
    roles: ColumnRoles = field(default_factory=ColumnRoles)
    encoder: EncoderChoice = field(default_factory=EncoderChoice)
    keeps_copies: bool = False
    """For a published protocol: near-copies are not looked for."""

    @property
    def name(self) -> str:
        path = self.path.resolve()
        return plain_name(path if path.is_dir() else Path(unpacked_name(path).stem)) or "images"


class Source(Protocol):
    """Samples by their row."""

    @property
    def folder(self) -> Path:
        """Its cached copy, whose name changes whenever its values do."""

    @property
    def contents(self) -> np.ndarray:
        """A hash of each. It orders them, so that neither a name nor a place in a file decides a split."""

    def name(self, row: int) -> str:
        """Its file, and its line there if it has one."""

    def parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """A few samples at a time, as the reader's `near_copies` takes them."""

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, shape: Shape, groups: np.ndarray | None
    ) -> SampleSet: ...


@dataclass(frozen=True, eq=False)
class Listing:
    """The arrays have a value for each row of the `source`."""

    source: Source
    rows: np.ndarray
    """Those that can be used, in the order of their contents."""
    names: np.ndarray
    """Each one's class. It is empty for OOD samples."""
    splits: np.ndarray
    """The split that the user gave; without one, `train`."""
    groups: np.ndarray | None = None
    """A number that the samples of one of the user's groups share; 0 for a sample in none."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The cause, by the sample's name."""
    remarks: Sequence[str] = ()
    """For the terminal and the report."""
    warnings: Sequence[str] = ()
    """For the terminal alone."""
    copies: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """A hash that near-copies share. `with_units` fills in this and `units`."""
    units: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """A hash that samples share if they are not independent: those of one group, and near-copies."""

    @cached_property
    def is_grouped(self) -> bool:
        """Whether some unit has several samples."""
        return bool(len(self.units)) and len(np.unique(self.units[self.rows])) < len(self.rows)

    @property
    def classes(self) -> list[str]:
        return np.unique(self.names[self.names != ""]).tolist()


@dataclass(frozen=True, eq=False)
class Part:
    """The samples of one role."""

    origin: str
    listing: Listing
    rows: np.ndarray

    @property
    def names(self) -> np.ndarray:
        return self.listing.names[self.rows]

    @property
    def copies(self) -> np.ndarray:
        return self.listing.copies[self.rows]

    @property
    def units(self) -> np.ndarray:
        return self.listing.units[self.rows]

    @property
    def has_copies(self) -> np.ndarray:
        """Whether each has a near-copy in this part."""
        _, cluster, sizes = np.unique(self.copies, return_inverse=True, return_counts=True)
        return np.asarray(sizes[cluster] > 1)

    def where(self, mask: np.ndarray) -> "Part":
        return replace(self, rows=self.rows[mask])

    def name(self, place: int) -> str:
        return self.listing.source.name(self.rows[place])


class Reader(Generic[Kind]):
    """Reads the user's files of one kind of input. Making it reads the `labelled` samples."""

    labelled: Listing
    column_uses: Sequence[ColumnUse] = ()
    """What it has made of each column of a table, once it is fitted."""
    tensors_file: Path | None = None
    """The tensors that its kind needs to read new samples. `InputKind.tensors` is this file's checksum."""

    def fit(self, train: Part) -> tuple[Kind, Shape]:
        """The preprocessing that these samples alone decide, and the shape of what a network then takes."""
        raise NotImplementedError

    def texts(self, part: Part) -> Sequence[str]:
        """These samples as text for the report, if they can be shown so."""
        return ()

    def previews(self, part: Part) -> Sequence[Preview]:
        """These samples as their files have them, for a kind that has neither pictures nor texts."""
        return ()

    def unlabelled(self, path: Path) -> Listing:
        raise NotImplementedError

    def shifted(self, path: Path, classes: Collection[str]) -> Listing:
        """Further labelled samples of these classes."""
        raise BenchError("this kind of input takes no shifted sets. Leave out --shifted.")

    def near_copies(self, parts: Iterable[np.ndarray], classes: int) -> np.ndarray:
        """A number for each sample, which it shares with its copies. By default only equal samples are copies."""
        return np.unique(np.concatenate(list(parts)), axis=0, return_inverse=True)[1].ravel()

    def checked(self, path: Path, option: str) -> Path:
        """The resolved path, once it is known to be one that this reader takes."""
        if not path.is_file():
            raise BenchError(f"{option} {path} {'is a folder' if path.is_dir() else 'does not exist'}. Give a file.")
        return path.resolve()

    def overlaps(self, own: Path, other: Path) -> bool:
        """Whether the resolved path `other` holds samples that were read from `own` as labelled ones."""
        return other == own.resolve()
