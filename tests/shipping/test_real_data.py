"""The bound and the warning of drift on real data, with the default rows and recipe. `-s` prints the figures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bench
from bench.plugins.registry import Registry
from bench.workflows.export import Choice, export
from tests.support import run

pytestmark = pytest.mark.slow
DEFAULTS = {"seeds": None, "epochs": None}


def shipped(results, **choice):
    made = export(results.out, Choice(**choice), Path("model"), Registry())
    return made.run.spec.row, bench.load_model("model")


def accepted_and_wrong(model, x, labels):
    answers = model.predict(x)
    wrong = [
        each.label != str(label) for each, label in zip(answers, labels, strict=True) if each.verdict == "reliable"
    ]
    return len(wrong) / len(x), np.mean(wrong)


def test_on_pooled_mnist_a_bound_of_one_percent_accepts_four_in_five(real_data):
    def pooled(name):
        bundle = np.load(real_data / f"mnist_{name}.npz")
        return bundle["images"].reshape(-1, 14, 2, 14, 2).mean((2, 4)).reshape(-1, 196), bundle["labels"]

    x, y = pooled("train")
    np.savez("mnist.npz", x=x[:30_000], y=y[:30_000])
    row, model = shipped(run(features="mnist.npz", **DEFAULTS), max_error=0.01)
    accepted, wrong = accepted_and_wrong(model, x[30_000:], y[30_000:])
    print(f"{row}: of {len(x) - 30_000:,} fresh images it accepts {accepted:.1%}, with {wrong:.2%} wrong")
    assert (accepted >= 0.8, wrong <= 0.01) == (True, True)


def test_adults_rows_are_other_people_and_fresh_ones_are_no_drift(tables):
    names = [f"x{number}" for number in range(15)]
    results = run(features=tables / "adult_train.csv.gz", columns=names, target="x14", **DEFAULTS)
    random = np.random.RandomState(0)
    copies = sum(len(pd.read_csv(file)) for file in results.out.glob("near-copies/*.csv")) / 32_561
    print(f"{copies:.2%} are near-copies")
    assert copies < 0.02
    for row in results.comparisons[0].rows:
        model = shipped(results, method=row.name)[1]
        answers = model.predict(tables / "adult_test.csv.gz", on_skip=print)
        for size in (100, 1000, 5000):
            batches = ([answers[each] for each in random.permutation(len(answers))[:size]] for _ in range(500))
            warned = np.mean([bool(model.drift(each).warning) for each in batches])
            print(f"{row.name}: {warned:.1%} of the batches of {size} warn")
            assert warned <= 0.05


def test_on_clincs_whole_test_set_the_bound_holds_with_its_share_of_out_of_scope_queries(tables):
    pytest.importorskip("transformers")
    Path("data/clinc150").mkdir(parents=True)
    lists = json.loads(
        shutil.copyfile(tables / "clinc150_data_full.json", Path("data/clinc150/data_full.json")).read_text()
    )
    texts, labels = zip(*lists["test"], *lists["oos_test"], strict=True)
    results = run("text", pairs="clinc150", data="data", **DEFAULTS)
    for share in (None, 0.182):
        row, model = shipped(results, max_error=0.04, ood_share=share)
        accepted, wrong = accepted_and_wrong(model, texts, labels)
        print(f"{row}, --ood-share {share}: it accepts {accepted:.1%} of all queries, with {wrong:.2%} wrong")
    assert (accepted >= 0.3, wrong <= 0.04) == (True, True)
