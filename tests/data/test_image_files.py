"""Single files, as cameras, scanners and editors save them."""

import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from bench import BenchError
from bench.data.image_files import files_under, read_image
from bench.data.resizing import Resize

ORANGE = (250, 120, 10)


def palette_with_clear_colour():
    picture = Image.new("P", (9, 5))
    picture.putpalette(ORANGE)
    picture.info["transparency"] = 0
    return picture


@pytest.mark.parametrize(
    ("name", "picture", "colour"),
    [
        ("a.JPG", Image.new("RGB", (300, 200), ORANGE), ORANGE),
        ("a.webp", Image.new("RGB", (9, 5), ORANGE), ORANGE),
        ("grey.bmp", Image.new("L", (9, 5), 77), (77,) * 3),
        ("ink.png", Image.new("1", (9, 5), 1), (255,) * 3),
        ("palette.gif", Image.new("RGB", (9, 5), ORANGE).quantize(), ORANGE),
        ("clear.png", palette_with_clear_colour(), (255,) * 3),
        ("half.png", Image.new("RGBA", (9, 5), (0, 0, 0, 128)), (127,) * 3),
        ("half-grey.png", Image.new("LA", (9, 5), (0, 128)), (127,) * 3),
        ("print.jpg", Image.new("CMYK", (9, 5), (0, 255, 255, 0)), (255, 0, 0)),
        ("deep.png", Image.fromarray(np.full((5, 9), 100 * 257, np.uint16)), (100,) * 3),
        ("deep.tif", Image.fromarray(np.full((5, 9), 100 * 257, ">u2")), (100,) * 3),
        ("float.tif", Image.new("F", (9, 5), 0.2), (51,) * 3),
    ],
)
def test_each_kind_of_file_gives_its_colour(name, picture, colour):
    picture.save(name)
    np.testing.assert_allclose(read_image(Path(name), Resize(4))[0], np.broadcast_to(colour, (4, 4, 3)), atol=3)


def test_a_photo_is_turned_upright():
    upright = np.zeros((8, 8, 3), np.uint8)
    upright[:4] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save("sideways.png", exif=exif)
    np.testing.assert_array_equal(read_image(Path("sideways.png"), Resize(8))[0], upright)


def png_claiming(width, height):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0" * 64))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>403</html>", "not a JPEG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a JPEG"),
        (png_claiming(50, 50), "truncated"),
        (png_claiming(16_000, 16_000), "250,000,000"),
    ],
)
def test_an_unreadable_file_has_its_cause(content, cause):
    Path("a.png").write_bytes(content)
    with pytest.raises(BenchError, match=cause):
        read_image(Path("a.png"), Resize(4))


def test_hidden_files_and_circular_links_are_passed_over():
    for name in ("a/1.png", "a/.2.png", "a/.cache/3.png", "a/Thumbs.db", "a/__MACOSX/4.png", "a/b/5.png"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("a/b/again").symlink_to("..")
    assert list(files_under(Path("a"))) == [Path("a/1.png"), Path("a/b/5.png")]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"exif": b"Exif\0\0not a TIFF header"}),
        (
            "b.jpg",
            {
                "exif": b"Exif\0\0II*\0\x08\0\0\0\x02\0\x12\x01\x03\0\x01\0\0\0\x03\0\0\0"
                b"\x1a\x01\x02\0\x02\0\0\0x\0\0\0\0\0\0\0"
            },
        ),
        ("c.png", {"icc_profile": bytes(3 << 20)}),
    ],
)
def test_sound_pixels_are_read_whatever_stands_beside_them(name, options):
    Image.new("RGB", (16, 16), ORANGE).save(name, **options)
    np.testing.assert_allclose(read_image(Path(name), Resize(4))[0], np.broadcast_to(ORANGE, (4, 4, 3)), atol=3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_undone_as_pillow_does(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(np.arange(48, dtype=np.uint8).reshape(4, 4, 3)).save("a.png", exif=exif)
    np.testing.assert_array_equal(read_image(Path("a.png"), Resize(4))[0], ImageOps.exif_transpose(Image.open("a.png")))


def test_a_deep_tiff_in_which_0_is_white_equals_its_8_bit_copy():
    values = np.arange(16, dtype=np.uint16).reshape(4, 4) * 17
    Image.fromarray(values * 257).save("deep.tiff")
    content = Path("deep.tiff").read_bytes()
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, each) for each in (1, 0))
    Path("deep.tiff").write_bytes(content.replace(black_is_zero, white_is_zero))
    np.testing.assert_array_equal(read_image(Path("deep.tiff"), Resize(4))[0][..., 0], 255 - values)


@pytest.mark.slow
@pytest.mark.parametrize(("gigabytes", "outcome"), [(5, "[255 127 127]"), (1, "too large for the memory")])
def test_a_huge_transparent_image_is_read_or_skipped_under_a_cap_on_memory(gigabytes, outcome):
    Image.new("RGBA", (15_000, 15_000), (255, 0, 0, 128)).save("huge.png", compress_level=1)
    script = f"""
import pathlib, resource
from bench.data.image_files import BenchError, Resize, read_image
resource.setrlimit(resource.RLIMIT_AS, ({gigabytes} << 30,) * 2)
try: print(read_image(pathlib.Path("huge.png"), Resize(4))[0][0, 0])
except BenchError as cause: print(cause)
"""
    assert outcome in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
