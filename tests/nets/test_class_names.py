"""A given network's outputs are matched with the user's classes by name."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import bench
from bench.planning.given_heads import outputs_by_name
from bench.tasks.given import Adopt
from tests.nets.given import GIVEN, given, listed, pixels, plain_logits
from tests.support import clusters, derived, digit_folder, head_only, planned, run, scores, vectors, write

NETWORK = """
from torch import nn
from bench import Network

class Flat(Network):
    name, image_size, mean, std = "flat", 8, (0,), (1,)

    def build(self, outputs):
        return nn.Sequential(nn.Flatten(), nn.Linear(64, outputs))
"""


def test_names_match_in_any_spelling_unless_they_are_ambiguous():
    names = ["tabby, tabby cat", "Sea_Lion", "crane", "crane", "A", "a"]
    assert outputs_by_name(["tabby cat", "sea lion", "crane", "a", "dog"], names) == {
        "tabby cat": 0,
        "sea lion": 1,
        "a": 5,
    }


def test_a_checkpoints_own_names_order_its_outputs_and_none_is_dropped():
    write("backbones/flat.py", NETWORK)
    digit_folder("photos", {"zero": 0, "one": 1, "two": 2})
    weights = {"1.weight": torch.randn(4, 64, generator=torch.Generator().manual_seed(0)), "1.bias": torch.arange(4.0)}
    torch.save({"model": weights, "class_to_idx": {"Two": 0, "nine": 1, "zero": 2, "one": 3}}, "best.pt")
    options = {"images": "photos", "backbone": "flat", "weights": "best.pt", "methods": "ordinary"}
    results = run(**options)
    files = pd.read_csv(next(results.out.glob("files/*.csv"))).query("set == 'test'").file
    x = torch.tensor(np.stack([np.asarray(Image.open(file)).ravel() for file in files])) / 255
    expected = (x @ weights["1.weight"].T + weights["1.bias"])[:, [1, 3, 0, 2]].softmax(1)
    np.testing.assert_allclose(results.runs[0].predictions("id-only").probs, expected, atol=1e-5)
    digit_folder("photos", {"three": 3})
    with pytest.raises(bench.BenchError, match=r"three.*Two, nine, zero and one"):
        planned(**options)


def twelve_classes(names, order, **beside):
    """Class k lights row k % 4 and column k // 4, and the network has it on the output `order[k]`."""
    write("backbones/flat.py", NETWORK)
    random, patterns, lines = np.random.RandomState(0), np.zeros((12, 8, 8)), []
    Path("photos").mkdir()
    for k, name in enumerate(names):
        patterns[k, k % 4], patterns[k, :, k // 4] = 1, 1
        for number in range(12 if name else 0):
            noisy = 100 * patterns[k] + random.randint(156, size=(8, 8))
            Image.fromarray(noisy.astype(np.uint8)).save(f"photos/{k}-{number}.png")
            lines.append({"file": f"{k}-{number}.png", "label": name})
    pd.DataFrame(lines).to_csv("labels.csv", index=False)
    weight = torch.tensor(patterns, dtype=torch.float32).flatten(1)[np.argsort(order)]
    torch.save({"model": {"1.weight": weight, "1.bias": torch.zeros(12)}, **beside}, "best.pt")
    return weight, {"images": "photos", "labels": "labels.csv", "backbone": "flat", "weights": "best.pt"}


@pytest.mark.parametrize("form", ["{}", "class{}", "{}.5"])
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("sorted_as_text", [False, True])
def test_unnamed_outputs_have_the_order_that_the_networks_answers_show(form, start, sorted_as_text):
    names = [form.format(start + k) for k in range(12)]
    order = [sorted(names).index(name) for name in names] if sorted_as_text else range(12)
    plan = planned(methods="ordinary", **twelve_classes(names, order)[1])
    (outputs,) = (job.task.outputs or range(12) for job in plan.jobs if isinstance(job.task, Adopt))
    assert dict(zip(plan.data[0].class_names, outputs, strict=True)) == dict(zip(names, order, strict=True))


def test_labels_0_to_11_give_the_networks_own_accuracy():
    weight, options = twelve_classes(list(map(str, range(12))), range(12))
    results = run(methods="ordinary", **options)
    test, made = listed(results), results.runs[0].predictions("id-only")
    right = (pixels(test.file).flatten(1) @ weight.T).argmax(1).numpy() == test["class"].astype(int)
    assert (made.probs.argmax(1) == made.labels).mean() == right.mean() > 0.9


def test_a_head_for_two_classes_is_not_reused_as_one_for_twelve():
    options = twelve_classes(["a", "b"], range(12), classes=list("abcdefghijkl"))[1]
    alone, beside = (planned(methods=each, **options).runs[0].model for each in ("edl", "edl,ordinary"))
    assert (alone.classes, beside.classes) == (2, 12)
    assert alone.fit != beside.fit


def test_the_rows_that_need_samples_of_every_class_are_refused_by_name():
    options = twelve_classes(["a", "b"], range(12), classes=list("abcdefghijkl"))[1]
    info = planned("post-hoc", **options).data[0]
    assert info.class_names == list("abcdefghijkl")
    assert set(info.left_out) - {"gram", "rankfeat", "mahalanobis-layers"} == {"openmax"}
    with pytest.raises(bench.BenchError, match="'openmax'"):
        planned(methods="openmax", **options)


@pytest.mark.slow
@pytest.mark.parametrize("grid", ["post-hoc", "own", "calibration", "one-network"])
def test_every_row_and_section_copes_with_classes_that_have_no_sample(grid):
    module = given("plain", 12, classes=list("lkjihgfedcba"))
    digit_folder("photos", {"a": 0, "b": 1}, count=40)
    results = run(grid, ood=digit_folder("other", {"x": 5}), sections=None, **GIVEN)
    assert set(results.frame.status) == {"done"}
    assert set(results.runs[0].data.left_out) >= ({"openmax"} if grid == "post-hoc" else set())
    (ordinary,) = (each for each in results.runs if each.spec.row == "ordinary")
    expected = plain_logits(module, pixels(listed(results).file)).softmax(1).flip(1)
    np.testing.assert_allclose(ordinary.predictions("id-only").probs, expected, atol=1e-5)


@pytest.mark.slow
def test_every_row_and_section_copes_with_logits_of_classes_that_have_no_sample():
    random, labels = np.random.RandomState(0), np.arange(400) % 2
    logits = random.randn(400, 4) + 2 * np.eye(4)[labels + 1]
    table = pd.DataFrame(logits, columns=[f"logit_{name}" for name in "abcd"])
    table.assign(x=random.randn(400) + labels, label=np.array(["b", "c"])[labels]).to_csv("known.csv", index=False)
    (table[:60] / 3).assign(x=random.randn(60) + 5).to_csv("other.csv", index=False)
    for grid in ("post-hoc", "calibration", "own"):
        results = run(grid, features="known.csv", ood="other.csv", sections=None if grid == "own" else "poster")
    assert set(results.frame.status) == {"done"}
    assert {each.predictions("id-only").probs.shape[1] for each in results.runs} == {4}


@pytest.mark.parametrize("method", ["mahalanobis", "mahalanobis_unit", "rmds", "gmm"])
def test_a_class_without_samples_is_no_gaussian_at_the_origin(method):
    model, train, _, others = clusters(classes=3, size=20, width=8)
    wider = head_only(torch.cat([torch.zeros(2, 8), model.net.head.weight]))
    near_origin = vectors(others.stored[:, 0, 0] / 100)
    expected = scores(derived(method, model, train), near_origin)
    np.testing.assert_allclose(
        scores(derived(method, wider, replace(train, labels=train.labels + 2)), near_origin), expected
    )


@pytest.mark.slow
def test_a_hugging_face_folder_is_matched_by_its_labels():
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], id2label={0: "Zero", 1: "One"})
    (model := transformers.ResNetForImageClassification(config).eval()).save_pretrained("mine")
    (steps := transformers.ViTImageProcessor(size={"height": 32, "width": 32})).save_pretrained("mine")
    digit_folder("photos", {"zero": 0, "one": 1})
    results = run(images="photos", backbone="hf/mine", methods="ordinary")
    files = pd.read_csv(next(results.out.glob("files/*.csv"))).query("set == 'test'").file
    with torch.no_grad():
        logits = model(**steps([Image.open(file).convert("RGB") for file in files], return_tensors="pt")).logits
    np.testing.assert_allclose(results.runs[0].predictions("id-only").probs, logits.softmax(1).flip(1), atol=2e-3)
