"""Classifiers of every kind, and their exports."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import bench
from bench import BenchError, Derived, Detector, Prediction
from bench.shipping.bound import NoBound
from tests.live.helpers import assert_close, energy, evaluate
from tests.support import cli


class Wrapped(nn.Module):
    def __init__(self, net, after, head=None):
        super().__init__()
        self.net, self.head, self.after = net[:-1], head or net[-1], after

    def forward(self, x):
        features = self.net(x).squeeze()
        return self.after(self.head(features), features)


class Viewing(nn.Sequential):
    def forward(self, x):
        for layer in self:
            x = x.view(len(x), -1) if isinstance(layer, nn.Flatten) else layer(x)
        return x


class Hooked(nn.Module):
    """It changes its input, and keeps its features with a hook."""

    def __init__(self, net):
        super().__init__()
        self.net, self.seen = net, {}
        net[-2].register_forward_hook(lambda *call: self.seen.update(features=call[2]))

    def forward(self, x):
        x += 1
        return self.net(x - 1), self.seen.pop("features")


class Cosine(nn.Linear):
    def forward(self, x):
        return 8 * nn.functional.normalize(x, dim=-1) @ self.weight.T


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.out = nn.Embedding(40, 8), nn.Linear(8, 3)
        self.embedding.weight.data[:30, :3] += 3 * torch.eye(3).repeat_interleave(10, 0)
        self.out.weight.data = 2 * torch.eye(3, 8)

    def pooled(self, tokens, mask):
        return (self.embedding(tokens) * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)

    def forward(self, tokens, mask=None, labels=None):
        assert labels is None
        return {"logits": self.out(self.pooled(tokens, mask))}


def collate(samples):
    tokens = [each for each, _ in samples]
    padded, mask = (pad_sequence(each, True) for each in (tokens, list(map(torch.ones_like, tokens))))
    return {"input_ids": padded, "mask": mask, "labels": torch.tensor([label for _, label in samples])}


def texts(count, seed, classes=(0, 1, 2)):
    random = np.random.RandomState(seed)
    labels = random.choice(classes, count)
    return [(torch.tensor(10 * k + random.randint(10, size=random.randint(5, 12))), k) for k in labels]


def tagging():
    torch.manual_seed(0)
    sets = {name: texts(100, seed) for seed, name in enumerate(("train", "val", "test"))} | {"ood": texts(50, 4, [3])}
    return Tagger(), {name: DataLoader(each, 16, True, collate_fn=collate) for name, each in sets.items()}


def weight_normed(net):
    with pytest.warns(FutureWarning):
        nn.utils.weight_norm(net[-1])
    return net


@pytest.mark.parametrize(
    "change",
    [
        lambda net: Wrapped(net, lambda logits, features: (features, logits)),
        lambda net: Wrapped(net, lambda logits, _: logits.log_softmax(-1)),
        lambda net: Viewing(*net),
        lambda net: nn.DataParallel(net.double()),
        weight_normed,
        Hooked,
    ],
)
def test_the_head_is_found_by_running_the_model(digits, change):
    rows, sets = ["energy", "vim", "odin"], {"train": digits.train, "test": [each[:257] for each in digits.test]}
    ours, plain = evaluate(change(copy.deepcopy(digits.model)), rows, **sets), evaluate(digits.model, rows, **sets)
    for row in rows:
        assert_close(ours.predictions(row).score, plain.predictions(row).score, 1e-3)


def test_what_a_model_lacks_leaves_rows_out(digits):
    def rows(model):
        return set(evaluate(model, None, train=digits.train, test=digits.test).table().index)

    cosine = rows(Wrapped(digits.model, lambda logits, _: logits, Cosine(24, 6)))
    assert {"knn", "energy"} <= cosine and not {"vim", "dice"} & cosine
    with pytest.warns((DeprecationWarning, FutureWarning)):
        scripted = rows(torch.jit.trace(digits.model, digits.test[0]))
    assert {"energy", "openmax"} <= scripted and not {"knn", "ash"} & scripted


def test_a_model_that_cannot_be_judged_is_refused(digits):
    noisy = Wrapped(digits.model, lambda logits, _: logits)
    noisy.net.append(nn.BatchNorm1d(24, track_running_stats=False))
    several = Wrapped(digits.model, lambda logits, features: (logits, features[..., :1] * 2))
    for model in (noisy, nn.Sequential(digits.model, nn.Softmax(1)), several):
        with pytest.raises(BenchError):
            evaluate(model, test=digits.test)
    assert evaluate(several, test=digits.test, head="head").table().accuracy.item() > 0.9


def test_sequences_and_one_logit():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn, self.out = nn.GRU(3, 5, batch_first=True), nn.Linear(5, 1)

        def forward(self, x):
            return self.out(self.rnn(x)[1][0]).squeeze(1)

    class Loudness(Derived):
        name = "loudness"

        def predict(self, basis, x):
            return Prediction.from_logits(basis.logits(x)).with_score(x.abs().sum((1, 2, 3)))

    model, x, y = Reader(), torch.randn(80, 7, 3), torch.arange(80) % 2
    results = evaluate(model, [Loudness, "ae-dnn-syn"], train=(x + 1, y), test=(x, y), set={"epochs": 1})
    assert_close(results.predictions("loudness").probs[:, 1], model(x).sigmoid().detach())
    assert_close(results.predictions("loudness").score, x.abs().sum((1, 2)))
    tagger, sets = tagging()
    with pytest.raises(BenchError, match="loudness"):
        evaluate(tagger, Loudness, **sets)


def test_token_batches_of_any_length_and_their_export():
    model, sets = tagging()
    results = evaluate(model, ["energy", "knn", "edl"], **sets, set={"epochs": 30, "lr": 0.01})
    whole = collate(sets["test"].dataset)
    assert_close(results.predictions("energy").score, energy(model(whole["input_ids"], whole["mask"])["logits"]))
    as_tuples = evaluate(model, test=(whole["input_ids"], whole["mask"], whole["labels"]))
    assert_close(as_tuples.predictions("energy").score, results.predictions("energy").score)
    assert results.table().auroc["knn"] > 0.9 and results.table().accuracy["edl"] > 0.9
    for row in ("knn", "edl"):
        for shipped in (results.export(row, method=row), bench.load_model(row, Tagger())):
            assert_close([each.score for each in shipped.predict(whole)], results.predictions(row).score)


def test_a_decoder_behind_a_wrapper_gets_its_mask_and_has_features():
    class Decoder(Tagger):
        def forward(self, input_ids, attention_mask=None):
            last = -1 if attention_mask is None else attention_mask.sum(1) - 1
            return self.out(self.embedding(input_ids).cumsum(1))[torch.arange(len(input_ids)), last]

    class Wrapper(nn.Sequential):
        def forward(self, *args, **kwargs):
            return self[0](*args, **kwargs)

    def padded(samples, length):
        batch = collate(samples)
        tokens, mask = (nn.functional.pad(batch[name], (0, length)) for name in ("input_ids", "mask"))
        return {"input_ids": (tokens + 7 * (1 - mask)).tolist(), "attention_mask": mask, "labels": batch["labels"]}

    model, test = Decoder(), padded(texts(40, 0), 0)
    results = evaluate(Wrapper(model), ["energy", "knn"], train=padded(texts(40, 1), 0), test=test)
    assert_close(
        results.predictions("energy").score, energy(model(torch.tensor(test["input_ids"]), test["attention_mask"]))
    )
    with pytest.raises(BenchError, match="40"):
        evaluate(model, val=padded(texts(40, 0), 3), test=test)


def test_a_module_gets_a_tables_columns_by_name():
    x, model = pd.DataFrame({"a": np.arange(40.0), "b": np.arange(40) % 3 == 0}), nn.Linear(2, 2)
    results = evaluate(model, val=(x[:20], x.b[:20]), test=(x[20:][["b", "a"]], x.b[20:]))
    assert_close(results.predictions("energy").score, energy(model(torch.tensor(x[20:].to_numpy(np.float32)))))


@pytest.fixture(scope="module")
def people():
    random = np.random.RandomState(0)
    x = pd.DataFrame({"age": random.randn(900), "town": random.choice(["a", "b", "c"], 900)}, index=np.arange(900) + 50)
    y = pd.Series(np.where(x.age + (x.town == "a") + 0.3 * random.randn(900) > 0.3, "yes", "no"), x.index)
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestClassifier(20, random_state=0)).fit(x[:300], y[:300])
    return model, {"val": (x[300:700], y[300:700]), "test": (x[700:], y[700:])}


def test_a_pipeline_gets_the_rows_that_need_only_probabilities(people):
    model, sets = people
    results, (x, y) = evaluate(model, None, **sets), sets["test"]
    calibrators = {"temperature-scaling", "vector-scaling", "dirichlet-calibration", "isotonic", "histogram-binning"}
    assert set(results.table().index) == {
        "ordinary",
        "entropy",
        "gen",
        "kl-matching",
        "lac",
        "aps",
        "raps",
        *calibrators,
    }
    made = results.predictions("ordinary")
    assert_close(made.probs, model.predict_proba(x), 1e-6)
    assert model.classes_[made.labels].tolist() == y.tolist() and made.ids.tolist() == x.index.tolist()
    answers = results.export(method="isotonic").predict(x)
    assert_close([each.probs for each in answers], results.predictions("isotonic").probs)
    assert bench.load_model("model", pickle.loads(pickle.dumps(model))).predict(x) == answers
    for other in (
        copy.deepcopy(model).fit(x, y),
        copy.deepcopy(model).set_params(randomforestclassifier__max_depth=1),
        nn.Linear(2, 2),
        None,
    ):
        with pytest.raises(BenchError):
            bench.load_model("model", other)


def test_texts_and_labels_that_are_numbers_but_no_places():
    words, labels = (
        [f"{'good' if at % 2 else 'bad'} film {at}" for at in range(90)],
        [7 - 2 * (at % 2) for at in range(90)],
    )
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(words[:30], labels[:30])
    results = evaluate(
        model, "entropy", val=(words[30:60], labels[30:60]), test=(words[60:], labels[60:]), ood=["a b", "cd"]
    )
    assert results.table().accuracy.item() == results.table().auroc.item() == 1
    assert [each.label for each in results.export(method="entropy").predict("good")] == ["5"]


def test_an_export_is_loaded_with_its_module_and_holds_no_sample(digits):
    scale = [1.0]

    class Length(Detector):
        name = "length"
        p: int = 2

        def score(self, basis, features, logits):
            return -scale[0] * features.norm(self.p, dim=1)

    results, (x, _) = evaluate(digits.model, ["odin", Length, Length(p=1)], **digits.sets), digits.test
    fresh = copy.deepcopy(digits.model)
    fresh.apply(lambda layer: getattr(layer, "reset_parameters", lambda: None)())
    results.export("odin", method="odin")
    answers = bench.load_model("odin", fresh).predict(x)
    assert_close([each.score for each in answers], results.predictions("odin").score, 1e-7)
    assert all(
        each.shape[1:] != x.shape[1:] or each.min() >= 0 for each in load_file("odin/weights.safetensors").values()
    )
    shipped = results.export("length", method=Length(p=1))
    assert_close(shipped.predict(x[0])[0].score, -digits.model[:-1](x[:1]).sum().item())
    assert shipped.predict(x[:1] * torch.nan)[0].verdict == "unknown"
    assert bench.load_model("length", fresh, plugins=Length).predict(x[0]) == shipped.predict(x[0])
    fresh[7], scale[0] = nn.GELU(), 2.0
    faults = [
        lambda: bench.load_model("odin", fresh),
        lambda: bench.load_model("length", digits.model),
        lambda: bench.load_model("length", digits.model, plugins=[Length]),
        lambda: results.export("changed", method="length [p=2]"),
        lambda: results.export("which", method="length"),
        lambda: shipped.predict(x[:, :, :4]),
    ]
    for fault in faults:
        with pytest.raises(BenchError):
            fault()
    assert cli("predict", "odin", ".")[0] == 2


def test_a_bound_rests_on_samples_that_chose_nothing(digits):
    def bounded(folder, test=digits.test, **given):
        results = evaluate(digits.model, ["temperature-scaling", "knn"], train=digits.train, test=test, **given)
        shipped = results.export(folder, method="temperature-scaling", max_error=0.05)
        return shipped, load_file(f"{folder}/weights.safetensors"), json.loads(Path(folder, "model.json").read_text())

    shipped, tensors, info = bounded("whole", val=digits.val)
    assert shipped.bound.max_error == 0.05
    assert {len(each) for name, each in tensors.items() if name.startswith("validation:") and each.numel() > 3} == {130}
    x, y = digits.test
    assert bounded("wrong", (x, y.roll(1)), val=digits.val)[2]["thresholds"] == info["thresholds"]
    (x, y), val = digits.val, tuple(each[:100] for each in digits.val)
    assert bounded("given", val=val, calibration=(x[100:], y[100:]))[0].bound
    with pytest.raises(NoBound):
        bounded("noisy", val=val, calibration=(x[100:], y[100:].roll(1)))
    with pytest.raises(NoBound):
        bounded("copies", val=(x[:20].repeat(20, 1, 1, 1), y[:20].repeat(20)))
    with pytest.raises(NoBound):
        bounded("named", val={"x": x[:20].repeat(20, 1, 1, 1), "y": y[:20].repeat(20), "group": torch.arange(400)})
    grouped = [{"x": x[rows], "y": y[rows], "group": torch.arange(195)} for rows in (slice(195), slice(195, None))]
    with pytest.raises(BenchError, match="195"):
        bounded("relatives", val=grouped[0], calibration=grouped[1])
    seen = evaluate(digits.model, **digits.sets, calibration=tuple(map(torch.clone, digits.train)))
    partly = tuple(torch.cat([own, each[:40]]) for own, each in zip(digits.val, digits.train, strict=True))
    with pytest.raises(BenchError, match="40"):
        bounded("partly", val=partly)
    with pytest.raises(BenchError, match="400"):
        seen.export("seen", max_error=0.05)


@pytest.mark.slow
def test_onnx_needs_no_module(digits):
    onnxruntime = pytest.importorskip("onnxruntime")

    def scores(folder, **inputs):
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
        return session.run(["score"], {name: each.numpy() for name, each in inputs.items()})[0]

    results = evaluate(digits.model, ["knn", "edl"], **digits.sets, set={"epochs": 5})
    for row in ("knn", "edl"):
        results.export(row, method=row, onnx=True, force=True)
        assert_close(scores(row, x=digits.test[0]), results.predictions(row).score, 1e-4)
    model, sets = tagging()
    results, whole = evaluate(model, "vim", **sets), collate(sets["test"].dataset)
    results.export("tokens", method="vim", onnx=True)
    longer = {name: nn.functional.pad(whole[name], (0, 9)) for name in ("input_ids", "mask")}
    assert_close(scores("tokens", **longer), results.predictions("vim").score, 1e-3)


@pytest.mark.slow
def test_a_hugging_face_classifier_with_its_collator():
    transformers, onnxruntime = pytest.importorskip("transformers"), pytest.importorskip("onnxruntime")
    sizes = {"vocab_size": 40, "dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 2, "initializer_range": 0.5}
    config = transformers.DistilBertConfig(**sizes, id2label=dict(enumerate("abc")))
    model = transformers.DistilBertForSequenceClassification(config)
    tokenizer = transformers.BertTokenizer(vocab={"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "[MASK]": 4})
    collator = transformers.DataCollatorWithPadding(tokenizer)
    sets = {
        name: DataLoader([{"input_ids": x.tolist(), "label": k} for x, k in texts(60, seed)], 16, collate_fn=collator)
        for seed, name in enumerate(("train", "val", "test"))
    }
    results, whole = evaluate(model, ["energy", "knn"], **sets), collator(sets["test"].dataset)
    assert model.training
    assert_close(results.predictions("energy").score, energy(model.eval()(**whole).logits), 1e-4)
    assert results.export(method="knn", onnx=True, force=True).classes == list("abc")
    fed = {name: whole[name].numpy() for name in ("input_ids", "attention_mask")}
    (scores,) = onnxruntime.InferenceSession("model/model.onnx").run(["score"], fed)
    assert_close(scores, results.predictions("knn").score, 1e-3)
