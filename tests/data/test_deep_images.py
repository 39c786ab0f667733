"""Images with 10 to 16 bits a value give the pixels of their 8-bit copies."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bench
from bench.data.image_files import read_image
from bench.data.kinds.images.reader import ImageReader
from bench.data.own.listing import OwnData
from bench.data.resizing import Resize
from bench.data.sets import SetCache
from bench.plugins.registry import Registry
from bench.workflows.export import Choice, export
from tests.support import digit_folder, run

BRIGHT = np.arange(256).reshape(16, 16)
DARK = BRIGHT // 32


def save(path, pixels, white):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.round(pixels * (white / 255)).astype(np.uint16) if white else pixels.astype(np.uint8)).save(path)


def pixels_of(listing):
    return next(listing.source.parts(np.arange(len(listing.names))))[..., 0]


def reader():
    return ImageReader(OwnData(Path("scans")), Resize(16), SetCache(Path("cache")))


@pytest.mark.parametrize("white", [255, 1023, 4080, 4095, 16383, 65535])
def test_one_scale_serves_the_whole_set_and_its_ood_images(white):
    for name, pixels in {"scans/a/0.png": BRIGHT, "scans/b/0.tif": DARK, "other/dark/0.png": DARK}.items():
        save(name, pixels, white)
    save("other/dark/1.png", DARK, None)
    made = reader()
    np.testing.assert_array_equal(pixels_of(made.labelled), [BRIGHT, DARK])
    np.testing.assert_array_equal(pixels_of(made.unlabelled(Path("other"))), [DARK, DARK])


@pytest.mark.parametrize(("trained", "other"), [(None, 4095), (4095, 65535)])
def test_ood_images_of_a_greater_depth_do_not_turn_white(trained, other):
    for name, white in {"scans/a/0.png": trained, "scans/b/0.png": trained, "other/deep.png": other}.items():
        save(name, BRIGHT, white)
    listing = reader().unlabelled(Path("other"))
    np.testing.assert_array_equal(pixels_of(listing), [BRIGHT])
    assert "deep.png" in listing.remarks[0]


@pytest.mark.parametrize("value", [5000, 60_000, 65535])
@pytest.mark.parametrize("is_stuck", [False, True])
def test_hot_pixels_darken_neither_the_set_nor_their_own_image(value, is_stuck):
    hot = np.isin(BRIGHT, [0, 40, 100, 101, 200, 255])
    save("scans/a/0.png", np.where(hot & is_stuck, value, 16 * BRIGHT), 255)
    save("scans/b/0.png", np.where(hot, value, 16 * DARK), 255)
    made, expected = reader(), [np.where(hot & is_stuck, 255, BRIGHT), np.where(hot, 255, DARK)]
    assert made.white_level == 4095
    assert "4,095" in made.labelled.remarks[-1]
    np.testing.assert_array_equal(pixels_of(made.labelled), expected)
    alone, notes = read_image(Path("scans/b/0.png"), Resize(16), made.white_level)
    assert not notes
    np.testing.assert_array_equal(alone[..., 0], expected[1])


@pytest.mark.parametrize("place", [np.s_[:2, :2], np.s_[90, 70:73], np.diag_indices(3)])
def test_one_small_bright_object_keeps_the_range_of_a_dark_set(place):
    sky = np.full((256, 256), 200)
    save("scans/a/0.png", sky, 255)
    sky[place] = 40_000
    save("scans/b/0.png", sky, 255)
    assert reader().white_level == 65535


def test_twelve_bits_in_colour_keep_their_low_bytes():
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    colours = np.stack([BRIGHT, BRIGHT.T, DARK], 2)
    rows = b"".join(b"\0" + row.tobytes() for row in (16 * colours).astype(">u2"))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))
    np.testing.assert_array_equal(read_image(Path("a.png"), Resize(16), white_level=4095)[0], colours)


def test_an_export_without_a_white_level_keeps_the_scale_that_it_was_trained_with():
    save("a.png", BRIGHT, 4095)
    assert read_image(Path("a.png"), Resize(16), white_level=None)[0].max() == 16


@pytest.mark.slow
def test_predict_reads_even_one_dark_image_by_the_scale_of_training():
    for file in digit_folder("scans", {"zero": 0, "one": 1, "two": 2}, count=60).glob("*/*"):
        save(file, np.asarray(Image.open(file)), 4095)
    results = run(images="scans", methods="ordinary", epochs=20)
    assert results.comparisons[0].rows[0].mean("accuracy", "id-only") > 0.95
    model = bench.load_model(export(results.out, Choice("ordinary"), Path("model"), Registry()).folder)
    for pixels in (BRIGHT, DARK):
        save("deep.png", pixels, 4095)
        (expected,) = model.predict(pixels.astype(np.uint8))
        for same in ("deep.png", Image.open("deep.png"), np.asarray(Image.open("deep.png"))):
            assert model.predict(same)[0].probs == pytest.approx(expected.probs, abs=1e-6)
