import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import top_k_accuracy_score

import bench
from bench.plugins.registry import Registry
from bench.workflows.authoring.scaffold import write_plugin
from tests.support import cli, write

FAULTY = """
from bench import Metric

class Faulty(Metric):
    name, higher_is_better = "faulty", False

    def compute(self, test):
        test.probs[:] = 0
"""


def test_a_new_metric_fills_in_for_stored_runs_follows_an_edit_and_fails_alone(small_demo):
    shutil.copytree(small_demo.out, "out")
    _, path = write_plugin("metric", "top-k", Registry())
    write("metrics/faulty.py", FAULTY)
    status, output = cli("report", "out", "--metrics", "accuracy,top-k", "--sections", "poster,more-metrics")
    assert (status, "top-k ↑" in output) == (0, True)
    assert "faulty.py, line 8: ValueError" in output
    assert set(bench.load("out").frame.query("flag == 'metric-failed'").metric) == {"faulty"}
    assert "top-k ↑" in Path("out/report/tables/digits-own-metrics.md").read_text(encoding="utf-8")
    for k in (2, 3):
        path.write_text(path.read_text().replace("-2:", f"-{k}:"))
        (comparison,) = bench.load("out").comparisons
        row = comparison.rows[0]
        tests = [run.predictions("paper") for run in row.runs]
        assert row.values("top-k", "paper") == [top_k_accuracy_score(each.labels, each.probs, k=k) for each in tests]
    with pytest.raises(bench.BenchError, match="--plugins"):
        bench.Results(Path("merged"), [Path("out/report/results.csv")])


def test_a_metric_must_declare_its_direction():
    write("metrics/faulty.py", FAULTY.replace('name, higher_is_better = "faulty", False', 'name = "faulty"'))
    registry = Registry()
    assert "faulty" not in registry.metrics
    assert "higher_is_better" in registry.hint()


def test_adaptive_and_classwise_ece_and_augrc_have_their_closed_forms():
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import roc_auc_score

    random = np.random.RandomState(0)
    probs, labels = random.dirichlet(np.ones(3), 300), random.randint(3, size=300)
    right = probs.argmax(1) == labels
    shares, means = calibration_curve(right, probs.max(1), n_bins=15, strategy="quantile")
    assert bench.metrics.adaptive_ece(probs, labels) == pytest.approx(np.abs(shares - means).mean())
    assert bench.metrics.adaptive_ece([[0.5, 0.5]] * 30, [0] * 15 + [1] * 15) == 0
    errors = []
    for k in range(3):
        shares, means = calibration_curve(labels == k, probs[:, k], n_bins=15)
        counts = np.histogram(probs[:, k], 15, (0, 1))[0]
        errors.append(np.average(np.abs(shares - means), weights=counts[counts > 0]))
    assert bench.metrics.classwise_ece(probs, labels) == pytest.approx(np.mean(errors))
    # Traub et al.'s identity.
    accuracy, auroc = right.mean(), roc_auc_score(right, probs.max(1))
    assert bench.metrics.augrc(probs, labels) == pytest.approx(
        (1 - auroc) * accuracy * (1 - accuracy) + (1 - accuracy) ** 2 / 2
    )
