"""What is done for a GPU, as far as a CPU can show it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from bench import BenchError
from bench.data.image_lists import ImageFiles
from bench.data.resizing import Resize
from bench.training import devices
from bench.training.batches import DeviceSamples
from bench.training.read_ahead import read_ahead
from tests.support import digit_folder

CPU = torch.device("cpu")


@pytest.mark.parametrize(("gigabytes", "size"), [(80, 256), (24, 64), (22, 64), (8, 32), (0.1, 1)])
def test_batches_shrink_with_the_free_memory_and_keep_their_labels(monkeypatch, gigabytes, size):
    monkeypatch.setattr(devices, "free_memory", lambda _: gigabytes * 1e9)
    numbers = torch.arange(300)
    images = DeviceSamples(numbers.float().view(-1, 1, 1, 1).expand(-1, 224, 224, 1), numbers)
    batches = list(images.stream(lambda x: x[:, 0, 0, 0].long()))
    assert len(batches[0][0]) == size
    assert all(values.equal(labels) for values, labels in batches)
    assert sum(len(labels) for _, labels in batches) == 300


def test_deterministic_mode_fills_no_new_tensor():
    def fills():
        with torch.profiler.profile() as seen:
            torch.empty(8)
        return "aten::fill_" in {each.key for each in seen.key_averages()}

    with devices.exact(torch.device("cuda")):
        assert torch.are_deterministic_algorithms_enabled() and not fills()
        torch.utils.deterministic.fill_uninitialized_memory = True
        assert fills()
    assert torch.utils.deterministic.fill_uninitialized_memory and not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("decoders", [0, 2])
def test_decoders_keep_the_order_draw_no_random_number_and_name_a_bad_file(decoders):
    paths = sorted(digit_folder("photos", {"a": 0}, count=9).rglob("*.png"))
    files, requests = ImageFiles(Path(), np.array(list(map(bytes, paths))), Resize(8)), [[8, 0], slice(1, 8), [3]]
    pixels, before = np.stack([np.asarray(Image.open(each).convert("RGB")) for each in paths]), torch.get_rng_state()
    for rows, batch in zip(requests, read_ahead(files, requests, CPU, decoders=decoders), strict=True):
        np.testing.assert_array_equal(batch, pixels[rows])
    assert torch.get_rng_state().equal(before)
    paths[3].write_text("no image")
    with pytest.raises(BenchError) as error:
        list(read_ahead(files, requests, CPU, decoders=decoders))
    assert str(paths[3]) in str(error.value) and "\n" not in str(error.value)
