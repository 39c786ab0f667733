"""A published model gets the pixels of its own processor."""

import numpy as np
import pytest
import torch
from PIL import Image

import bench
from bench.config.grid import asked_grid
from bench.nets.cut import Cut
from bench.nets.parts import Body
from bench.planning.rows import Rows
from bench.plugins.registry import Registry
from tests.nets.given import listed
from tests.support import cli, planned, run

pytestmark = pytest.mark.slow
SQUARE, SHORTER = {"height": 48, "width": 48}, {"shortest_edge": 48}
CROP = {"do_center_crop": True, "crop_size": {"height": 40, "width": 40}}
PROCESSORS = [
    ("EfficientNet", {"size": SQUARE, "include_top": True, "image_std": [0.47, 0.48, 0.49], "resample": 0}),
    ("EfficientNet", {"size": SQUARE, "rescale_offset": True, "rescale_factor": 1 / 127.5, **CROP}),
    ("MobileViT", {"size": SHORTER, **CROP}),
    ("MobileViT", {}),
    ("PoolFormer", {"size": SHORTER, "crop_size": SQUARE}),
    ("Levit", {"size": SHORTER, "crop_size": SQUARE}),
    ("DeiT", {"size": SQUARE, **CROP}),
    ("ConvNext", {"size": SHORTER}),
    ("ConvNext", {}),
    ("CLIP", {}),
    ("Bit", {"size": SHORTER, **CROP}),
    ("MobileNetV2", {}),
    ("ViT", {"size": SQUARE, "do_rescale": False, "do_normalize": False}),
]


def photos(count=3):
    random = np.random.RandomState(1)
    sizes = [(301, 250), (173, 260), (97, 64)] * count
    small = (Image.fromarray(random.randint(256, size=(20, 20, 3), dtype=np.uint8)) for _ in range(count))
    return [each.resize(size) for each, size in zip(small, sizes, strict=False)]


def levels_apart(name, processor):
    """The largest difference between our input and the processor's, in grey levels."""
    rows = Rows(asked_grid(None, backbone=name), Registry())
    body = Body(torch.nn.Identity(), rows.architecture.network(), Cut(0, ()))
    # This pair has a crop of its own, which must not replace the model's.
    resize = rows.resize(rows.pair("openood-imagenet"))
    ours = (torch.tensor(np.array(resize(each))).permute(2, 0, 1)[None] / 255 for each in photos())
    gaps = ((body.normalised(x)[0] - processor(each)) * body.std for x, each in zip(ours, photos(), strict=True))
    return 255 * max(each.abs().max() for each in gaps)


def saved(kind, options, model=None):
    library = pytest.importorskip("transformers")
    config = library.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    steps = getattr(library, f"{kind}ImageProcessorPil")(**options)
    for each in (model or library.ResNetForImageClassification(config), steps):
        each.save_pretrained("mine")
    return lambda picture: steps(picture, return_tensors="pt").pixel_values[0]


@pytest.mark.parametrize(("kind", "options"), PROCESSORS)
def test_a_hugging_face_model_gets_its_processors_pixels(kind, options):
    assert levels_apart("mine", saved(kind, options)) < 0.01


@pytest.mark.parametrize(
    "name", ["vit_medium_patch16_gap_384.sw_in12k_ft_in1k", "convnext_tiny.in12k_ft_in1k_384", "volo_d5_512.sail_in1k"]
)
def test_a_timm_model_that_squashes_or_pads_gets_its_transforms_pixels(name):
    timm = pytest.importorskip("timm")
    steps = timm.data.create_transform(**timm.data.resolve_data_config(timm.get_pretrained_cfg(name).to_dict()))
    assert levels_apart(f"timm/{name}", steps) < 0.01


def test_a_processor_that_cannot_be_matched_is_refused():
    saved("Perceiver", {})
    with pytest.raises(bench.BenchError, match="hf/mine"):
        planned(backbone="mine")


@pytest.mark.parametrize("kind", ["MobileViT", "DeiT"])
def test_a_run_and_its_export_give_the_models_own_probabilities(kind, tmp_path):
    library = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    torch.manual_seed(0)
    config = library.DeiTConfig(**sizes, image_size=40, patch_size=8, initializer_range=0.2)
    # It averages two heads, so no one layer gives its logits.
    model = (library.DeiTForImageClassificationWithTeacher if kind == "DeiT" else library.DeiTForImageClassification)(
        config
    )
    processor = saved(kind, {"size": SQUARE if kind == "DeiT" else SHORTER, **CROP}, model.eval())
    for number, photo in enumerate(photos(40)):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        photo.save(folder / f"{number}.png")
    results = run(images="photos", backbone="mine", methods="ordinary")
    files = list(listed(results).file)
    with torch.no_grad():
        expected = model(torch.stack([processor(Image.open(file)) for file in files])).logits.softmax(1)
    np.testing.assert_allclose(results.runs[0].predictions("id-only").probs, expected, atol=2e-3)
    assert cli("export", "out", "--method", "ordinary", "--out", "model", "--force")[0] == 0
    np.testing.assert_allclose([each.probs for each in bench.load_model("model").predict(files)], expected, atol=2e-3)
