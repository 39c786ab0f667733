"""Reads the user's files of vectors, each once into a cached array."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from bench.common.checksums import versions_of
from bench.common.errors import BenchError
from bench.common.files import printable
from bench.common.tables import row_word
from bench.common.words import some
from bench.data.kinds.vectors import VectorKind
from bench.data.kinds.vectors.cache import REVISION, how_to_keep, store_vectors, stored_parts
from bench.data.kinds.vectors.identifiers import label_codes
from bench.data.kinds.vectors.logits import FEWEST, logit_classes, logit_count, logit_remarks
from bench.data.kinds.vectors.scaling import fit_vectors, plain_logits, range_of
from bench.data.own.columns import read_columns
from bench.data.own.listing import Listing, Part, Reader
from bench.data.own.near_copies import among_vectors
from bench.data.own.parts import held_out
from bench.data.own.request import OwnData
from bench.data.own.spellings import respelt
from bench.data.own.totals import totals_remarks
from bench.data.sets import SampleSet, SetCache, Shape, array_digest

# In standardised units. A sample beyond it is unknown anyway, and would make a network's outputs overflow.
_FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class _VectorFile:
    path: Path
    folder: Path
    columns: Sequence[str]
    identifiers: Sequence[int]
    probability_total: float | None
    lines: np.ndarray
    contents: np.ndarray
    usable: np.ndarray
    """The rows that are samples."""
    reader: "VectorReader"

    def name(self, row: int) -> str:
        return f"{printable(self.path)}:{self.lines[row]}"

    def as_given(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return stored_parts(self.folder, len(self.columns), rows)

    def parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """With finite logits, so that distances between samples mean something."""
        count = logit_count(self.columns)
        return (plain_logits(part, count, self.probability_total, self._logit_range) for part in self.as_given(rows))

    @cached_property
    def _logit_range(self) -> list[float]:
        return range_of(partial(self.as_given, self.usable), logit_count(self.columns), self.probability_total)

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, shape: Shape, groups: np.ndarray | None
    ) -> SampleSet:
        vectors = self.reader.vectors
        assert vectors is not None
        values = (row for part in self.as_given(rows) for row in vectors.standardise(part).clip(-_FARTHEST, _FARTHEST))
        origin = [self.folder.name, array_digest(rows.astype("<i8")), vectors.mean, vectors.std, vectors.logit_range]
        beyond = np.concatenate([vectors.out_of_range(vectors.standardise(part)) for part in self.as_given(rows)])
        extras = {"groups": groups, "out_of_range": beyond if beyond.any() else None}
        return cache.set_of(origin, values, labels, shape, "<f4", **extras)


class VectorReader(Reader[VectorKind]):
    def __init__(self, own: OwnData, cache: SetCache) -> None:
        self.cache, self.path = cache, self.checked(own.path, "--features")
        self.vectors: VectorKind | None = None
        self._training: _VectorFile | None = None
        self.labelled = self._read(self.path, labelled=True)
        classes = self.labelled.classes
        self._logits = logit_classes(self.path, self._source.columns, classes, held_out(own, classes))

    @property
    def _source(self) -> _VectorFile:
        assert self._training
        return self._training

    def fit(self, train: Part) -> tuple[VectorKind, Shape]:
        source = self._source
        fitted = fit_vectors(
            partial(source.as_given, train.rows), source.columns, self._logits, source.probability_total
        )
        self.vectors = replace(fitted, identifiers=source.identifiers)
        return self.vectors, (len(source.columns), 1, 1)

    def near_copies(self, parts: Iterable[np.ndarray], classes: int) -> np.ndarray:
        return among_vectors(parts, classes)

    def unlabelled(self, path: Path) -> Listing:
        return self._read(path, labelled=False)

    def shifted(self, path: Path, classes: Collection[str]) -> Listing:
        listing, known = self._read(path, labelled=True), {*classes, *self._logits}
        written, inverse = np.unique(listing.names, return_inverse=True)
        listing = replace(listing, names=np.array(respelt(written.tolist(), known), str)[inverse])
        if unknown := [name for name in listing.classes if name not in known]:
            raise BenchError(f"--shifted {path} has labels that name no class: {some(unknown)}. Correct them.")
        return listing

    def _read(self, path: Path, *, labelled: bool) -> Listing:
        columns, identifiers = (self._training.columns, self._training.identifiers) if self._training else (None, [])
        folder, about = self.cache.folder(
            [REVISION, versions_of([path]), columns, identifiers, labelled],
            lambda draft: store_vectors(path, draft, columns, identifiers, labelled=labelled),
        )
        arrays = {file.stem: np.load(file) for file in folder.glob("*.npy")}
        rows = np.argsort(arrays["contents"], kind="stable")
        rows = rows[arrays["label"][rows] != ""] if labelled else rows
        total = about["probability_total"]
        if self._training and total and logit_count(about["columns"]) == 1 and len(rows) < FEWEST:
            # So few logits may all lie between 0 and 1.
            total = self._training.probability_total
        described = about["columns"], about["identifiers"], total
        source = _VectorFile(path, folder, *described, arrays["lines"], arrays["contents"], rows, self)
        self._training = self._training or source
        if source.probability_total != self._source.probability_total:
            raise BenchError(
                f"the logit columns of {path} and of {self.path} are not of one kind: logits, probabilities or "
                "percentages. Give the same kind in both."
            )
        remarks = totals_remarks(path, about["totals"])
        if not labelled:
            return Listing(source, rows, np.full(len(rows), ""), np.full(len(rows), ""), remarks=remarks)
        names, splits, groups, doubts = read_columns(
            path, arrays, lambda row: f"{path}, {row_word(path)} {source.lines[row]}"
        )
        if left_out := some(about["left_out"], 20):
            remarks.append(
                f"Left out of the features, since they identify a sample or repeat its label: {left_out}. "
                f"{how_to_keep(path)} If one tells which samples share a source, name it `group`."
            )
        if source is self._source:
            remarks += logit_remarks(source.columns, np.unique(names[rows]).tolist(), total, source.as_given(rows))
            if codes := label_codes(source.columns, names[rows], source.as_given(rows)):
                remarks.append(
                    f"Each class has one value of its own in {some(list(map(repr, codes)))}, so the model can read the "
                    "label there. Remove such a column, unless it is known before the label is."
                )
        skipped = {source.name(int(row)): "no label" for row in np.flatnonzero(names == "")}
        return Listing(source, rows, names, splits, groups, skipped, [*remarks, *doubts])
