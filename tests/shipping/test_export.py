"""From a folder of images to verdicts on new ones."""

import csv
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest

import bench
from bench.config.grid import load_grid
from bench.core.predictions import Predictions
from bench.plugins.registry import Registry
from bench.shipping.verdicts import VERDICTS, fit_thresholds, verdicts
from bench.workflows.export import Choice, export
from tests.support import cli, digit_folder, method_source, run, write

ROWS = ("ae-dnn-syn", "dropout", "knn", "mine")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("own")
    images = digit_folder(home / "my photos", {"=zéro": 0, "one|two": 1, "seven": 7, "<four>": 4}, count=60)
    plugin = write(home / "mine.py", method_source("mine"))
    options = {"images": images, "hold_out": "<four>", "plugins": plugin, "set": {"dropout.passes": 3, "knn.k": 3}}
    return run(out=home / "out", methods=ROWS, seeds=2, epochs=10, **options)


def exported(trained, row, target="model", onnx=False, **choice):
    registry = Registry([trained.out.parent / "mine.py"])
    return export(trained.out, Choice(row, **choice), Path(target).absolute(), registry, onnx=onnx)


def files_of(results, role):
    lines = pd.read_csv(next(results.out.glob("files/*.csv")))
    return lines[lines.set == role].file.tolist()


def test_in_a_new_process_the_model_gives_the_stored_test_predictions(trained):
    shutil.copytree(trained.out, "out")
    status, output = cli("export", "out", "--method", "AE_DNN_syn")
    seeds = [each for each in trained.runs if each.spec.row == "ae-dnn-syn"]
    best = min(seeds, key=lambda each: min(epoch["val_nll"] for epoch in each.fit["history"]))
    assert status == 0
    assert f"Exported seed {best.spec.seed}. Use it with: bench predict out/exports/ae-dnn-syn" in output
    shutil.move("out/exports/ae-dnn-syn", "model")
    shutil.rmtree("out")
    assert {file.name for file in Path("model").iterdir()} == {"README.md", "model.json", "weights.safetensors"}
    fit = trained.out / best.spec.model.fit
    for folder in (Path("model"), fit):
        assert len({file.stat().st_mode for file in folder.iterdir()}) == 1
    assert cli("predict", "model", *files_of(trained, "test"), "--format", "json", "--out", "new.json")[0] == 0
    answers = json.loads(Path("new.json").read_text())
    stored = best.predictions("id-only")
    np.testing.assert_allclose([list(each["probs"].values()) for each in answers], stored.probs, atol=1e-6)
    np.testing.assert_allclose([each["epistemic"] for each in answers], stored.epistemic, rtol=1e-5)
    assert np.mean([each["class"] == Path(each["file"]).parent.name for each in answers]) > 0.9


def test_a_derived_row_gives_its_stored_predictions_too(trained):
    stored = exported(trained, "knn").run.predictions("id-only")
    answers = bench.load_model("model").predict(files_of(trained, "test"))
    np.testing.assert_allclose([each.score for each in answers], stored.score, rtol=1e-6)


def test_a_stochastic_answer_does_not_depend_on_its_company_and_leaves_the_callers_generator(trained):
    stored, state = exported(trained, "dropout").run.predictions("id-only"), torch.get_rng_state()
    model, files = bench.load_model("model"), files_of(trained, "test")
    answers = model.predict(files)
    assert model.predict(files[::-2]) == answers[::-2]
    assert np.mean([each.score for each in answers]) == pytest.approx(stored.score.mean(), abs=0.05)
    assert torch.equal(state, torch.get_rng_state())


def test_a_threshold_keeps_exactly_its_share():
    scores = Predictions(np.zeros(100, int), np.full((100, 2), 0.5), np.arange(1.0, 101))
    found = [fit_thresholds(scores, keep).unknown for keep in (0.55, 0.07, 0.551, 1)]
    assert found == pytest.approx([55.5, 7.5, 56.5, 100], abs=0.02)


def test_a_large_jpeg_gets_the_answer_of_its_array(trained):
    exported(trained, "knn")
    Image.open(files_of(trained, "test")[0]).resize((1600, 1200)).save("large.jpg")
    as_path, as_array = bench.load_model("model").predict(["large.jpg", np.asarray(Image.open("large.jpg"))])
    assert as_path.probs == pytest.approx(as_array.probs, abs=1e-6)


def test_damaged_weights_are_named_and_the_suggested_command_is_quoted(trained):
    out = Path(shutil.copytree(trained.out, "my run")).absolute()
    for file in out.glob("fits/*/id-only.safetensors"):
        file.write_bytes(b"?")
    with pytest.raises(bench.BenchError, match=r"id-only\.safetensors is damaged.*bench status 'my run'"):
        export(out, Choice("knn"), None, Registry())


def test_a_model_that_learnt_nothing_is_exported_only_by_force():
    write("methods/lazy.py", method_source("lazy", loss="cross_entropy(net(batch.x), 0 * batch.y)"))
    out = run(methods="lazy").out
    with pytest.raises(bench.BenchError, match=r"has learnt nothing.*--force"):
        export(out, Choice("lazy"), None, Registry())
    assert (
        "do not use it" in (export(out, Choice("lazy", force=True), None, Registry()).folder / "README.md").read_text()
    )


def test_the_card_has_the_rates_that_the_model_reaches(trained):
    exported(trained, "ae-dnn-syn", keep=0.8)
    model, card = bench.load_model("model"), Path("model/README.md").read_text()
    for role, title in (("val", "ID validation"), ("test", "ID test"), ("test-ood:held-out", "OOD test: held-out")):
        given = [each.verdict for each in model.predict(files_of(trained, role))]
        for verdict in ("reliable", "ambiguous", "unknown"):
            count, part = given.count(verdict), "\n".join(card.partition(f"| *{title}")[2].splitlines()[:4])
            low, high = binomtest(count, len(given)).proportion_ci()
            assert (
                f"| {verdict} | {count / len(given):.1%} | {count} of {len(given)} | {low:.1%} to {high:.1%} |" in part
            )
        assert role != "val" or given.count("unknown") == len(given) // 5
    assert r"one\|two" in card


def test_each_threshold_keeps_its_share_and_unknown_comes_first():
    rising = np.arange(1.0, 21)
    validation = Predictions(np.zeros(20), np.ones((20, 1)), -rising, aleatoric=rising, epistemic=10 * rising)
    thresholds = fit_thresholds(validation, 0.95)
    assert (thresholds.ambiguous, thresholds.unknown) == pytest.approx((19.5, 195))
    new = replace(validation, aleatoric=np.array([19, 19.6, 0, 99]), epistemic=np.array([190, 0, 196, 999]))
    assert verdicts(new, thresholds).tolist() == ["reliable", "ambiguous", "unknown", "unknown"]
    assert fit_thresholds(replace(validation, epistemic=None), 0.95).unknown == pytest.approx(-1.5, abs=1e-4)


def test_files_folders_pictures_and_arrays_are_all_taken(trained, capsys):
    from bench.cli.predict import predict

    exported(trained, "knn")
    folder = digit_folder("new", {"x": 0}, count=1, start=100)
    write("new/notes.txt", "no image")
    picture, skipped = Image.open("new/x/100.png"), []
    given = ["new/x/100.png", folder, picture, np.asarray(picture), np.asarray(picture.convert("RGB"))[None]]
    answers = bench.load_model("model").predict(given, on_skip=skipped.append)
    assert [(each.label, each.epistemic) for each in answers] == [("=zéro", None)] * 5
    assert answers[0].probs == pytest.approx(answers[4].probs)
    assert "notes.txt (not a JPEG" in skipped[0]
    predict(Path("model"), [folder], "CSV")
    (line,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (line["class"], line["epistemic"]) == ("'=zéro", "")
    assert float(line["probability"]) == pytest.approx(answers[0].probability)
    predict(Path("model"), [folder])
    assert f"1 {answers[0].verdict}" in capsys.readouterr().out
    for bad, message in (
        ("new/notes.txt", "cannot be read"),
        ("nothing", "does not exist"),
        (np.ones((8, 8)), "uint8"),
    ):
        with pytest.raises(bench.BenchError, match=message):
            bench.load_model("model").predict(bad)


@pytest.mark.parametrize(("row", "options"), [("mine", ["--plugins", "mine.py"]), ("knn", [])])
def test_the_command_on_the_card_works_with_the_files_that_it_names(trained, row, options):
    card = (exported(trained, row, "THIS_FOLDER").folder / "README.md").read_text(encoding="utf-8")
    _, *command = card.split("```sh\n")[1].splitlines()[0].split()
    shutil.copy(trained.out.parent / "mine.py", ".")
    digit_folder("IMAGES", {"zero": 0}, count=1)
    assert (command[3:], cli(*command)[0]) == (options, 0)


def test_loading_runs_no_code_from_the_folder_and_notices_a_changed_method(trained, monkeypatch):
    exported(trained, "mine")
    write("model/methods/mine.py", method_source("mine", top="open('ran', 'w')"))
    monkeypatch.chdir("model")
    with pytest.raises(bench.BenchError, match="give that method's file with --plugins"):
        bench.load_model(".")
    assert not Path("ran").exists()
    other_loss = write("../a/mine.py", method_source("mine", loss="None"))
    assert bench.load_model(".", plugins=other_loss).classes == ["=zéro", "one|two", "seven"]
    other_answers = write("../b/mine.py", method_source("mine", predict="Prediction.from_logits(2 * net(x))"))
    with pytest.raises(bench.BenchError, match="the code of mine has changed"):
        bench.load_model(".", plugins=other_answers)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("weights.safetensors", lambda content: content[:-1] + b"?", "weights.safetensors is damaged"),
        ("model.json", lambda content: content[:100], "model.json is damaged .*line"),
        ("model.json", lambda content: content.replace(b'"seven"', b'"seven", "more"'), "`classes` must list 3 names"),
        (
            "model.json",
            lambda content: content.replace(b'"unknown": ', b'"unknown": NaN, "was": '),
            "threshold",
        ),
        ("model.json", lambda content: content.replace(b'_by": "score"', b'_by": "epistemic"'), "epistemic"),
        ("model.json", lambda content: content.replace(b'"lenet"', b'"mlp"'), "do not fit"),
        ("model.json", lambda content: b'{"format": 99}', "has format 99, newer than"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(trained, name, change, message):
    exported(trained, "knn")
    Path("model", name).write_bytes(change(Path("model", name).read_bytes()))
    with pytest.raises(bench.BenchError, match=message):
        bench.load_model("model")


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("edl", {}, "'edl'.*knn"),
        ("knn", {"keep": 95}, "such as 0.95"),
        ("knn", {"selection": "paper"}, "This row has id-only"),
        ("knn", {"variant": 2}, "--variant N:\n  1  k-NN"),
        ("knn", {"target": "papers"}, "is not an exported model, so it is left alone"),
    ],
)
def test_a_bad_export_is_refused(trained, row, options, message):
    write("papers/README.md", "precious")
    with pytest.raises(bench.BenchError, match=message):
        exported(trained, row, **options)
    assert [path.as_posix() for path in sorted(Path().rglob("*"))] == ["papers", "papers/README.md"]


@pytest.mark.slow
def test_every_deterministic_row_has_a_graph_that_gives_its_stored_predictions():
    onnxruntime = pytest.importorskip("onnxruntime")
    images = digit_folder("photos", {"a": 0, "b": 1, "c": 2}, count=60)
    rows = [name for name in load_grid("field").methods if not name.endswith(("-gen", "-av", "exposure"))]
    results = run(images=images, methods=rows, epochs=10, set={"ensembles.members": 2, "dropout.passes": 2})
    pictures = (Image.open(file).resize((32, 32), Image.Resampling.BILINEAR) for file in files_of(results, "test"))
    x = (np.stack(list(pictures))[:, None] / 255).astype(np.float32)
    refused = {}
    for row in rows:
        try:
            stored = export(results.out, Choice(row), Path(row), Registry(), onnx=True).run.predictions("id-only")
        except bench.BenchError as error:
            refused[row] = str(error)
            assert not Path(row).exists()
            continue
        session = onnxruntime.InferenceSession(f"{row}/model.onnx")
        names = [each.name for each in session.get_outputs()]
        assert names == [*[name for name, values in vars(stored).items() if values is not None][1:-1], "verdict"]
        *outputs, numbers = session.run(None, {"x": x})
        answers = bench.load_model(row).predict(files_of(results, "test"))
        assert [VERDICTS[number] for number in numbers] == [each.verdict for each in answers]
        for name, values in zip(names[:-1], outputs, strict=True):
            np.testing.assert_allclose(values, getattr(stored, name), rtol=2e-3, atol=1e-4, err_msg=f"{row} {name}")
    assert list(refused) == ["dropout", "odin"], refused
    assert "random numbers" in refused["dropout"]


def test_loading_a_model_imports_nothing_above_shipping(trained):
    exported(trained, "knn")
    script = "import sys, bench; bench.load_model('model').predict(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, files_of(trained, "test")[0]], text=True).split()
    parts = {name.split(".")[1] for name in modules if name.startswith("bench.")}
    assert "shipping" in parts
    assert not parts & {"api", "workflows", "reporting", "execution", "planning", "tasks", "results", "store"}


@pytest.mark.slow
def test_the_leading_methods_are_exported_and_those_without_a_gradient_have_a_graph():
    pytest.importorskip("onnxruntime")
    graphs = ["relation", "weiper", "corp", "rmds-unit", "rotpred", "t2fnorm", "cider", "packed-ensembles"]
    results = run(methods=[*graphs, "adascale", "nac", "godin"], epochs=4, workers=0)
    for row in results.comparisons[0].rows:
        results.export(row.name, method=row.name, onnx=row.name in graphs)
        assert Path(row.name, "model.onnx").is_file() == (row.name in graphs)
