"""The data folder: finds a source's bundle, and makes it from the publisher's files where it must."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.common.errors import BenchError
from bench.common.files import expand_user, locked
from bench.common.hashing import digest
from bench.common.words import listed
from bench.core.pair import Images
from bench.data import openood
from bench.data.bundles import Bundle, bundle_path, open_bundle, write_bundle
from bench.data.image_lists import ImageList
from bench.data.sets import SetCache
from bench.data.sources import SOURCES, official_size

_OTHER_SPLIT = {"train": "test", "test": "train"}


@dataclass(frozen=True)
class DataFolder:
    path: Path
    say: Callable[[str], None] = print

    @classmethod
    def at(cls, path: Path | None, say: Callable[[str], None] = print) -> "DataFolder":
        """`path`, else `BENCH_DATA`, else the user's cache folder."""
        chosen = expand_user(path or os.environ.get("BENCH_DATA") or _user_cache()).absolute()
        if chosen.exists() and not chosen.is_dir():
            raise BenchError(f"the data folder {chosen} is a file. Give --data the folder that holds the bundles.")
        return cls(chosen, say)

    @property
    def writable(self) -> Path:
        """Where new files go: the folder itself, or the user's cache when it is a read-only share."""
        read_only = self.path.is_dir() and not os.access(self.path, os.W_OK)
        return _user_cache() / f"for-{digest(str(self.path))}" if read_only else self.path

    @property
    def prepared(self) -> SetCache:
        return SetCache(self.writable / "prepared", self.say)

    def local_split(self, images: Images, *, ood_only: bool) -> str | None:
        """The split that serves without a download, if any. For an OOD-only source the other split may stand in."""
        if (found := self._list(images)) and found.has_first_image:
            return images.split
        splits = [images.split, *([_OTHER_SPLIT[images.split]] if ood_only and images.split in _OTHER_SPLIT else [])]
        for split in splits:
            if self._has(images.source, split):
                return split
        if found:
            return images.split
        if not images.image_list and not official_size(images.source, images.split):
            raise BenchError(
                f"there is no {bundle_path(self.path, images.source, images.split)}. Put that bundle there, give "
                f"another folder with --data, or use a source that can be downloaded: {listed(SOURCES, 'or')}."
            )
        return None

    def open(self, images: Images, split: str | None) -> Bundle | ImageList:
        """`split` is what `local_split` gave."""
        found = self._list(images)
        if found and (found.has_first_image or not self._has(images.source, split or images.split)):
            return found
        if split or not images.image_list:
            return self.bundle(images.source, split or images.split)
        with locked(self.writable, wait=self.say):
            return openood.fetch(self.writable, images.image_list, self.say)

    def _has(self, name: str, split: str) -> bool:
        """Whether it has the bundle, or the publisher's files to make it from."""
        return bool(self._bundle_file(name, split)) or (name in SOURCES and SOURCES[name].is_present(self.path, split))

    def _list(self, images: Images) -> ImageList | None:
        """One that no download would add to. It may still lack files."""
        folders = dict.fromkeys([self.path, self.writable]) if images.image_list else ()
        found = filter(None, (openood.locate(folder, images.image_list) for folder in folders))
        return max(found, key=lambda each: each.has_first_image, default=None)

    def bundle(self, name: str, split: str) -> Bundle:
        if (found := self._bundle_file(name, split)) is not None:
            return open_bundle(found)
        source, target = SOURCES[name], bundle_path(self.writable, name, split)
        with locked(self.writable, wait=self.say):
            if not target.exists():
                home = self.path if source.is_present(self.path, split) else self.writable
                source.download(home, split, self.say)
                write_bundle(target, *source.read(home, split))
        return open_bundle(target)

    def _bundle_file(self, name: str, split: str) -> Path | None:
        candidates = (bundle_path(folder, name, split) for folder in (self.path, self.writable))
        return next((path for path in candidates if path.is_file()), None)


def _user_cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("uncertainty-bench")
