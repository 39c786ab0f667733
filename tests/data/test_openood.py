"""How OpenOOD's pairs read its data folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from torchvision import models, transforms

import bench
from bench.config.grid import asked_grid
from bench.data.folder import DataFolder
from bench.data.image_files import read_image
from bench.data.image_lists import read_list
from bench.data.pairs import load_pair
from bench.data.resizing import Resize
from bench.planning.rows import Rows
from bench.plugins.registry import Registry
from tests.data.openood_folder import miniature
from tests.support import cli, noise_bundle, planned, run, write

pytestmark = pytest.mark.usefixtures("drive")


@pytest.mark.parametrize(
    ("name", "shorter", "size"),
    [("cifar10", 32, 32), ("cifar100", 32, 32), ("imagenet200", 256, 224), ("imagenet", 256, 224)],
)
def test_a_pair_reads_the_folder_as_openood_does(name, shorter, size):
    pair, files = miniature(f"openood-{name}")
    steps = transforms.Compose([transforms.Resize(shorter), transforms.CenterCrop(size)])
    data = load_pair(pair, DataFolder.at(Path()))
    for role, images in data.sets.items():
        np.testing.assert_array_equal(images.samples()[:], [steps(Image.open(f).convert("RGB")) for f in files[role]])
        assert images.labels().tolist() == ([-1] * 6 if role.is_ood else [0, 1] * 3)
    if size == 224:
        assert max(file.stat().st_size for file in Path("prepared").rglob("*.npy")) < size * size


@pytest.mark.parametrize(
    "options", [{"format": "JPEG"}, {"format": "JPEG", "progressive": True}, {"format": "PNG"}], ids=str
)
def test_a_truncated_listed_file_gives_openoods_pixels_and_a_users_own_is_still_refused(options, monkeypatch):
    Image.fromarray(np.random.RandomState(0).randint(256, size=(48, 48, 3), dtype=np.uint8)).save("whole", **options)
    content = Path("whole").read_bytes()
    files = [Path(f"{size}.jpg") for size in range(700, len(content) - 30, 13)]
    for file in files:
        file.write_bytes(content[: int(file.stem)])
    images, rows = read_list(write("list.txt", "".join(f"{file} 0\n" for file in files)), Path()), np.arange(len(files))
    ours = images.to_set(DataFolder.at(Path("data")).prepared, rows, images.labels, Resize(48)).samples()
    with pytest.raises(bench.BenchError, match="truncated"):
        read_image(files[5], Resize(48))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    np.testing.assert_array_equal(ours, [Image.open(file).convert("RGB") for file in files])


def test_a_streamed_set_is_known_by_what_its_files_hold():
    def info(root):
        return load_pair(pair, DataFolder.at(Path(root))).info

    pair, files = miniature("openood-imagenet")
    miniature("openood-imagenet", "elsewhere")
    before = info("data")
    assert info("elsewhere").key == before.key
    files["test"][3].write_bytes(files["train"][0].read_bytes())
    after = info("data")
    assert [role for role in before.sets if before.sets[role] != after.sets[role]] == ["test"]
    assert (before.overlaps, after.overlaps) == ([], [("train", "test", 1)])


@pytest.mark.parametrize("size", [32, 72])
def test_cifar_c_loses_the_corrupted_copies_of_validation_images_whether_those_are_stored_or_streamed(size):
    _, files = miniature("openood-cifar10")
    originals = noise_bundle("data/cifar10_test.npz", 10, classes=2, shape=(32, 32, 3))["images"]
    for file, image in zip(files["val"], originals[[1, 4, 5]], strict=False):
        Image.fromarray(image).save(file, "PNG")
    numbered = np.arange(100, 110, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((32, 32, 3), np.uint8)
    noise_bundle("data/cifar10c_fog-1.npz", 10, classes=2, images=numbered)
    shifted = {"fog-1": bench.Images("cifar10c", "fog-1")}
    pair = type("Foggy", (Registry().pairs["cifar10-c"].plugin,), {"shifted": shifted})
    fog = load_pair(pair, DataFolder.at(Path("data")), Resize(size, 1.0)).sets["test-shift:fog-1"]
    assert fog.samples()[:, 0, 0, 0].tolist() == [100, 102, 103, 106, 107, 108, 109]
    noise_bundle("data/cifar10c_fog-1.npz", 10, images=numbered, labels=np.arange(10) // 5)
    with pytest.raises(bench.BenchError, match="shifted_from"):
        load_pair(pair, DataFolder.at(Path("data")))


@pytest.mark.parametrize("name", ["openood-imagenet200", pytest.param("openood-imagenet", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_an_imagenet_pair_trains_from_its_files_and_gives_openoods_table(name):
    miniature(name)
    recipe = {"backbone": "mlp", "set": "resized_crop=true"}
    results = run(methods="energy", pairs=name, data="data", sections="openood", **recipe)
    assert set(results.frame.status) == {"done"}
    table = (results.out / f"report/tables/{name}-openood-auroc.md").read_text()
    assert "near<br>ninco | near<br>mean | far<br>inaturalist" in table


SMALL = """
from torch import nn
from bench import Network


class Small(Network):
    name = "small"
    image_size = 72

    def build(self, outputs):
        return nn.Sequential(nn.Conv2d(3, 8, 24, 24), nn.ReLU(), nn.Flatten(), nn.Linear(72, outputs))
"""
WITHOUT_TRAIN = ["ordinary", "energy", "max-logit", "gen", "ash", "scale", "temperature-scaling", "odin"]


@pytest.fixture
def downloaded():
    """The options for given weights, and two folders: `whole`, and `data` as OpenOOD's script leaves it."""
    miniature("openood-imagenet", "whole")
    shutil.copytree("whole", "data", ignore=shutil.ignore_patterns("train"))
    write("backbones/small.py", SMALL)
    torch.manual_seed(0)
    torch.save(Registry().networks["small"].plugin().build(2).state_dict(), "small.pt")
    return {"pairs": "openood-imagenet", "data": "data", "backbone": "small", "weights": "small.pt"}


def test_without_training_images_a_grid_plans_just_the_rows_that_never_open_them(downloaded, drive):
    needing = ["knn", "mahalanobis", "edl", "outlier-odds-post-hoc", "after-knn"]
    row = '[rows.after-knn]\nmethod = "temperature-scaling"\nparams = { of = "knn" }'
    plan = planned(write("grid.toml", f"methods = {WITHOUT_TRAIN + needing}\n{row}"), **downloaded)
    assert list(dict.fromkeys(each.row for each in plan.runs)) == WITHOUT_TRAIN
    assert list(plan.data[0].left_out) == needing
    assert all("image-net.org" in reason for reason in plan.data[0].left_out.values())
    assert not drive.requests


@pytest.mark.parametrize("options", [{"methods": "energy,knn"}, {"methods": "energy", "set": "new_head=true"}], ids=str)
def test_a_named_row_that_needs_them_is_refused_before_any_other_set_is_fetched(downloaded, drive, options):
    shutil.rmtree("data/images_largescale")
    with pytest.raises(bench.BenchError, match=r"imagenet_1k/train/photo 0\.jpg.*images_largescale/imagenet_1k/train"):
        run(**downloaded | options)
    assert not drive.requests
    assert not Path("out").exists()


def test_a_training_set_that_is_only_partly_there_is_not_used(downloaded):
    Path("whole/images_largescale/imagenet_1k/train/photo 4.jpg").unlink()
    plan = planned(write("grid.toml", 'methods = ["energy", "knn"]'), **downloaded | {"data": "whole"})
    assert "photo 4.jpg" in plan.data[0].left_out["knn"]


def test_a_pair_on_which_no_row_can_run_costs_the_others_nothing(downloaded):
    plan = planned(
        write("grid.toml", 'methods = ["ordinary"]'), pairs="openood-imagenet,digits", data="data", backbone="mlp"
    )
    assert {each.pair for each in plan.runs} == {"digits"}


@pytest.mark.slow
def test_without_training_images_rows_give_the_same_values_and_a_report_and_an_export(downloaded):
    grid = write("grid.toml", f"methods = {[*WITHOUT_TRAIN, 'knn']}")
    ours = run(grid, **downloaded, sections=None)
    whole = run(grid, **downloaded | {"data": "whole", "out": "of-whole"})
    expected = {
        each.spec.row: each.predictions("id-only", "test").score for each in whole.runs if not each.spec.sweep_of
    }
    scores = {each.spec.row: each.predictions("id-only", "test").score for each in ours.runs if not each.spec.sweep_of}
    assert list(expected) == [*scores, "knn"]
    np.testing.assert_equal(scores, {row: expected[row] for row in WITHOUT_TRAIN})
    assert cli("report", "out")[0] == 0
    assert "Left out: knn" in Path("out/report/index.html").read_text(encoding="utf-8")
    status, output = cli("export", "out", "--method", "energy", "--force")
    assert status == 0, output
    assert cli("data", "info", "--pairs", "openood-imagenet", "--data", "data")[0] == 0


def test_per_pair_gives_imagenet_the_v1_weights_with_their_own_preprocessing():
    grid = 'backbone = "openood-resnet18"\n[per_pair.openood-imagenet]\nbackbone = "torchvision/resnet50.IMAGENET1K_V1"'
    rows = Rows(asked_grid(write("grid.toml", grid)), Registry())
    pair = rows.pair("openood-imagenet")
    network = rows.resolve("ordinary", pair).architecture.network()
    assert network.weights is models.ResNet50_Weights.IMAGENET1K_V1
    photo = Image.fromarray(np.random.RandomState(0).randint(256, size=(250, 301, 3), dtype=np.uint8))
    ours = (np.asarray(rows.resize(pair)(photo)) / 255 - network.mean) / network.std
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    steps.append(transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    np.testing.assert_allclose(ours.transpose(2, 0, 1), transforms.Compose(steps)(photo), atol=1e-5)
    assert rows.resize(rows.pair("openood-cifar10")).size == 32


def test_given_weights_belong_to_the_backbone_that_per_pair_names(downloaded):
    grid = write("grid.toml", 'methods = ["ordinary"]\n[per_pair.openood-imagenet]\nbackbone = "small"')
    (only,) = planned(grid, **downloaded | {"backbone": None}).runs
    assert (only.recipe["backbone"], only.recipe["trained"], only.model.shape) == ("small", False, (3, 72, 72))
    with pytest.raises(bench.BenchError, match="--weights needs the network"):
        planned(grid, pairs="digits", weights="small.pt")
