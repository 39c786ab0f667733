"""A row's augmentation, and the pictures that it mixes in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench.common.errors import BenchError
from bench.common.files import expand_user, printable
from bench.common.words import canonical, some
from bench.core.augmentation import Augmentation
from bench.core.parameters import defaults_of, instantiate
from bench.core.roles import Role
from bench.data.folder import DataFolder
from bench.data.image_files import files_under
from bench.data.kinds.images.decoded import Decoded, decode
from bench.data.pairs import PairData
from bench.data.resizing import Resize
from bench.data.sets import SampleSet, Shape, array_digest
from bench.plugins.registry import LoadedPlugin
from bench.training.spec import AugmentationSpec


@dataclass(frozen=True)
class ResolvedAugmentation:
    found: LoadedPlugin[Augmentation]
    params: Mapping[str, Any]
    resize: Resize
    data: Path | None
    """The option `data`, in whose folder decoded pictures are kept."""

    @cached_property
    def plugin(self) -> Augmentation:
        return instantiate(self.found.plugin, self.params)

    @property
    def source(self) -> str:
        """Of its pictures: "none", "syn" or "folder"."""
        return word if (word := canonical(self.plugin.pictures)) in ("none", "syn") else "folder"

    @property
    def spec(self) -> AugmentationSpec:
        """A folder counts by its contents, wherever it lies."""
        own = {"pictures": self._contents} if self.source == "folder" and "pictures" in self.params else {}
        return AugmentationSpec(self.found.plugin.name, self.found.code, {**self.params, **own})

    def stated(self) -> dict[str, Any]:
        """What is not at its default, under the keys of `--set`."""
        defaults = defaults_of(self.found.plugin)
        changed = {key: value for key, value in self.params.items() if value != defaults[key]}
        if self.source == "folder":
            changed["pictures"] = f"{printable(self._folder.resolve().name)} ({self._contents})"
        return {f"{self.found.plugin.name}.{key}": value for key, value in changed.items()}

    def held_out_sets(self, data: PairData) -> list[Role]:
        """The sets that nothing may train on, and that have one of its own pictures."""
        if self.source != "folder" or data.is_placeholder:
            return []
        own, held_out = self.own_pictures(data.info.shape).hashes(), (r for r in data.sets if r.stage != Role.TRAIN)
        return [role for role in held_out if np.isin(own, data.sets[role].hashes()).any()]

    def remarks(self) -> list[str]:
        skipped = self._decoded.skipped.items() if self.source == "folder" else ()
        files = [f"{Path(file).name} ({cause})" for file, cause in skipped]
        return [f"{self.found.plugin.name} skips {some(files)}."] if files else []

    def own_pictures(self, shape: Shape) -> SampleSet:
        rows = self._decoded.readable()
        return self._decoded.to_set(DataFolder.at(self.data).prepared, rows, np.full(len(rows), -1), shape, None)

    @property
    def _contents(self) -> str:
        return array_digest(self._decoded.contents[self._decoded.readable()])[:8]

    @property
    def _folder(self) -> Path:
        return expand_user(self.plugin.pictures)

    @cached_property
    def _decoded(self) -> Decoded:
        folder, key = self._folder, f"{self.found.plugin.name}.pictures"
        if not folder.is_dir():
            raise BenchError(
                f"{key}: there is no folder {folder}. Give a folder of images, or syn for procedural ones."
            )
        decoded = decode(list(files_under(folder.resolve())), self.resize, DataFolder.at(self.data).prepared)
        if not len(decoded.readable()):
            raise BenchError(f"{key}: {folder} holds no readable image. Give a folder of JPEG, PNG or other images.")
        return decoded
