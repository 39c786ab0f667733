"""OpenOOD's data folder: finds a list with its images, and downloads and unpacks what is missing."""

import os
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.common.errors import BenchError, first_line
from bench.common.files import read_json, write_json
from bench.data import download
from bench.data.download import DownloadError
from bench.data.image_lists import ImageList, read_list

DRIVE = "https://drive.google.com/uc?id="
_LISTS = "benchmark_imglist"
# The archives' ids, from the download script of OpenOOD v1.5. It records no checksums.
_ARCHIVES = {
    _LISTS: "1lI1j0_fDDvjIt9JlWAw09X8ks-yrR_H1",
    "cifar10": "1Co32RiiWe16lTaiOU6JMMnyUYS41IlO1",
    "cifar100": "1PGKheHUsf29leJPPGuXqzLBMwl8qMF8_",
    "tin": "1PZ-ixyx52U989IKsMA2OT-24fToTrelC",
    "mnist": "1CCHAGWqA1KJTFFswuF9cbhmB-j98Y1Sb",
    "svhn": "1DQfc11HOtB1nEwqS4pWUFp8vtQ3DczvI",
    "texture": "1OSz1m3hHfVWbRdmMwKbUzoU8Hg9UKcam",
    "places365": "1Ec-LRSTf6u5vEctKX9vRp9OA6tqnJ0Ay",
    "imagenet_1k": "1i1ipLDFARR-JZ9argXd2-0a6DXwVhXEj",
    "ssb_hard": "1PzkA-WGG8Z18h0ooL_pDdz9cO-DCIouE",
    "ninco": "1Z82cmvIB0eghTehxOGP5VTdLt7OD3nk6",
    "inaturalist": "1zfLfMvoUD0CUlKNnkk7LgxZZBnTBipdj",
    "openimage_o": "1VUFXnB_z70uHfdgJG2E_pjYOcEgqM7tE",
}
_IMAGE_FOLDERS = ("images_classic", "images_largescale")
# The archive `imagenet_1k` has only the validation images.
_IN_NO_ARCHIVE = "imagenet_1k/train/"
_DISK_BLOCK = 4096


def locate(folder: Path, name: str) -> ImageList | None:
    """The list, unless a download could add to it. `folder` is OpenOOD's `data`, or the one above it."""
    for home in (folder, folder / "data"):
        if (home / _LISTS / f"{name}.txt").is_file() and not _Archive(home / _LISTS).is_unfinished():
            images = _list(home, name)
            if not _archives_for(images):
                return images
    return None


def fetch(folder: Path, name: str, say: Callable[[str], None]) -> ImageList:
    """The list, with all of its images that OpenOOD's archives have."""
    home = folder / "data" if any((folder / "data").glob(f"{_LISTS}*")) else folder
    path, lists = home / _LISTS / f"{name}.txt", _Archive(home / _LISTS)
    if lists.is_unfinished() or (not path.is_file() and lists.may_have([f"{name}.txt"])):
        lists.complete(say)
    if not path.is_file():
        raise BenchError(f"there is no {path}, and OpenOOD's download has no such list. Put the list there.")
    images = _list(home, name)
    for archive in _archives_for(images):
        archive.complete(say)
    return images


def advice(missing: str) -> str:
    """What to do about a listed file that no download has brought."""
    if missing.startswith(_IN_NO_ARCHIVE):
        return (
            "OpenOOD's download lacks ImageNet's training images. Get them from image-net.org, and put them or a link "
            f"to them at images_largescale/{_IN_NO_ARCHIVE[:-1]} in the data folder, with a folder for each class."
        )
    return "Restore it, or remove it from that list."


def _list(home: Path, name: str) -> ImageList:
    path = home / _LISTS / f"{name}.txt"
    candidates = [read_list(path, home / each) for each in _IMAGE_FOLDERS]
    first = os.fsdecode(candidates[0].names[0])
    usual = candidates[0 if name.startswith("cifar") or first.startswith("texture/") else 1]
    return next((each for each in candidates if each.has_first_image), usual)


def _archives_for(images: ImageList) -> list["_Archive"]:
    """Those that would complete the list."""
    first = os.fsdecode(images.names[0])
    if first.startswith(_IN_NO_ARCHIVE):
        return []
    lacking: dict[str, list[str]] = {first.partition("/")[0]: []}
    for folder, _, name in (each.partition("/") for each in images.missing()):
        lacking.setdefault(folder, []).append(name)
    known = (_Archive(images.root / folder) for folder in lacking if folder in _ARCHIVES)
    return [each for each in known if each.is_unfinished() or each.may_have(lacking[each.folder.name])]


class _Archive:
    """One of OpenOOD's zip files, by the folder that it unpacks to."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.url = folder, DRIVE + _ARCHIVES[folder.name]
        self.contents = folder.with_name(f".{folder.name}.contents.json")
        self.downloaded = folder.with_name(f".{folder.name}.partial") / "archive.zip"
        # OpenOOD's script keeps an archive here until it is unpacked.
        self.left_by_openood = (folder.parent if folder.name == _LISTS else folder) / f"{folder.name}.zip"

    def may_have(self, names: Sequence[str]) -> bool:
        """Whether it may have one of these files. If not, every command would download it again in vain."""
        contents = read_json(self.contents) if names else []
        return not isinstance(contents, list) or not set(names).isdisjoint(contents)

    def is_unfinished(self) -> bool:
        """Whether its unpacking was interrupted. Even if no file is missing, the last one may then be cut short."""
        unchecked = not self.contents.exists() and zipfile.is_zipfile(self.left_by_openood)
        return (unchecked or self.downloaded.is_file()) and os.access(self.folder.parent, os.W_OK)

    def complete(self, say: Callable[[str], None]) -> None:
        """Adds to the folder what it lacks. An interrupt loses nothing that has arrived."""
        is_unpacked = False
        if zipfile.is_zipfile(self.left_by_openood) and not self.downloaded.exists():
            say(f"OpenOOD: unpacking {self.left_by_openood}")
            if not (is_unpacked := self._unpack(self.left_by_openood)):
                say(f"warning: {self.left_by_openood} is damaged.")
        if not is_unpacked and not self.downloaded.exists():
            say(f"OpenOOD: downloading {self.folder.name} to {self.folder}")
            self._download()
        is_unpacked = is_unpacked or self._unpack(self.downloaded)
        shutil.rmtree(self.downloaded.parent, ignore_errors=True)
        if not is_unpacked:
            raise self._failure("what arrived is not an intact zip file")

    def _download(self) -> None:
        import gdown

        (scratch := self.downloaded.parent).mkdir(parents=True, exist_ok=True)
        retrying = {"resume": True, "timeout": download.TIMEOUT, "retries": download.RETRIES}
        try:
            gdown.download(self.url, str(self.downloaded), quiet=not sys.stderr.isatty(), use_cookies=False, **retrying)
        except Exception as error:
            # gdown and requests each have errors of their own.
            if not (received := sum(each.stat().st_size for each in scratch.iterdir())):
                shutil.rmtree(scratch, ignore_errors=True)
            kept = f" The next attempt goes on after the {received:,} bytes in {scratch}, unless you delete it."
            raise self._failure(first_line(error), kept if received else "") from None

    def _failure(self, cause: str, kept: str = "") -> DownloadError:
        return DownloadError(
            f"could not download {self.folder.name} ({cause}). Google Drive limits downloads: try again later, or "
            f"save {self.url} as {self.left_by_openood} by hand.{kept}"
        )

    def _unpack(self, archive: Path) -> bool:
        """Whether the archive was intact. Of the files that are there, it only completes those that were cut short."""
        contents = []
        try:
            with zipfile.ZipFile(archive) as packed:
                for member in packed.infolist():
                    name = member.filename.removeprefix(f"{_LISTS}/")
                    if member.is_dir() or Path(name).anchor or ".." in Path(name).parts:
                        continue
                    contents.append(name)
                    if not os.path.lexists(file := self.folder / name) or _is_cut_short(file, packed, member):
                        file.parent.mkdir(parents=True, exist_ok=True)
                        (draft := file.with_name(f".{file.name}.partial")).write_bytes(packed.read(member))
                        draft.replace(file)
        except (zipfile.BadZipFile, zlib.error, EOFError):
            return False
        write_json(self.contents, contents)
        return True


def _is_cut_short(file: Path, packed: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    if not file.is_file() or (size := file.stat().st_size) >= member.file_size:
        return False
    # A user may have shortened a list on purpose. An interrupted write ends after a whole block.
    return (file.suffix != ".txt" or size % _DISK_BLOCK == 0) and packed.read(member).startswith(file.read_bytes())
