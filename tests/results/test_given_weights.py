"""Weights that are overwritten in place: the current ones are shipped, and the earlier ones keep their results."""

from pathlib import Path

import numpy as np
import pytest
import torch
from rich.console import Console
from safetensors.torch import save_file
from sklearn.datasets import load_digits

import bench
from bench.plugins.registry import Registry
from bench.store.folder import Store
from bench.store.manifest import Manifest, places_of
from bench.workflows.clean import clean
from bench.workflows.export import Choice, export
from tests.support import digit_folder, planned, run, stored, write

NETWORK = """
from torch import nn
from bench import Network

class Flat(Network):
    name = "flat"
    image_size = 8
    mean, std = (0.0,), (1.0,)

    def build(self, outputs):
        return nn.Sequential(nn.Flatten(), nn.Linear(64, outputs))
"""
GIVEN = {"backbone": "flat", "pairs": "digits", "seeds": None}
DIGITS = load_digits()


@pytest.fixture(autouse=True)
def network(own_directory):
    write("backbones/flat.py", NETWORK)


def save(file, seen):
    """Saves the classifier of the nearest mean of the first `seen` digits, and returns it as a function."""
    x, y = DIGITS.data[:seen] / 16, DIGITS.target[:seen]
    weight = torch.tensor(np.stack([x[y == label].mean(0) for label in range(5)])).float()
    bias = -weight.square().sum(1) / 2
    save_file({"1.weight": weight, "1.bias": bias}, file)
    return lambda images: (torch.tensor(images / 255).float().flatten(1) @ weight.T + bias).softmax(1).numpy()


def assert_ships(network, method=None):
    images = (15 * DIGITS.images[-20:]).astype(np.uint8)
    answers = bench.load_model(export(Path("out"), Choice(method), None, Registry()).folder).predict(list(images))
    np.testing.assert_allclose([each.probability for each in answers], network(images).max(1), atol=1e-5)


def test_the_current_weights_are_shipped_though_the_overwritten_ones_were_better_and_those_can_come_back():
    better = save("best.pt", 1000)
    before = run(methods="ordinary,max-logit", weights="best.pt", **GIVEN).frame
    current = save("best.pt", 30)
    results = run(methods="ordinary", weights="best.pt", **GIVEN | {"sections": "poster,findings"})
    (comparison,) = results.comparisons
    new, old, _ = comparison.rows
    assert old.mean("auroc", "id-only", "digits-8-9") > new.mean("auroc", "id-only", "digits-8-9")
    assert list(comparison.recommendation.values) == [new]
    assert comparison.standing("auroc", "id-only", "digits-8-9") == [[new]]
    assert results.frame[results.frame.run.isin(before.run)].value.tolist() == pytest.approx(
        before.value.tolist(), nan_ok=True
    )
    assert_ships(current)
    assert_ships(current, "ordinary")
    with pytest.raises(bench.BenchError):
        export(Path("out"), Choice("max-logit"), None, Registry())

    clean(Path("out"), Console(quiet=True), remove=True)
    evaluations = stored("out", "evaluations")
    save("best.pt", 1000)
    run(methods="ordinary", weights="best.pt", **GIVEN)
    assert stored("out", "evaluations") == evaluations
    assert_ships(better)
    assert_ships(better, "max-logit")


@pytest.mark.slow
def test_two_checkpoints_that_are_run_into_one_folder_are_compared_and_the_better_is_shipped():
    better, _ = save("a.pt", 1000), save("b.pt", 30)
    run(methods="ordinary", weights="a.pt", **GIVEN)
    (comparison,) = run(methods="ordinary", weights="b.pt", **GIVEN).comparisons
    assert comparison.standing("auroc", "id-only", "digits-8-9") == [[row] for row in comparison.rows]
    assert comparison.gap(*comparison.rows, "auroc", "id-only", "digits-8-9").image_margin > 0
    assert_ships(better)


@pytest.mark.slow
def test_a_row_that_only_ran_on_the_earlier_content_of_a_table_is_not_shipped_unasked():
    for seed, methods in enumerate(["ordinary,energy", "ordinary"]):
        labels = np.arange(300) % 2
        np.savez("table.npz", x=np.random.RandomState(seed).randn(300, 4) + 2 * labels[:, None], y=labels)
        earlier, *_ = run(features="table.npz", methods=methods, epochs=5).comparisons
    with pytest.raises(bench.BenchError):
        export(Path("out"), Choice("energy"), None, Registry())
    assert export(Path("out"), Choice("ordinary"), None, Registry()).run.spec.data != earlier.data.key
    assert export(Path("out"), Choice("energy", variant=1), None, Registry()).run.spec.data == earlier.data.key


def replaced_after(*requests, manifest=None):
    """Asks for `ordinary` with each list of files in turn. A pair of a file and a size first overwrites that file."""
    manifest = manifest or Manifest()
    for request in requests:
        if isinstance(request, tuple):
            save(*request)
        else:
            plan = planned(methods="ordinary", weights=request, **GIVEN)
            manifest = manifest.with_runs(
                plan.runs, plan.data, places_of(map(Path, request), Store(Path("out").resolve()))
            )
    return manifest, [each.replaced for each in manifest.runs]


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([["a.pt"], ["b.pt"]], [False, False]),
        ([["a.pt"], ["b.pt"], ("b.pt", 90), ["b.pt"]], [False, True, False]),
        ([["a.pt", "b.pt"], ["a.pt"]], [False, False, False]),
        ([["a.pt", "b.pt"], ("b.pt", 90), ["b.pt"]], [True, True, False]),
        ([["a.pt"], ("a.pt", 90), ["a.pt"], ("b.pt", 30), ["b.pt"]], [False, False]),
    ],
    ids=["two on purpose", "one of two overwritten", "fewer seeds", "one seed overwritten", "back under another name"],
)
def test_only_weights_whose_file_now_holds_others_are_replaced(requests, expected):
    assert replaced_after(("a.pt", 30), ("b.pt", 60), *requests)[1] == expected


def test_a_file_is_found_again_behind_a_link_and_in_a_project_that_has_moved(monkeypatch):
    save("a.pt", 30)
    Path("last.pt").symlink_to("a.pt")
    manifest, _ = replaced_after(["last.pt"])
    Path("last.pt").unlink()
    Path("last.pt").symlink_to("b.pt")
    assert replaced_after(("b.pt", 60), ["last.pt"], manifest=manifest)[1] == [True, False]
    monkeypatch.chdir(write("moved/backbones/flat.py", NETWORK).parents[1])
    assert replaced_after(("a.pt", 90), ["a.pt"], manifest=manifest)[1] == [True, False]


def test_in_a_folder_of_an_earlier_release_the_weights_that_were_asked_for_last_count():
    save("a.pt", 30)
    plan = planned(methods="ordinary", weights="a.pt", **GIVEN)
    earlier = Manifest(plan.runs)
    assert replaced_after(["a.pt"], manifest=earlier)[1] == [False]
    assert replaced_after(("a.pt", 60), ["a.pt"], manifest=earlier)[1] == [True, False]


def save_folder(folder, seed):
    library = pytest.importorskip("transformers")
    torch.manual_seed(seed)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = library.ViTConfig(**sizes, image_size=16, patch_size=8, num_labels=2)
    library.ViTForImageClassification(config).save_pretrained(folder)
    library.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)


@pytest.mark.slow
def test_a_hugging_face_folder_that_is_replaced_in_place_is_treated_as_a_file_is():
    def shippable(methods):
        (comparison,) = run(methods=methods, backbone="vit", images=photos).comparisons
        assert all(row.done for row in comparison.rows)
        return len(comparison.rows), {row.name: row.spec.model.fit for row in comparison.stored_rows}

    photos = digit_folder("photos", {"a": 0, "b": 1})
    save_folder("vit", 0)
    _, first = shippable("ordinary,max-logit")
    save_folder("vit", 1)
    count, second = shippable("ordinary")
    assert (count, list(second)) == (3, ["ordinary"])
    assert export(Path("out"), Choice("ordinary", force=True), None, Registry()).run.spec.model.fit != first["ordinary"]
    save_folder("vit", 0)
    assert shippable("ordinary") == (3, first)
