"""Reads the user's files of vectors, each once into a cached float32 array without identifiers or totals."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from bench.common.checksums import versions_of
from bench.common.errors import BenchError
from bench.common.hashing import digest
from bench.common.words import counted, some
from bench.data.kinds.vectors import VectorKind, logits, with_plain_logits
from bench.data.kinds.vectors.arrays import is_array_file
from bench.data.kinds.vectors.fields import UNSEEN, Field, spans
from bench.data.kinds.vectors.files import written_rows
from bench.data.kinds.vectors.scaling import fit_vectors
from bench.data.kinds.vectors.training_file import further_file, how_to_keep, training_file
from bench.data.own.identifiers import label_codes
from bench.data.own.listing import Listing, OwnData, Part
from bench.data.own.near_copies import among_vectors
from bench.data.own.parts import held_out
from bench.data.own.roles import ColumnUse
from bench.data.own.table_reader import About, FileRows, TableReader
from bench.data.previews import Preview, of_cells
from bench.data.sets import SampleSet, SetCache, Shape, array_digest

# Raise this when a file would give other values: the cached copies are then made again.
_REVISION = 5
# In standardised units. A sample beyond it is unknown anyway, and would make a network's outputs overflow.
_FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class _VectorFile(FileRows):
    values: np.ndarray
    reader: "VectorReader"

    def parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """With finite logits, so that distances between samples mean something."""
        values, count, total = self.values[rows], len(self.reader.logits), self.reader.total
        yield with_plain_logits(values, count, total, logits.logit_range(values, count, total))

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, shape: Shape, groups: np.ndarray | None
    ) -> SampleSet:
        vectors = self.reader.vectors
        values = vectors.standardise(self.reader.recoded(self.values[rows]))
        origin = [self.folder.name, array_digest(rows.astype("<i8")), digest(vectors.to_json())]
        beyond, stored = vectors.out_of_range(values), (len(vectors.columns), 1, 1)
        extras = {"groups": groups, "out_of_range": beyond if beyond.any() else None}
        values = np.nan_to_num(values.clip(-_FARTHEST, _FARTHEST), copy=False)
        return cache.set_of(origin, values, labels, stored, "<f4", **extras).encoded_by(vectors.encoding)


class VectorReader(TableReader[VectorKind]):
    """The training file decides the `fields`, the `identifiers`, and the `total` of any probabilities."""

    arrays = ("values",)
    vectors: VectorKind
    """`fit` sets it."""

    def __init__(self, own: OwnData, cache: SetCache) -> None:
        super().__init__(own, cache, "--features")
        origin = [_REVISION, versions_of([self.path]), asdict(own.roles)]
        folder, self._about = cache.folder(origin, lambda _: training_file(self.path, own.roles))
        self.fields, self.total = [Field(**each) for each in self._about["fields"]], self._about["total"]
        self._outputs = [each.name for each in self.fields[len(self.fields) - self._about["logit_count"] :]]
        listing = self.with_test_file(folder, self._about)
        self.logits = logits.logit_classes(self.path, self._outputs, listing.classes, held_out(own, listing.classes))
        self.labelled = replace(listing, remarks=[*listing.remarks, *self._remarks(listing)])

    def source(self, rows: FileRows, arrays: Mapping[str, np.ndarray]) -> _VectorFile:
        return _VectorFile(**vars(rows), values=arrays["values"], reader=self)

    def read(self, path: Path, *, labelled: bool) -> tuple[Path, About]:
        roles, count, identifiers = self.own.roles, len(self._outputs), self._about["identifiers"]
        folder, about = self.cache.folder(
            [_REVISION, versions_of([path]), asdict(roles), self._about["fields"], count, identifiers, labelled],
            lambda _: further_file(path, roles, self.fields, count, identifiers, labelled=labelled),
        )
        # So few logits may all lie between 0 and 1.
        are_few = count == 1 and len(about["lines"]) < logits.FEWEST
        if about["total"] != self.total and not (about["total"] and are_few):
            raise BenchError(
                f"the logit columns of {path} and of {self.path} are not of one kind: logits, probabilities or "
                "percentages. Give the same kind in both."
            )
        return folder, about

    def shifted(self, path: Path, classes: Collection[str]) -> Listing:
        return super().shifted(path, {*classes, *self.logits})

    def near_copies(self, parts: Iterable[np.ndarray], classes: int) -> np.ndarray:
        return among_vectors(parts, classes, has_codes=any(each.categories for each in self.fields))

    def fit(self, train: Part) -> tuple[VectorKind, Shape]:
        values, fields = _values_of(train.listing)[train.rows], []
        for each, span in spans(self.fields):
            seen = np.unique(values[:, span.start]) if each.categories else np.zeros(0)
            fields.append(replace(each, categories=[each.categories[int(code)] for code in seen[seen >= 0]]))
        self._fitted = fields
        labels = np.unique(train.names, return_inverse=True)[1]
        fitted = fit_vectors(self.recoded(values), labels, fields, self.logits, self.total)
        header = self._about["header"]
        named = (name for name, each in self._about["left_out"].items() if each["is_identifier"])
        roles = replace(
            self.own.roles, id=self.own.roles.id or (next(named, self.own.roles.spare_id(header)) if header else "")
        )
        self.vectors = replace(fitted, identifiers=self._about["identifiers"], roles=roles)
        self.column_uses = self._uses()
        return self.vectors, (fitted.encoding.width if fitted.encoding else len(fitted.columns), 1, 1)

    def previews(self, part: Part) -> Sequence[Preview]:
        source = part.listing.source
        assert isinstance(source, _VectorFile)
        fields = [each for each, span in spans(self.fields) if span.start not in self.vectors.embedded]
        found: dict[int, Preview] = {}
        for number, path in enumerate(source.paths if fields else ()):
            if not len(rows := part.rows[source.files[part.rows] == number]):
                continue
            if is_array_file(path):
                shown = [of_cells(self.vectors.columns, values) for values in source.values[rows]]
            else:
                shown = written_rows(path, self.vectors.roles, fields, source.lines[rows])
            found |= dict(zip(rows.tolist(), shown, strict=True))
        return [found[row] for row in part.rows.tolist() if found]

    def recoded(self, values: np.ndarray) -> np.ndarray:
        """Changes the codes of the file's categories into those of the training split's, in place."""
        for (each, span), fitted in zip(spans(self.fields), self._fitted, strict=True):
            if each.categories:
                codes, column = {key: code for code, key in enumerate(fitted.categories)}, values[:, span.start]
                known = np.array([codes.get(key, UNSEEN) for key in each.categories], "<f4")
                column[column >= 0] = known[column[column >= 0].astype(int)]
        return values

    def _uses(self) -> list[ColumnUse]:
        vectors, missing = self.vectors, np.isnan(_values_of(self.labelled))[self.labelled.rows].sum(0)
        uses = {name: (name, "left out", each["reason"]) for name, each in self._about["left_out"].items()}
        for each, span in spans(self.fields):
            kind = {"category": f"category ({len(each.categories):,})", "embedding": f"embedding ({each.length:,})"}
            kind |= {"number": "part of an embedding"} if span.start in vectors.embedded else {}
            order = {True: ", day first", False: ", month first", None: ""}[each.day_first]
            gaps = f", {missing[span.start]:,} missing" if missing[span.start] else ""
            uses[each.name] = each.name, "feature", kind.get(each.type, each.type) + order + gaps
        uses |= {name: (name, "your model", "probability" if self.total else "logit") for name in self._outputs}
        uses |= vectors.roles.uses(self._about["header"])
        classes = counted(len(self.labelled.classes), "class")
        ordered = (uses[name] for name in self._about["header"] or uses if name in uses)
        return [(name, role, classes if role == "target" else kind) for name, role, kind in ordered]

    def _remarks(self, listing: Listing) -> Iterator[str]:
        if left_out := list(self._about["left_out"]):
            yield (
                f"Left out of the features: {some(left_out, 20)}. {how_to_keep(self.path)} If one tells which samples "
                "share a source, give it as --group."
            )
        values = _values_of(listing)[listing.rows]
        yield from logits.logit_remarks(self._outputs, self.total, values)
        features = [name for each in self.fields[: len(self.fields) - len(self._outputs)] for name in each.columns]
        if codes := label_codes(features, listing.names[listing.rows], values[:, : len(features)]):
            yield (
                f"Each class has one value of its own in {some(list(map(repr, codes)))}, so the model can read the "
                "label there. Leave it out with --ignore, unless it is known before the label is."
            )


def _values_of(listing: Listing) -> np.ndarray:
    assert isinstance(listing.source, _VectorFile)
    return listing.source.values
