"""Reads the user's files of vectors, each once into a cached float32 array without identifiers or totals."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.checksums import versions_of
from bench.common.errors import BenchError
from bench.common.files import printable
from bench.common.hashing import short_hash
from bench.common.number_cells import not_a_number
from bench.common.tables import place
from bench.common.words import some
from bench.data.kinds.vectors import VectorKind, logits, with_plain_logits
from bench.data.kinds.vectors.files import is_array_file, read_vectors
from bench.data.kinds.vectors.identifiers import KEEP, label_codes, numbered_columns
from bench.data.kinds.vectors.scaling import fit_vectors
from bench.data.own.columns import NO_LABEL, read_columns
from bench.data.own.listing import Listing, OwnData, Part, Reader
from bench.data.own.near_copies import among_vectors
from bench.data.own.parts import held_out
from bench.data.own.spellings import respelt
from bench.data.own.totals import totals_remarks
from bench.data.sets import SampleSet, SetCache, Shape, array_digest

# Raise this when a file would give other values: the cached copies are then made again.
_REVISION = 4
# In standardised units. A sample beyond it is unknown anyway, and would make a network's outputs overflow.
_FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class _VectorFile:
    path: Path
    folder: Path
    values: np.ndarray
    lines: np.ndarray
    contents: np.ndarray
    reader: "VectorReader"

    def name(self, row: int) -> str:
        return f"{printable(self.path)}:{self.lines[row]}"

    def parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """With finite logits, so that distances between samples mean something."""
        values, count, total = self.values[rows], logits.logit_count(self.reader.columns), self.reader.total
        yield with_plain_logits(values, count, total, logits.logit_range(values, count, total))

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, shape: Shape, groups: np.ndarray | None
    ) -> SampleSet:
        vectors = self.reader.vectors
        values = vectors.standardise(self.values[rows])
        origin = [self.folder.name, array_digest(rows.astype("<i8")), vectors.mean, vectors.std, vectors.logit_range]
        beyond = vectors.out_of_range(values)
        extras = {"groups": groups, "out_of_range": beyond if beyond.any() else None}
        return cache.set_of(origin, values.clip(-_FARTHEST, _FARTHEST), labels, shape, "<f4", **extras)


class VectorReader(Reader[VectorKind]):
    """The training file decides the `columns`, the `identifiers`, and the `total` of any probabilities."""

    vectors: VectorKind
    """`fit` sets it."""

    def __init__(self, own: OwnData, cache: SetCache) -> None:
        self.cache, self.path = cache, self.checked(own.path, "--features")
        listing, about = self._read(self.path, [], [], labelled=True)
        self.columns, self.identifiers = about["columns"], about["identifiers"]
        self._values, self.total = about["values"], about["probability_total"]
        self.labelled = replace(listing, remarks=[*listing.remarks, *self._remarks(listing, about["left_out"])])
        self._logits = logits.logit_classes(self.path, self.columns, listing.classes, held_out(own, listing.classes))

    def fit(self, train: Part) -> tuple[VectorKind, Shape]:
        fitted = fit_vectors(self._values[train.rows], self.columns, self._logits, self.total)
        self.vectors = replace(fitted, identifiers=self.identifiers)
        return self.vectors, (len(self.columns), 1, 1)

    def near_copies(self, parts: Iterable[np.ndarray], classes: int) -> np.ndarray:
        return among_vectors(parts, classes)

    def unlabelled(self, path: Path) -> Listing:
        return self._further(path, labelled=False)

    def shifted(self, path: Path, classes: Collection[str]) -> Listing:
        listing, known = self._further(path, labelled=True), {*classes, *self._logits}
        written, inverse = np.unique(listing.names, return_inverse=True)
        listing = replace(listing, names=np.array(respelt(written.tolist(), known), str)[inverse])
        if unknown := [name for name in listing.classes if name not in known]:
            raise BenchError(f"--shifted {path} has labels that name no class: {some(unknown)}. Correct them.")
        return listing

    def _further(self, path: Path, *, labelled: bool) -> Listing:
        listing, about = self._read(path, self.columns, self.identifiers, labelled=labelled)
        # So few logits may all lie between 0 and 1.
        are_few = logits.logit_count(self.columns) == 1 and len(listing.rows) < logits.FEWEST
        if (total := about["probability_total"]) != self.total and not (total and are_few):
            raise BenchError(
                f"the logit columns of {path} and of {self.path} are not of one kind: logits, probabilities or "
                "percentages. Give the same kind in both."
            )
        return listing

    def _read(
        self, path: Path, columns: Sequence[str], identifiers: Sequence[int], *, labelled: bool
    ) -> tuple[Listing, Mapping[str, Any]]:
        folder, about = self.cache.folder(
            [_REVISION, versions_of([path]), columns, identifiers, labelled],
            lambda _: _whole_file(path, columns, identifiers, labelled),
        )
        source = _VectorFile(path, folder, about["values"], about["lines"], about["contents"], self)
        rows, totals = np.argsort(source.contents, kind="stable"), totals_remarks(path, about["totals"])
        if not labelled:
            return Listing(source, rows, np.full(len(rows), ""), np.full(len(rows), ""), remarks=totals), about
        names, splits, groups, remarks = read_columns(path, about, source.lines)
        skipped = {source.name(int(row)): NO_LABEL for row in np.flatnonzero(names == "")}
        return Listing(source, rows[names[rows] != ""], names, splits, groups, skipped, totals + remarks), about

    def _remarks(self, listing: Listing, left_out: Sequence[str]) -> Iterator[str]:
        if left_out:
            yield (
                f"Left out of the features, since they identify a sample or repeat its label: {some(left_out, 20)}. "
                f"{_how_to_keep(self.path)} If one tells which samples share a source, name it `group`."
            )
        values = self._values[listing.rows]
        yield from logits.logit_remarks(self.columns, listing.classes, self.total, values)
        if codes := label_codes(self.columns, listing.names[listing.rows], values):
            yield (
                f"Each class has one value of its own in {some(list(map(repr, codes)))}, so the model can read the "
                "label there. Remove such a column, unless it is known before the label is."
            )


def _whole_file(path: Path, columns: Sequence[str], identifiers: Sequence[int], labelled: bool) -> dict[str, Any]:
    """Without `columns` it is the training file, which decides them."""
    chunks = list(read_vectors(path, columns, identifiers, labelled=labelled))
    if not any(len(each.lines) for each in chunks):
        raise BenchError(f"{path} has no rows. Give one for each sample.")
    written, lines = chunks[0].columns, np.concatenate([each.lines for each in chunks])
    texts = {name: np.concatenate([each.texts[name] for each in chunks]) for name in chunks[0].texts}
    if not (used := texts["label"] != "" if labelled else np.ones(len(lines), bool)).any():
        raise BenchError(f"no row of {path} has a label. Give each sample its class.")

    def exact(column: int) -> np.ndarray:
        return np.concatenate([each.values[:, column] for each in chunks])

    count, values = logits.logit_count(written), np.empty((len(lines), len(written)), "<f4")
    with np.errstate(over="ignore"):
        np.concatenate([each.values for each in chunks], out=values)
    for row, column in np.argwhere(~_are_valid(values, count) & used[:, None])[:1]:
        raise not_a_number(place(path, lines[row]), written[column], exact(column)[row])
    places = [] if columns else numbered_columns(written, exact, texts)
    if len(places) == len(written):
        raise BenchError(f"{path} has no features, only numbers that count its rows. {_how_to_keep(path)}")
    values = np.ascontiguousarray(np.delete(values, places, 1)) if places else values
    return texts | {
        "values": values,
        "lines": lines,
        "contents": np.frombuffer(b"".join(short_hash(row.tobytes()) for row in values), "<u8"),
        "columns": [name for at, name in enumerate(written) if at not in places],
        "left_out": [*chunks[0].identifiers, *(written[at] for at in places)],
        "identifiers": places if is_array_file(path) else [],
        "totals": [line for each in chunks for line in each.totals],
        "probability_total": logits.probability_total(path, values[used, values.shape[1] - count :]),
    }


def _are_valid(values: np.ndarray, logit_count: int) -> np.ndarray:
    """A value must be finite, except that some of a row's logits may be -inf."""
    valid, first = np.isfinite(values), values.shape[1] - logit_count
    valid[:, first:] |= np.isneginf(values[:, first:]) & valid[:, first:].any(1, keepdims=True)
    return valid


def _how_to_keep(path: Path) -> str:
    how = "add 0.5 to its values" if is_array_file(path) else f"start its name with {KEEP}_"
    return f"To train on such a column, {how}."
