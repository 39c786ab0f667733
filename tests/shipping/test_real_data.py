"""The bound and the warning of drift on real data, with the default rows and recipe. `-s` prints the figures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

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
    known, fresh = (
        pd.read_csv(tables / f"adult_{name}.csv.gz", header=None, skipinitialspace=True, comment="|").add_prefix("x")
        for name in ("train", "test")
    )
    encoded = pd.get_dummies(pd.concat([known, fresh]).drop(columns="x14"), dtype=int)
    encoded[: len(known)].assign(label=known.x14).to_csv("adult.csv", index=False)
    results, random = run(features="adult.csv", **DEFAULTS), np.random.RandomState(0)
    copies = sum(len(pd.read_csv(file)) for file in results.out.glob("near-copies/*.csv")) / len(known)
    print(f"{copies:.2%} are near-copies")
    assert copies < 0.02
    for row in results.comparisons[0].rows:
        model = shipped(results, method=row.name)[1]
        answers = model.predict(encoded[len(known) :])
        for size in (100, 1000, 5000):
            batches = ([answers[each] for each in random.permutation(len(answers))[:size]] for _ in range(100))
            warned = np.mean([bool(model.drift(each).warning) for each in batches])
            print(f"{row.name}: {warned:.0%} of the batches of {size} warn")
            assert warned <= 0.05


@torch.no_grad()
def embedded(texts):
    transformers = pytest.importorskip("transformers")
    name, order = "sentence-transformers/all-MiniLM-L6-v2", np.argsort([len(each) for each in texts])
    tokenizer, encoder = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
    vectors = torch.empty(len(texts), 384)
    for rows in np.array_split(order, len(texts) // 128):
        tokens = tokenizer([texts[row] for row in rows], padding=True, return_tensors="pt")
        vectors[rows] = (encoder(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(1)
    return torch.nn.functional.normalize(vectors).numpy()


def test_on_clincs_whole_test_set_the_bound_holds_with_its_share_of_out_of_scope_queries(tables):
    data = json.loads((tables / "clinc150_data_full.json").read_text())
    texts, y, split = map(
        np.array, zip(*((*each, name) for name, lines in data.items() for each in lines), strict=True)
    )
    x, known, tested = embedded(texts.tolist()), y != "oos", np.char.endswith(split, "test")
    np.savez("clinc.npz", x=x[known], y=y[known], split=split[known])
    np.savez("strange.npz", x=x[~known & ~tested])
    results = run(features="clinc.npz", val_ood="strange.npz", methods="ordinary,energy,knn", **DEFAULTS)
    for share in (None, 0.182):
        row, model = shipped(results, max_error=0.04, ood_share=share)
        accepted, wrong = accepted_and_wrong(model, x[tested], y[tested])
        print(f"{row}, --ood-share {share}: it accepts {accepted:.1%} of all queries, with {wrong:.2%} wrong")
    assert (accepted >= 0.3, wrong <= 0.04) == (True, True)
