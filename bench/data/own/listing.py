"""What all readers of the user's data give: samples with their classes, before any split is drawn."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from bench.data.sets import ImageSet, SetCache, Shape


class Source(Protocol):
    """Samples by their row."""

    @property
    def contents(self) -> np.ndarray:
        """A hash of each. It orders them, so that neither a name nor a place in a file decides a split."""

    def name(self, row: int) -> str:
        """Its file, and its line there if it has one."""

    def parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """A few samples at a time: N×H×W×3 pixels, or N×D values as the file has them."""

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, shape: Shape, groups: np.ndarray | None
    ) -> ImageSet: ...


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
    """A number that the samples of one group share."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The cause, by the sample's name."""
    remarks: Sequence[str] = ()
    """For the terminal and the report."""
    warnings: Sequence[str] = ()
    """For the terminal alone."""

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

    def name(self, place: int) -> str:
        return self.listing.source.name(self.rows[place])
