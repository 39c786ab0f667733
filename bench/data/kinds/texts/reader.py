"""Reads the user's files of texts, and embeds each file once into a cached float32 array."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from tqdm import tqdm

from bench.common import limits
from bench.common.checksums import sha256, versions_of
from bench.common.errors import BenchError
from bench.common.words import column_name, counted, some
from bench.data.kinds.texts import TextKind
from bench.data.kinds.texts.encoder import SETTINGS, Encoder, Settings
from bench.data.kinds.texts.files import further_chunks, table_chunks, text_column, whole_file
from bench.data.kinds.texts.hub import fetch_encoder, source_of
from bench.data.own.identifiers import names_samples
from bench.data.own.listing import OwnData, Part
from bench.data.own.parts import held_out
from bench.data.own.table_reader import About, FileRows, TableReader, check_rows
from bench.data.sets import SampleSet, SetCache, Shape, array_digest

# Raise this when a file would give other values: the cached copies are then made again.
_REVISION = 1
_TENSORS = "encoder.safetensors"


@dataclass(frozen=True, eq=False)
class _TextFile(FileRows):
    values: np.ndarray
    characters: np.ndarray
    """All texts in UTF-8, one after another."""
    ends: np.ndarray
    reader: "TextReader"

    def texts(self, rows: Iterable[int]) -> list[str]:
        return [self.characters[self.ends[row - 1] if row else 0 : self.ends[row]].tobytes().decode() for row in rows]

    def parts(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        yield np.array(self.texts(rows), object)

    def to_set(
        self, cache: SetCache, rows: np.ndarray, labels: np.ndarray, shape: Shape, groups: np.ndarray | None
    ) -> SampleSet:
        scale = np.float32(self.reader.scale)
        origin = [self.folder.name, array_digest(rows.astype("<i8")), self.reader.scale]
        return cache.set_of(origin, (self.values[row] / scale for row in rows), labels, shape, "<f4", groups=groups)


class TextReader(TableReader[TextKind]):
    """Every file is read and checked before the first is embedded."""

    arrays = ("values", "characters", "lengths")
    scale: float
    """`fit` sets it."""

    def __init__(self, own: OwnData, cache: SetCache) -> None:
        super().__init__(own, cache, "--texts")
        self._source = source_of(own.encoder.name or TextKind.default_encoder)
        origin = [_REVISION, "texts", versions_of([self.path]), asdict(own.roles)]
        self._about = cache.folder(origin, lambda _: self._training_file())[1]
        labelled = {"--test": [own.test], "--shifted": own.shifted}
        for option, paths in (
            labelled | {"--ood": own.ood, "--val-ood": [own.val_ood], "--train-ood": [own.train_ood]}
        ).items():
            for path in filter(None, paths):
                self._parsed(self.checked(path, option), labelled=option in labelled)
        self.tensors_file = self._tensors = self._fetched()
        with safe_open(self._tensors, "pt") as stored:
            self._settings = Settings.of(stored.get_tensor(SETTINGS))
        self._outputs = self._classes_of_outputs(
            sorted(set(self._about["classes"]) - set(held_out(own, self._about["classes"])))
        )
        self.labelled = self.with_test_file(*self._embedded(self.path, self._about))

    def read(self, path: Path, *, labelled: bool) -> tuple[Path, About]:
        return self._embedded(path, self._parsed(path, labelled=labelled))

    def source(self, rows: FileRows, arrays: Mapping[str, np.ndarray]) -> _TextFile:
        return _TextFile(
            **vars(rows),
            values=arrays["values"],
            characters=arrays["characters"],
            ends=arrays["lengths"].cumsum(),
            reader=self,
        )

    def near_copies(self, parts: Iterable[np.ndarray], classes: int) -> np.ndarray:
        from bench.data.kinds.texts.copies import among_texts

        return among_texts(np.concatenate(list(parts)).tolist())

    def texts(self, part: Part) -> Sequence[str]:
        return _file_of(part).texts(part.rows)

    def fit(self, train: Part) -> tuple[TextKind, Shape]:
        source = _file_of(train)
        squares = sum(np.square(source.values[rows], dtype=float).sum() for rows in np.array_split(train.rows, 64))
        settings, column, header = self._settings, self._about["column"], list(filter(None, self._about["header"]))
        self.scale = float(np.sqrt(squares / len(train.rows) / settings.width)) or 1.0
        named = (name for name in self.own.roles.others(header) if name != column and names_samples(name))
        roles = replace(self.own.roles, id=self.own.roles.id or next(named, self.own.roles.spare_id(header)))
        uses = {name: (name, "ignored", "") for name in header} | roles.uses(header) | {column: (column, "text", "")}
        classes = counted(len(self.labelled.classes), "class")
        self.column_uses = [(name, role, classes if role == "target" else "") for name, role, _ in uses.values()]
        name = f"hf/{self._source.name if isinstance(self._source, Path) else self._source}"
        head = self._head() if self._outputs else None
        kind = TextKind(
            name,
            settings.most_tokens,
            self.scale,
            column,
            self._outputs,
            head,
            roles=roles,
            tensors=sha256(self._tensors),
        )
        return kind, (settings.width, 1, 1)

    def _training_file(self) -> dict[str, Any]:
        table = self.own.roles.training_table(self.path, limits.FEATURE_TABLE_BYTES)
        check_rows(self.path, table.count_rows())
        column = text_column(self.path, table.header, self.own.roles)
        about = whole_file(self.path, table_chunks(table, column, self.own.roles), labelled=True)
        return about | {"column": column, "header": table.header}

    def _parsed(self, path: Path, *, labelled: bool) -> About:
        roles, column = self.own.roles, self._about["column"]
        chunks = further_chunks(path, column, roles, labelled=labelled, lenient=False, warn=self.cache.say)
        origin = [_REVISION, "texts", versions_of([path]), asdict(roles), column, labelled]
        return self.cache.folder(origin, lambda _: whole_file(path, chunks, labelled=labelled))[1]

    def _fetched(self) -> Path:
        """A model of the hub is kept as it was first fetched, so that later runs need no connection."""

        def fetch(draft: Path) -> dict[str, Any]:
            self.cache.say(f"Reading the encoder {self._source}, once …")
            (draft / _TENSORS).write_bytes(save(fetch_encoder(str(self._source))))
            return {}

        is_folder = isinstance(self._source, Path)
        files = sorted(each for each in Path(self._source).glob("**/*.*") if each.is_file()) if is_folder else []
        return self.cache.folder([_REVISION, "encoder", str(self._source), versions_of(files)], fetch)[0] / _TENSORS

    def _embedded(self, path: Path, about: About) -> tuple[Path, About]:
        count, most = len(about["lines"]), limits.FEATURE_VALUES // self._settings.width
        if count > most:
            raise BenchError(
                f"{path} has {count:,} texts; with this encoder the limit is {most:,}. Give a part of them."
            )

        def embed(_: Path) -> dict[str, Any]:
            self.cache.say(f"Embedding {counted(count, 'text')} of {path.name}, once …")
            texts = [each.tobytes().decode() for each in np.split(about["characters"], about["lengths"].cumsum()[:-1])]
            with tqdm(total=count, unit=" texts", leave=False, disable=not sys.stderr.isatty()) as bar:
                made = Encoder(load_file(self._tensors), torch.device(self.own.encoder.device)).embed(texts, bar.update)
            # The jobs need the GPU's memory.
            torch.cuda.empty_cache()
            return {"values": made.values, "cut": int(made.is_cut.sum()), "unreadable": int(made.is_unreadable.sum())}

        # By the texts, so that a corrected label or another option embeds nothing again.
        folder, made = self.cache.folder(
            [_REVISION, "embeddings", array_digest(about["contents"]), sha256(self._tensors)], embed
        )
        remarks = [*about["remarks"]]
        if made["cut"]:
            remarks.append(
                f"Cut to {self._settings.most_tokens:,} tokens: {counted(made['cut'], 'text')} of {path.name}."
            )
        if made["unreadable"]:
            remarks.append(
                f"The encoder knows less than half of {counted(made['unreadable'], 'text')} of {path.name}. For other "
                "scripts, try --backbone hf/sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
            )
        return folder, {**about, "values": made["values"], "remarks": remarks}

    def _classes_of_outputs(self, classes: Sequence[str]) -> list[str]:
        """As the data spells them. Labels from 0 are the outputs' numbers."""
        names = list(self._settings.outputs)
        if not names or not self.own.encoder.keeps_head:
            return []
        spelt = {column_name(name): name for name in classes}
        for written in ([spelt.get(column_name(name), name) for name in names], list(map(str, range(len(names))))):
            if set(classes) <= set(written) and len(set(written)) == len(names):
                if known := sorted(set(written) & set(self._about["classes"]) - set(classes)):
                    raise BenchError(f"{self._source} knows {some(known)}, so that cannot be held out. Give --ood.")
                return written
        raise BenchError(
            f"{self._source} is a classifier of {some(names, 10)}, and the labels are {some(classes, 10)}. Give the "
            "labels its names or its outputs' numbers, or train a new head with --set new_head=true."
        )

    def _head(self) -> tuple[np.ndarray, np.ndarray]:
        with safe_open(self._tensors, "np") as stored:
            weight, bias = stored.get_tensor(f"{self._settings.head}.weight"), f"{self._settings.head}.bias"
            return weight, stored.get_tensor(bias) if bias in set(stored.keys()) else np.zeros(len(weight), "<f4")


def _file_of(part: Part) -> _TextFile:
    assert isinstance(part.listing.source, _TextFile)
    return part.listing.source
