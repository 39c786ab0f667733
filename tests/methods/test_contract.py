"""Methods that the paper lacks, built on the public surface alone."""

import ast
import inspect
import re
import shutil

import numpy as np
import pytest
import torch
from sklearn.covariance import EmpiricalCovariance

import bench
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.plugins.loading import KINDS
from bench.plugins.registry import Registry
from bench.store.folder import Store
from bench.tasks.loader import Loader
from bench.training.batches import DeviceSamples
from tests.support import FAILED_SECTION, ROOT, cli, documented, run, stored, write


@pytest.mark.parametrize(
    "file", sorted(file for kind in KINDS for file in ROOT.glob(f"{kind}/*.py")), ids=lambda f: f.name
)
def test_shipped_plugins_import_only_the_public_surface(file):
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    used = {(node.module, alias.name) for node in imports for alias in node.names if node.module.startswith("bench")}
    assert used or any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)
    assert used <= {("bench", name) for name in [*bench.__all__, "__version__"]}
    modules = {name: each for _, name in used if inspect.ismodule(each := getattr(bench, name))}
    reached = [node for node in nodes if isinstance(node, ast.Attribute)]
    inside = {(name, node.attr) for node in reached if (name := ast.unparse(node.value)) in modules}
    assert inside <= {(name, each) for name, module in modules.items() for each in module.__all__}


@pytest.fixture(scope="module")
def extras(tmp_path_factory):
    settings = {"ae-dnn-ensemble.members": 2, "mahalanobis.ridge": 0.01}
    results = run("extras", out=tmp_path_factory.mktemp("extras"), epochs=3, set=settings)
    return {each.spec.row: each for each in results.runs}


def test_mahalanobis_agrees_with_scikit_learn_on_the_ordinary_rows_own_features(extras):
    ordinary, registry, cpu = extras["ordinary"], Registry(), torch.device("cpu")
    net = Loader(Store(ordinary.store.root), registry.files, cpu).model(ordinary.spec.model, "id-only").net
    sets = load_pair(registry.pairs["digits"].plugin, DataFolder.at(None)).sets
    train, test = (DeviceSamples.of(sets[role], cpu).map(net.features).double().numpy() for role in ("train", "test"))
    labels = sets["train"].labels()
    means = np.stack([train[labels == k].mean(0) for k in range(5)])
    shared = EmpiricalCovariance(assume_centered=True).fit(train - means[labels])
    ridge = 0.01 * np.trace(shared.covariance_) / 84
    shared.precision_ = np.linalg.inv(shared.covariance_ + ridge * np.eye(84))
    expected = np.min([shared.mahalanobis(test - mean) for mean in means], axis=0)
    predictions = extras["mahalanobis"].predictions("id-only")
    np.testing.assert_allclose(predictions.score, expected, rtol=1e-3)
    np.testing.assert_array_equal(predictions.probs, ordinary.predictions("id-only").probs)


def test_an_ensemble_of_ae_dnn_is_a_grid_row(extras):
    first, second = extras["ae-dnn-ensemble"].spec.model.parents
    assert first == extras["ae-dnn-av"].spec.model
    assert (second.method, second.params) == ("ae-dnn", first.params)
    store = extras["ae-dnn-av"].store
    test = DeviceSamples.of(load_pair(Registry().pairs["digits"].plugin, DataFolder.at(None)).sets["test"], "cpu")
    members = [Loader(store, Registry().files, "cpu").model(each, "paper") for each in (first, second)]
    alpha = torch.stack([test.map(member.net).double().exp() + 1 for member in members])
    expected = (alpha / alpha.sum(2, keepdim=True)).mean(0)
    np.testing.assert_allclose(extras["ae-dnn-ensemble"].predictions("paper").probs, expected, atol=1e-5)


@pytest.mark.parametrize("path", ["methods/poly_loss.py", pytest.param("some where/mine.py", marks=pytest.mark.slow)])
def test_a_dropped_in_method_is_listed_joins_the_tables_and_trains_only_itself(path, small_demo):
    shutil.copytree(small_demo.out, "out")
    before = stored("out", "fits")
    write(path, documented("poly-loss"))
    plugins = [] if path.startswith("methods") else ["--plugins", path]
    assert "poly-loss" in cli("list", *plugins)[1]
    settings = ["--set", "gan.epochs=1", "--set", "ensembles.members=3", "--set", "dropout.passes=4"]
    options = [
        "--out",
        "out",
        "--seeds",
        2,
        "--epochs",
        3,
        "--tracking",
        "none",
        "--devices",
        "cpu",
        "--sections=poster",
    ]
    status, output = cli("run", *options, *settings, *plugins)
    after = stored("out", "fits")
    assert status == 0, output
    assert before.items() <= after.items()
    assert len(after) == len(before) + 2
    table = (bench.load("out").out / "report/tables/digits-paper.md").read_text()
    assert re.search(r"\| poly-loss( †)? \| (\**|<ins>)0\.", table)
    assert "| Ordinary" in table


def test_the_documented_derived_method_pair_and_report_work():
    for kind, name in (("methods", "margin"), ("datasets", "odd-digits"), ("reports", "chosen-epochs")):
        write(f"{kind}/{name.replace('-', '_')}.py", documented(name))
    results = run(methods="ordinary,margin", pairs="odd-digits", epochs=2, sections=None)
    assert set(results.frame.status) == {"done"}
    assert FAILED_SECTION not in (results.out / "report/index.html").read_text()
    assert set(results.frame.selection) == {"id-only"}
    assert "| Ordinary | 0 | 2 |" in (results.out / "report/tables/chosen-epochs.md").read_text()
