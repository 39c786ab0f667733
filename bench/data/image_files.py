"""Image files as people keep them, read into RGB. Training and `predict` both read through here."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import joblib
import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from bench.common import limits
from bench.common.errors import BenchError
from bench.data.deep_images import EIGHT_BITS, deep_values, eight_bits, level_for, peak_of
from bench.data.resizing import Resize

# Raise this when a file would give other pixels: the cached copies are then made again.
REVISION = 6
_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__", "icon\r"}
# Pillow would also try formats that start other programs, such as EPS.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
FILES_AT_ONCE, _PROFILE_BYTES = 256, 64 << 20
# A run folder has the first, and a report the second.
_OWN_FILES = ("manifest.copy.json", ".written.json")
_File = TypeVar("_File")
_Result = TypeVar("_Result")
Pixels = tuple[np.ndarray, list[str]]
"""uint8, size×size×3, and notes on how it was read. Each starts a sentence that the file's name completes."""


def visible(folder: Path) -> Iterator[tuple[Path, bool]]:
    """A folder's entries in a fixed order and without our output, each with whether it is a folder."""
    names = _entries(folder)
    entries = ((folder / name, names[name]) for name in sorted(names))
    return ((entry, is_folder) for entry, is_folder in entries if not (is_folder and _is_output(entry)))


def _entries(folder: Path) -> dict[str, bool]:
    """Without hidden ones and those that operating systems leave. Only names are held, since there may be millions."""
    with os.scandir(folder) as entries:
        shown = (each for each in entries if not each.name.startswith(".") and each.name.lower() not in _SYSTEM_FILES)
        return {each.name: each.is_dir() for each in shown}


def _is_output(folder: Path, depth: int = 2) -> bool:
    """Whether bench wrote the folder, or all that it holds."""
    is_export = (folder / "model.json").is_file() and (folder / "weights.safetensors").is_file()
    if is_export or any((folder / name).is_file() for name in _OWN_FILES):
        return True
    names = _entries(folder) if depth else {}
    return bool(names) and all(names.values()) and all(_is_output(folder / name, depth - 1) for name in names)


def files_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """At any depth, and through links, unless they lead in a circle."""
    if (real := folder.resolve()) not in above:
        for entry, is_folder in visible(folder):
            yield from files_under(entry, above | {real}) if is_folder else [entry]


def read_each(read: Callable[[_File], _Result], files: Sequence[_File]) -> Iterator[_Result]:
    """In threads, and only a few files ahead of the caller."""
    with ThreadPoolExecutor(min(8, joblib.cpu_count())) as pool:
        for start in range(0, len(files), FILES_AT_ONCE):
            yield from pool.map(read, files[start : start + FILES_AT_ONCE])


def read_image(path: Path, resize: Resize, white_level: int | None = EIGHT_BITS) -> Pixels:
    """The error's text is the cause alone, for a list of skipped files."""
    with _readable(path) as picture:
        has_pages = picture.format == "TIFF" and getattr(picture, "is_animated", False)
        pixels, notes = to_rgb(picture, resize, white_level)
    return pixels, ["Only the first page is read of", *notes] if has_pages else notes


def peak_in(path: Path) -> int:
    """The largest value of a 16-bit image without its hot pixels, and 0 for any other file."""
    with suppress(BenchError), _readable(path) as picture:
        return peak_of(deep_values(picture, opened))
    return 0


@contextmanager
def _readable(path: Path) -> Iterator[Image.Image]:
    if not path.is_file():
        raise BenchError("a link to nothing" if path.is_symlink() else "not a file")
    try:
        with warnings.catch_warnings(action="ignore"), opened(path) as picture:
            if picture.width * picture.height > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield picture
    except Image.DecompressionBombError:
        raise BenchError(f"over the limit of {limits.IMAGE_PIXELS:,} pixels; scale it down") from None
    except UnidentifiedImageError:
        raise BenchError("not a JPEG, PNG or other common image" if path.stat().st_size else "empty") from None
    except MemoryError:
        raise BenchError("too large for the memory that is free; scale it down") from None
    except Exception as error:
        # Decoders raise all kinds of exception on bad bytes.
        raise BenchError(getattr(error, "strerror", None) or str(error) or "damaged") from None


def to_rgb(picture: Image.Image, resize: Resize, white_level: int | None) -> Pixels:
    """Upright, on white where it is transparent, and square. `white_level` is that of the training images."""
    deep = deep_values(picture, opened)
    picture.load()
    turn, notes = None, []
    # Sound pixels are worth reading whatever is wrong with the EXIF block.
    with suppress(Exception):
        turn = _UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    if deep is not None:
        if (level := white_level and level_for(deep, white_level)) != white_level:
            notes.append(f"{level:,} is taken as white, and not the training images' {white_level:,}, in")
        picture = eight_bits(picture, deep, level)
    if picture.mode != "RGB" or picture.has_transparency_data:
        picture = _on_white(picture) if picture.has_transparency_data else picture.convert("RGB")
    return np.asarray(resize(picture if turn is None else picture.transpose(turn))), notes


def _on_white(picture: Image.Image) -> Image.Image:
    rgba = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    flat = Image.new("RGB", picture.size, "white")
    flat.paste(rgba, mask=rgba)
    return flat


def opened(path: Path | BinaryIO) -> ImageFile.ImageFile:
    Image.init()
    # Pillow's own limit refuses at twice its value, which a phone's 200-megapixel photo would pass.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.IMAGE_PIXELS // 2)
    # Its limit of 1 MiB refuses the colour profiles of printers.
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _PROFILE_BYTES)
    return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])
