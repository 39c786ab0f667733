"""The samples behind a report: which are chosen, and that each is the one that it is said to be."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bench
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.plugins.registry import Registry
from bench.results.view import View
from tests.reports.enlarged import enlarged
from tests.reports.facts import blocks_of
from tests.support import mixed_rows, run


def data_of(results):
    (widget,) = blocks_of(results, "samples")
    return widget.data


def pixels(sample):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(sample["picture"].partition(",")[2]))).convert("L"), float)


def test_each_picture_is_its_samples(small_demo):
    sets = load_pair(Registry().pairs["digits"].plugin, DataFolder.at(None)).sets
    images = [sets[role].samples()[:, ..., 0] for role in ("test", "test-ood:digits-8-9")]
    samples = data_of(small_demo)["samples"]
    assert len(samples) == sum(map(len, images))
    for sample in samples:
        distances = np.abs(images[sample["set"]] - pixels(sample)).mean((1, 2))
        assert distances.argmin() == int(sample["name"].partition("#")[2])


def test_the_counts_at_a_threshold_are_those_of_the_metrics(small_demo):
    data = data_of(small_demo)
    for row in data["selections"]["id-only"]:
        mine = "method == @row['key'] and seed == @row['seed'] and selection == 'id-only'"
        values = small_demo.frame.query(mine).set_index("metric").value
        assert row["accepted"][1][94] / data["counts"][1] == pytest.approx(values["fpr95_id"])
        assert 1 - row["wrong"][99] / data["counts"][0] == pytest.approx(values["accuracy"])


def test_of_large_sets_each_rows_worst_are_chosen_whatever_the_report_shows(small_demo):
    out = enlarged(small_demo, Path("out").absolute(), {"large": 2000}, seeds=1, ood_sets=2, rows=4)
    (comparison,) = bench.load(out).comparisons
    chosen = comparison.examples
    assert (sum(map(len, chosen.places.values())), chosen.depth) == (2400, 50)
    for run_ in (row.stored[0] for row in comparison.rows):
        test, ood = (run_.predictions("paper", role) for role in ("test", "test-ood:other-set-1"))
        confidence = np.where(test.probs.argmax(1) != test.labels, test.probs.max(1), 0)
        assert set(np.argsort(-confidence)[: min(50, np.count_nonzero(confidence))]) <= set(chosen.places["test"])
        assert set(np.argsort(ood.score)[:50]) <= set(chosen.places["test-ood:other-set-1"])
    (fewer,) = bench.Results(out, view=View(rows=["ordinary"], selection="paper")).comparisons
    np.testing.assert_equal(fewer.examples.places, chosen.places)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("{")], ids=["absent", "damaged"])
def test_a_folder_without_previews_shows_names_until_it_is_run_again(small_demo, damage):
    shutil.copytree(small_demo.out, "out")
    (file,) = Path("out/samples").glob("*-previews.json")
    damage(file)
    data = data_of(bench.load("out"))
    assert data["unseen"] == len(data["samples"]) > 0
    assert data_of(run(methods="ordinary", epochs=3))["unseen"] == 0


def test_an_id_that_is_ignored_in_a_later_run_leaves_the_report():
    mixed_rows(200).assign(customer_id=[f"person-{at}" for at in range(200)]).to_csv("rows.csv", index=False)
    options = {"features": "rows.csv", "target": "churn", "methods": "ordinary", "sections": "samples"}
    pages = []
    for role in ("id", "ignore"):
        assert len(run(**options, **{role: "customer_id"}).comparisons) == 1
        pages.append(Path("out/report/index.html").read_text())
    assert ["person-" in each for each in pages] == [True, False]


def shown(model, **sets):
    results = bench.evaluate(model, methods=["ordinary"], quiet=True, **sets)
    results.report("report")
    return data_of(results)["samples"]


def test_in_memory_a_frame_shows_its_cells_under_its_index():
    random = np.random.RandomState(0)
    x = pd.DataFrame({"size": random.randint(99, size=40), "price": random.rand(40)}, [f"s{at}" for at in range(40)])
    y = (x.price > 0.5).to_numpy(int)
    samples = shown(LogisticRegression().fit(x, y), test=(x, y))
    assert {each["name"]: each["cells"] for each in samples} == {
        name: [["size", str(size)], ["price", str(price)]] for name, size, price in x.itertuples()
    }


def test_in_memory_texts_and_images_are_shown():
    texts, labels = [f"{word} number {at}" for at in range(10) for word in ("good", "bad")], [0, 1] * 10
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
    assert [each["text"] for each in shown(model, test=(texts, labels))] == texts
    images = torch.linspace(0, 1, 20)[:, None, None, None].expand(20, 1, 8, 8).clone()
    samples = shown(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2)), test=(images, labels))
    assert [pixels(each).mean() for each in samples] == pytest.approx(np.linspace(0, 255, 20), abs=3)
