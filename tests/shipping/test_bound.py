"""Data on which a bound or a verdict is easily wrong, from the file to the exported model."""

import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import bench
from bench.cli.predict import predict
from bench.plugins.registry import Registry
from bench.shipping.bound import Bound, NoBound
from bench.shipping.classifier import VoidBound
from bench.shipping.verdicts import VERDICTS
from bench.workflows.export import Choice, export
from tests.shipping.populations import FAIR, run_here
from tests.support import ROOT, cli, method_source, noise_bundle, write

REGISTRY = Registry()
QUICK = {"seeds": 1, "epochs": 8, "set": {"lr": 0.03, "dropout.passes": 3}}


def trained(x, y, methods="ordinary", columns=None, **options):
    np.savez("rows.npz", x=x, y=y, **columns or {})
    return run_here(features="rows.npz", methods=methods, **QUICK | options).store.root


def exported(out, row="ordinary", target="model", onnx=False, **choice):
    export(out, Choice(row, **choice), Path(target), REGISTRY, onnx=onnx)
    return bench.load_model(target)


def patterns(random, count, noise=0.1):
    kinds = random.randint(4, size=count)
    return np.eye(4)[kinds], np.where(random.rand(count) < noise, (kinds + random.randint(1, 4, count)) % 4, kinds)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """Rows of five yes/no answers, so that every score is a heap of ties."""
    random, home = np.random.RandomState(0), tmp_path_factory.mktemp("ties")
    x = (random.rand(4000, 5) < 0.5).astype("f4")
    y = (x[:, :3].sum(1) + random.randn(4000) / 2).round().clip(0, 2).astype(int)
    np.savez(home / "rows.npz", x=x[:3000], y=y[:3000])
    run_here(features=home / "rows.npz", out=home / "out", methods="ordinary,lac,knn,mahalanobis,dropout", **QUICK)
    return home / "out", x[3000:], y[3000:]


@pytest.fixture(scope="module")
def fair(tmp_path_factory):
    random, home, population = np.random.RandomState(0), tmp_path_factory.mktemp("fair"), FAIR["OOD traffic"]
    x, _, y, _ = population.draw(random, 3000)
    np.savez(home / "rows.npz", x=x, y=y)
    np.savez(home / "strange.npz", x=population.strangers(random, 6000))
    run_here(features=home / "rows.npz", ood=home / "strange.npz", out=home / "out", methods="mahalanobis", **QUICK)
    return home / "out"


@pytest.mark.parametrize("columns", [None, {"split": np.resize(["train", "train", "val", "test"], 6000)}])
def test_a_table_of_four_patterns_keeps_its_errors(columns):
    out = trained(*patterns(np.random.RandomState(0), 6000), columns=columns)
    assert bench.load(out).comparisons[0].rows[0].mean("accuracy", "id-only") == pytest.approx(0.9, abs=0.02)
    with pytest.raises(NoBound):
        exported(out, max_error=0.08)
    assert exported(out, max_error=0.15).bound == Bound(0.15)


@pytest.mark.parametrize("each", [60, 5])
def test_sources_with_coin_flip_labels_cannot_be_learnt(each):
    accuracies = []
    for seed in range(3):
        random, source = np.random.RandomState(seed), np.arange(30).repeat(each)
        x, y = random.randn(30, 16)[source] + 0.01 * random.randn(len(source), 16), random.randint(2, size=30)[source]
        out = trained(x, y, out=f"out{seed}")
        accuracies.append(bench.load(out).comparisons[0].rows[0].mean("accuracy", "id-only"))
        with pytest.raises(NoBound) as refusal:
            exported(out, max_error=0.02, force=True)
        assert refusal.value.groups_needed > 149 / 0.16
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.25)


def test_the_samples_of_the_bound_choose_no_epoch_seed_or_row_and_test_samples_choose_nothing():
    x, _, y, _ = FAIR["label noise"].draw(np.random.RandomState(0), 3000)
    columns, made = {"split": np.resize(["train", "val", "val", "test"], 3000)}, {}
    for spoilt in ("nothing", "calibration", "test"):
        roles = (
            pd.read_csv(next(Path("nothing/files").glob("*.csv"))) if made else pd.DataFrame(columns=["file", "set"])
        )
        rows = [int(file.rpartition(":")[2]) - 1 for file in roles.file[roles.set == spoilt]]
        out = trained(x, y ^ np.isin(np.arange(3000), rows), "ordinary,energy", columns, out=spoilt, seeds=2, epochs=3)
        made[spoilt] = [json.loads((export(out, Choice(), None, REGISTRY).folder / "model.json").read_text())]
        if spoilt == "calibration":
            with pytest.raises(NoBound):
                export(out, Choice(max_error=0.05), None, REGISTRY)
        else:
            made[spoilt].append(export(out, Choice(max_error=0.05), None, REGISTRY).info.thresholds)
    for key in ("weights_sha256", "thresholds", "row"):
        assert made["nothing"][0][key] == made["calibration"][0][key] == made["test"][0][key]
    assert made["nothing"][1] == made["test"][1]


def test_a_pair_is_bounded_only_on_a_calibration_set():
    for seed, name in enumerate(("train", "test", "more")):
        arrays = noise_bundle(f"data/mine_{name}.npz", 120, classes=2, seed=seed)
        np.savez(
            f"data/mine_{name}.npz",
            **arrays | {"images": (arrays["images"].T // 4 + 150 * arrays["labels"]).T.astype("u1")},
        )
    source = 'from bench import Images, Pair\n\nclass Mine(Pair):\n    name = "mine"\n'
    source += '    train, test = Images("mine", "train"), Images("mine", "test")\n'
    for more, out in (("", "without"), ('    calibration = Images("mine", "more")\n', "with")):
        plugin = write(f"{out}.py", source + more)
        run_here(
            pairs="mine",
            data="data",
            plugins=plugin,
            methods="ordinary",
            backbone="mlp",
            out=out,
            seeds=1,
            epochs=30,
            set={"lr": 0.01},
        )
    with pytest.raises(NoBound):
        exported(Path("without"), max_error=0.05)
    assert exported(Path("with"), max_error=0.05).bound == Bound(0.05)


def test_with_an_ood_share_the_answers_to_strangers_count(fair):
    random, population, found = np.random.RandomState(1), FAIR["OOD traffic"], {}
    known, strange = population.draw(random, 2000)[0], population.strangers(random, 2000)
    for share in (None, 0.5):
        model = exported(fair, "mahalanobis", max_error=0.06, ood_share=share, keep=1)
        right, wrong = (sum(each.verdict == "reliable" for each in model.predict(x)) for x in (known, strange))
        found[share] = wrong / (right + wrong)
        assert right > 900
    assert found[0.5] < 0.06 < found[None]


def test_an_ood_share_needs_a_bound_and_ood_samples(answers):
    with pytest.raises(bench.BenchError):
        Choice(ood_share=0.1)
    with pytest.raises(NoBound):
        exported(answers[0], max_error=0.5, ood_share=0.1)


@pytest.mark.parametrize("row", ["ordinary", "lac", "knn", "mahalanobis"])
def test_tied_samples_get_one_verdict_and_set_in_a_batch_and_alone(answers, row):
    out, x, _ = answers
    model = exported(out, row)
    together, alone = model.predict(x), {each.tobytes(): model.predict(each)[0] for each in np.unique(x, axis=0)}
    for sample, answer in zip(x, together, strict=True):
        assert (answer.verdict, answer.label_set) == (
            alone[sample.tobytes()].verdict,
            alone[sample.tobytes()].label_set,
        )
    assert not model.drift(together).warning


def test_a_stochastic_row_is_judged_by_the_answers_that_it_will_give(answers):
    made = export(answers[0], Choice("dropout"), Path("model"), REGISTRY)
    roles = pd.read_csv(next(answers[0].glob("files/*.csv")))
    rows = [int(file.rpartition(":")[2]) - 1 for file in roles.file[roles.set == "calibration"]][:40]
    given = bench.load_model("model").predict(np.load(answers[0].parent / "rows.npz")["x"][rows])
    np.testing.assert_allclose(
        [each.probs for each in given], made.run.predictions("id-only", "calibration").probs[:40], atol=1e-6
    )


def broken_rows(x):
    rows = np.tile(x[:1], (5, 1))
    rows[1:, 2] = [np.nan, np.inf, -np.inf, 3e38]
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("row", ["ordinary", "lac", "knn", "mahalanobis"])
def test_onnx_gives_the_same_verdicts_and_sets_among_ties_and_calls_broken_rows_unknown(answers, row):
    onnxruntime = pytest.importorskip("onnxruntime")
    out, x, y = answers
    x = np.concatenate([x, broken_rows(x)])
    model, session = exported(out, row, onnx=True), onnxruntime.InferenceSession("model/model.onnx")
    expected, (numbers,) = model.predict(x), session.run(["verdict"], {"x": x})
    assert [VERDICTS[each] for each in numbers] == [each.verdict for each in expected]
    assert numbers[-4:].tolist() == [2] * 4
    if row == "lac":
        (sets,) = session.run(["sets"], {"x": x})
        assert [tuple(np.array(model.classes)[each]) for each in sets] == [each.label_set for each in expected]
        assert sets[np.arange(len(y)), y].mean() > 0.88


def test_a_row_that_is_not_finite_is_unknown_and_spoils_no_other(answers, capsys):
    out, x, _ = answers
    model, rows = exported(out, "mahalanobis"), broken_rows(x)
    pd.DataFrame(rows, columns=model.columns).to_csv("rows.csv", index=False)
    predict(Path("model"), [Path("rows.csv")], "json")
    given = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [each["verdict"] for each in given] == [model.predict(x[0])[0].verdict, *["unknown"] * 4]
    assert [each.verdict for each in model.predict(rows)] == [each["verdict"] for each in given]


def test_a_score_that_overflows_is_unknown_and_a_method_that_reads_its_batch_is_refused():
    x, _, y, _ = FAIR["label noise"].draw(np.random.RandomState(0), 300)
    scores = {
        "overflows": "-(x[:, 1, 0, 0] > 6).float() / (x[:, 1, 0, 0] <= 6)",
        "nosy": "(x - x.mean(0)).abs().sum((1, 2, 3))",
    }
    for name, score in scores.items():
        write(f"methods/{name}.py", method_source(name, predict=f"Prediction.from_logits(net(x)).with_score({score})"))
    out = trained(x, y, list(scores))
    export(out, Choice("overflows"), Path("model"), Registry())
    answers = bench.load_model("model").predict(np.array([[4, 0, 0, 0, 0, 0], [4, 7, 0, 0, 0, 0]]))
    assert [each.verdict == "unknown" for each in answers] == [False, True]
    with pytest.raises(bench.BenchError):
        export(out, Choice("nosy"), Path("other"), Registry())
    assert not Path("other").exists()


def test_an_earlier_export_is_kept_with_its_bound_its_graph_and_its_edits(fair):
    exported(fair, "mahalanobis", max_error=0.05, ood_share=0.1)
    for name in ("model.onnx", "notes.txt", "README.md"):
        write(f"model/{name}", f"my own {name}")
    before = {file.name: file.read_bytes() for file in Path("model").iterdir()}
    assert json.loads(before["model.json"])["bound"]["max_error"] == 0.05
    assert exported(fair, "mahalanobis").bound is None
    assert Path("model/notes.txt").read_bytes() == before.pop("notes.txt")
    assert {file.name: file.read_bytes() for file in Path("model-earlier-1").iterdir()} == before
    assert bench.load_model("model-earlier-1").bound == Bound(0.05, 0.1)
    exported(fair, "mahalanobis")
    assert sorted(path.name for path in Path().iterdir()) == ["model", "model-earlier-1"]


def test_a_bound_is_void_once_a_threshold_is_edited_or_if_an_earlier_release_gave_it(fair, capsys, recwarn):
    exported(fair, "mahalanobis", max_error=0.05)
    stored = json.loads(Path("model/model.json").read_text())
    stored["thresholds"]["unknown"] *= 2
    Path("model/model.json").write_text(json.dumps(stored))
    with pytest.warns(VoidBound):
        assert bench.load_model("model").bound is None
    old = Path(shutil.copytree(ROOT / "tests/formats/export-2-bound", "old"))
    with pytest.warns(VoidBound):
        bench.load_model(old)
    predict(old, [old / "samples.csv"], "csv")
    assert capsys.readouterr().err.count("warning: ") == 1
    recwarn.clear()
    bench.load_model(ROOT / "tests/formats/export-2")
    assert not [each for each in recwarn if each.category is VoidBound]


def test_an_export_that_cannot_be_written_is_one_error_and_leaves_the_earlier_one(fair):
    exported(fair, "mahalanobis")
    before = load_file("model/weights.safetensors").keys()

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    status, output = cli(
        "export", fair, "--out", "model", "--keep", 0.9, preexec_fn=little_room, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert (status, output.count("error:")) == (2, 1)
    assert ([path.name for path in Path().iterdir()], load_file("model/weights.safetensors").keys()) == (
        ["model"],
        before,
    )
