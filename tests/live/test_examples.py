"""The notebook, and the manual's examples of `bench.evaluate`."""

import ast
import time

import nbformat
import pytest
from nbclient import NotebookClient
from sklearn.linear_model import LogisticRegression
from torch.utils.data import TensorDataset
from torchvision import models, transforms

import bench
from tests.support import ROOT, code_blocks, digit_folder

OVERVIEW, FOLDERS, TEXTS, PIPELINE, MINE, LOADING, _ = code_blocks("docs/python.md", "python")


def table_of(example, **names):
    statements = [each for each in ast.walk(ast.parse(example)) if isinstance(each, ast.stmt)]
    assert sum(not isinstance(each, ast.ImportFrom) for each in statements) <= 6
    exec(example, names := {"bench": bench, **names})
    return names["table"]


def test_the_notebook_runs_offline_in_under_two_minutes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook, start = nbformat.read(ROOT / "examples/evaluate.ipynb", 4), time.monotonic()
    check = "table = results.table()\nprint(len(table), table.auroc['angle'], loaded.bound.max_error)"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    NotebookClient(notebook, timeout=120).execute()
    assert time.monotonic() - start < 120
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert {"text/html", "image/png"} <= {kind for each in outputs for kind in each.get("data", ())}
    rows, auroc, bound = map(float, outputs[-1].text.split())
    assert (rows, bound) == (41, 0.05) and auroc > 0.8


def test_the_overview_ships_a_model(digits, monkeypatch):
    whole = bench.evaluate
    monkeypatch.setattr(bench, "evaluate", lambda *model, **sets: whole(*model, **sets, methods="knn", quiet=True))
    svhn, textures = map(TensorDataset, digits.ood.values())
    names = {
        **digits.sets,
        "bench": bench,
        "model": digits.model,
        "svhn": svhn,
        "textures": textures,
        "x": digits.eights,
    }
    (first_screen,) = code_blocks("README.md", "python")
    exec((first_screen + MINE + OVERVIEW + LOADING).replace('results.report("report")', ""), names)
    assert set(names["results"].table().index) == {"knn", "mine"} and len(names["answers"]) == len(digits.eights)


def test_a_pipeline(digits):
    (train, val, test), other = (
        ((x.flatten(1).numpy(), y.numpy()) for x, y in list(digits.sets.values())[:3]),
        digits.eights,
    )
    names = dict(zip(("x_val", "y_val", "x_test", "y_test"), (*val, *test), strict=True))
    table = table_of(PIPELINE, pipeline=(fitted := LogisticRegression().fit(*train)), x_other=other.flatten(1), **names)
    assert table.accuracy["ordinary"] == pytest.approx(fitted.score(*test))


@pytest.mark.slow
def test_a_torchvision_model_with_folders():
    for number, name in enumerate(("train", "val", "test")):
        digit_folder(f"photos/{name}", {"zero": 0, "one": 1}, start=20 * number)
    digit_folder("unrelated", {"seven": 7})
    transform = transforms.Compose([transforms.Resize(32), transforms.ToTensor()])
    assert len(table_of(FOLDERS, model=models.resnet18(num_classes=2), transform=transform)) == 40


@pytest.mark.slow
def test_a_published_text_classifier():
    transformers = pytest.importorskip("transformers")
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    praise = {"awful": 0, "dull": 0, "a waste of time": 0, "wonderful": 1, "a joy": 1, "very moving": 1}

    def reviews(*things):
        return [f"The {thing} was {each}." for thing in things for each in praise], [*praise.values()] * len(things)

    sets = {"train": reviews("film", "play", "book"), "val": reviews("show", "plot"), "test": reviews("cast", "end")}
    table = table_of(TEXTS, model=model, tokenizer=tokenizer, other_texts=["Set an alarm.", "Where is Oslo?"], **sets)
    assert len(table) == 40 and table.accuracy["ordinary"] == 1 and table.auroc["knn"] > 0.9
