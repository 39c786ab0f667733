"""OpenOOD's data folder: finds a list with its images, and downloads and unpacks what is missing."""

import os
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable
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
        if (home / _LISTS / f"{name}.txt").is_file() and not _is_unfinished(home / _LISTS):
            images = _list(home, name)
            if not _archives_for(images):
                return images
    return None


def fetch(folder: Path, name: str, say: Callable[[str], None]) -> ImageList:
    """The list, with all of its images that OpenOOD's archives have."""
    home = folder / "data" if any((folder / "data").glob(f"{_LISTS}*")) else folder
    path = home / _LISTS / f"{name}.txt"
    if _is_unfinished(home / _LISTS) or (not path.is_file() and _may_hold(home / _LISTS, f"{name}.txt")):
        _complete(home / _LISTS, say)
    if not path.is_file():
        raise BenchError(f"there is no {path}, and OpenOOD's download has no such list. Put the list there.")
    images = _list(home, name)
    for target in _archives_for(images):
        _complete(target, say)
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


def _archives_for(images: ImageList) -> list[Path]:
    """The folders whose archives would complete the list."""
    first = os.fsdecode(images.names[0])
    if first.startswith(_IN_NO_ARCHIVE):
        return []
    lacking: dict[Path, list[str]] = {images.root / first.partition("/")[0]: []}
    for archive, _, name in (each.partition("/") for each in images.missing()):
        lacking.setdefault(images.root / archive, []).append(name)
    known = (target for target in lacking if target.name in _ARCHIVES)
    return [target for target in known if _is_unfinished(target) or _may_hold(target, *lacking[target])]


def _may_hold(target: Path, *names: str) -> bool:
    """Whether its archive may have one of these files. If not, every command would download it again in vain."""
    contents = read_json(_contents(target)) if names else []
    return not isinstance(contents, list) or not set(names).isdisjoint(contents)


def _is_unfinished(target: Path) -> bool:
    """Whether its unpacking was interrupted. Even if no file is missing, the last one may then be cut short."""
    unchecked = not _contents(target).exists() and zipfile.is_zipfile(_left_by_openood(target))
    return (unchecked or _downloaded(target).is_file()) and os.access(target.parent, os.W_OK)


def _contents(target: Path) -> Path:
    return target.with_name(f".{target.name}.contents.json")


def _downloaded(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial") / "archive.zip"


def _left_by_openood(target: Path) -> Path:
    """OpenOOD's script keeps an archive here until it is unpacked."""
    return (target.parent if target.name == _LISTS else target) / f"{target.name}.zip"


def _complete(target: Path, say: Callable[[str], None]) -> None:
    """Adds to the folder what it lacks of its archive. An interrupt loses nothing that has arrived."""
    theirs, ours = _left_by_openood(target), _downloaded(target)
    if zipfile.is_zipfile(theirs) and not ours.exists():
        say(f"OpenOOD: unpacking {theirs}")
        if _unpacked(theirs, target):
            shutil.rmtree(ours.parent, ignore_errors=True)
            return
        say(f"warning: {theirs} is damaged.")
    if not ours.exists():
        say(f"OpenOOD: downloading {target.name} to {target}")
        _download(target, ours)
    is_sound = _unpacked(ours, target)
    shutil.rmtree(ours.parent, ignore_errors=True)
    if not is_sound:
        raise _failure(target, "what arrived is no sound zip file")


def _download(target: Path, file: Path) -> None:
    import gdown

    file.parent.mkdir(parents=True, exist_ok=True)
    patience = {"resume": True, "timeout": download.TIMEOUT, "retries": download.RETRIES}
    try:
        gdown.download(_url(target), str(file), quiet=not sys.stderr.isatty(), use_cookies=False, **patience)
    except Exception as error:
        # gdown and requests each have errors of their own.
        if received := sum(each.stat().st_size for each in file.parent.iterdir()):
            kept = f" The next attempt goes on after the {received:,} bytes in {file.parent}, unless you delete it."
            raise _failure(target, first_line(error), kept) from None
        shutil.rmtree(file.parent, ignore_errors=True)
        raise _failure(target, first_line(error)) from None


def _url(target: Path) -> str:
    return DRIVE + _ARCHIVES[target.name]


def _failure(target: Path, cause: str, kept: str = "") -> DownloadError:
    return DownloadError(
        f"could not download {target.name} ({cause}). Google Drive limits downloads: try again later, or save "
        f"{_url(target)} as {_left_by_openood(target)} by hand.{kept}"
    )


def _unpacked(archive: Path, target: Path) -> bool:
    """Whether the archive was sound. Of the files that are there, it only completes those that were cut short."""
    contents = []
    try:
        with zipfile.ZipFile(archive) as packed:
            for member in packed.infolist():
                name = member.filename.removeprefix(f"{_LISTS}/")
                if member.is_dir() or Path(name).anchor or ".." in Path(name).parts:
                    continue
                contents.append(name)
                if not os.path.lexists(file := target / name) or _is_cut_short(file, packed, member):
                    file.parent.mkdir(parents=True, exist_ok=True)
                    (draft := file.with_name(f".{file.name}.partial")).write_bytes(packed.read(member))
                    draft.replace(file)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return False
    write_json(_contents(target), contents)
    return True


def _is_cut_short(file: Path, packed: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    if not file.is_file() or (size := file.stat().st_size) >= member.file_size:
        return False
    # A user may have shortened a list on purpose. An interrupted write ends after a whole block.
    return (file.suffix != ".txt" or size % _DISK_BLOCK == 0) and packed.read(member).startswith(file.read_bytes())
