"""Reads the user's folders of images."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import numpy as np

from bench.common.errors import BenchError
from bench.common.files import printable
from bench.common.words import some
from bench.data.deep_images import EIGHT_BITS
from bench.data.image_files import files_under
from bench.data.kinds.images import ImageKind
from bench.data.kinds.images.decoded import Decoded, decode
from bench.data.kinds.images.label_table import read_labelled
from bench.data.kinds.images.layout import ClassFolder, read_layout, shifted_folders
from bench.data.own.listing import Listing, OwnData, Part, Reader
from bench.data.own.near_copies import among_images
from bench.data.resizing import Resize
from bench.data.sets import SetCache, Shape


class ImageReader(Reader[ImageKind]):
    def __init__(self, own: OwnData, resize: Resize, cache: SetCache) -> None:
        self.resize, self.cache = resize, cache
        self.white_level: int | None = None
        root = self.checked(own.path, "--images")
        self._class_folders: set[Path] = set()
        if own.labels:
            self.labelled, self.column_uses = read_labelled(root, own.labels, own.roles, resize, cache)
        else:
            layout = read_layout(root)
            others = {each.resolve() for each in (*own.ood, own.val_ood, own.train_ood) if each}
            self._class_folders = {folder.path.resolve() for folder in layout.folders}
            left_out = [printable(each) for each in layout.unclassified if each.resolve() not in others]
            warnings = [f"Left out, since they are in no class: {some(left_out)}."] if left_out else []
            self.labelled = self._listed(layout.folders, layout.remarks, warnings)
        self._decoded = cast(Decoded, self.labelled.source)
        self.white_level = self._decoded.white_level
        if self.white_level > EIGHT_BITS:
            depth = f"The images are read as {self.white_level.bit_length()}-bit ones: {self.white_level:,} is white."
            self.labelled = replace(self.labelled, remarks=[*self.labelled.remarks, depth])

    def fit(self, train: Part) -> tuple[ImageKind, Shape]:
        channels, size = 3 if self._decoded.coloured[train.rows].any() else 1, self.resize.size
        return ImageKind(**asdict(self.resize), white_level=self.white_level), (channels, size, size)

    def near_copies(self, parts: Iterable[np.ndarray], classes: int) -> np.ndarray:
        return among_images(parts, classes)

    def checked(self, path: Path, option: str) -> Path:
        if not path.is_dir():
            fault = "is a file" if path.exists() else "does not exist"
            raise BenchError(f"{option} {path} {fault}. Give a folder of images.")
        return path.resolve()

    def overlaps(self, own: Path, other: Path) -> bool:
        folders = self._class_folders or {file.parent for file in self._decoded.files}
        is_inside = any(other.is_relative_to(each) for each in self._class_folders)
        return is_inside or any(each.is_relative_to(other) for each in folders)

    def unlabelled(self, path: Path) -> Listing:
        source = decode(list(files_under(path)), self.resize, self.cache, self.white_level)
        if not len(rows := source.readable()):
            raise BenchError(f"{path} holds no readable image. Give a folder of JPEG, PNG or other common images.")
        blank = np.full(len(source.files), "")
        return Listing(source, rows, blank, blank, None, source.skipped, list(source.remarks()))

    def shifted(self, path: Path, classes: Collection[str]) -> Listing:
        return self._listed(shifted_folders(path, classes))

    def _listed(
        self, folders: Sequence[ClassFolder], remarks: Sequence[str] = (), warnings: Sequence[str] = ()
    ) -> Listing:
        files = [list(files_under(folder.path)) for folder in folders]
        source = decode([file for each in files for file in each], self.resize, self.cache, self.white_level)
        counts = list(map(len, files))
        names, splits = (np.repeat([getattr(folder, key) for folder in folders], counts) for key in ("name", "split"))
        rows, remarks = source.readable(), [*remarks, *source.remarks()]
        if empty := np.setdiff1d([folder.name for folder in folders], names[rows]).tolist():
            remarks.append(f"Left out, since they have no readable image: {some(empty)}.")
        return Listing(source, rows, names, splits, None, source.skipped, remarks, warnings)
