from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from scipy import stats

from bench import BenchError
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.plugins.registry import Registry
from bench.workflows.studies import points
from bench.workflows.studies.causes import HELD_OUT, Causes
from bench.workflows.studies.page import run_study
from tests.support import FAILED_SECTION, cli, stored


def study(name, **options):
    study = run_study(name, Console(quiet=True), **{"out": "out", "devices": "cpu"} | options)
    (page,) = Path("out").glob(f"{name}*/index.html")
    assert not study.failures
    assert FAILED_SECTION not in page.read_text()
    return pd.read_csv(page.with_name(f"{name}.csv")), page.read_text()


def test_the_true_entropy_is_that_of_the_two_densities():
    problem, offset = points.gaussians(1.0, pool=20_000), 1.0
    # Standardising divides each axis by about √(1 + m²).
    raw = problem.test * np.sqrt(1 + offset**2)
    densities = [stats.multivariate_normal([sign * offset] * 2).pdf(raw) for sign in (-1, 1)]
    np.testing.assert_allclose(problem.true_entropy, stats.entropy(densities, base=2), atol=0.03)


def test_ood_points_lie_where_the_kernel_density_is_low():
    train = points.circles().train
    kept = points.proposals(train, 3)[:500]
    density = np.mean([stats.multivariate_normal(each, 0.1**2).pdf(kept) for each in train], axis=0)
    assert 1e-6 < density.max() < 1e-5


def test_each_cause_changes_one_thing():
    folder = DataFolder.at(None)
    base = load_pair(Registry().pairs["digits"].plugin, folder)
    causes = Causes(base, folder.prepared)
    noisy, small, fewer = causes.label_noise(0.4).sets, causes.less_data(0.5).sets, causes.held_out(0.4)
    assert (noisy["train"].labels() != base.sets["train"].labels()).mean() == pytest.approx(0.4 * 4 / 5, abs=0.05)
    np.testing.assert_array_equal(noisy["train"].hashes(), base.sets["train"].hashes())
    assert noisy["test"] == small["test"] == base.sets["test"]
    assert small["train"].count == pytest.approx(base.sets["train"].count / 2, abs=3)
    assert set(causes.less_data(0.9).sets["train"].hashes()) < set(small["train"].hashes())
    assert (fewer.info.classes, set(fewer.sets["train"].labels())) == (3, {0, 1, 2})
    assert {*fewer.sets["test"].hashes(), *fewer.sets[HELD_OUT].hashes()} == set(base.sets["test"].hashes())


@pytest.mark.slow
def test_the_synthetic_study_covers_every_curve_and_says_what_was_changed():
    frame, page = study("synthetic", methods="ordinary", seeds=1, epochs=2)
    assert frame.groupby("part")["level"].nunique().to_dict() == {"circles": 1, "overlap": 6, "size": 6}
    assert frame.query("part == 'size'").method.nunique() == 5
    assert frame.query("method == 'ordinary' and metric == 'epistemic'").value.isna().all()
    assert "epochs 2" in page


@pytest.mark.slow
def test_the_disentangle_study_gives_the_changes_in_its_csv_and_is_cached():
    frame, _ = study("disentangle", methods="edl", seeds=2, epochs=1)
    values = frame.query("part == 'held_out' and metric == 'epistemic'").pivot(
        index="seed", columns="level", values="value"
    )
    change = f"{(values[0.4] - values[0]).mean():+.3f}".replace("-", "−")
    assert change in Path("out/disentangle-digits/tables/answers.md").read_text().splitlines()[5].split("|")[5]
    fits = stored("out", "fits")
    study("disentangle", methods="edl", seeds=2, epochs=1)
    assert (len(fits), stored("out", "fits")) == (7 * 2, fits)


@pytest.mark.slow
def test_the_lambda_study_runs_from_the_command_line():
    status, output = cli(
        "study", "lambda", "--methods", "ae-dnn-av", "--seeds", 1, "--epochs", 1, "--set", "ae-dnn.lam=0.2"
    )
    assert status == 0, output
    frame = pd.read_csv("runs/studies/lambda-digits/lambda.csv").query("metric == 'nll'")
    assert frame.level.nunique() == frame.value.nunique() == 9


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lamda", {}, "'lamda'.*'lambda'"),
        ("lambda", {"methods": "edl"}, "edl.*`lam`"),
        ("synthetic", {"methods": "pn-gen"}, "pn-gen"),
        ("synthetic", {"pairs": "cifar5"}, "--pairs"),
        ("disentangle", {"pairs": "digits,cifar5"}, "--pairs"),
    ],
)
def test_what_a_study_cannot_do_is_refused_before_any_job(name, options, message):
    with pytest.raises(BenchError, match=message):
        study(name, **options)
    assert not Path("out").exists()


@pytest.mark.slow
def test_ae_dnn_shows_the_papers_trends_on_the_gaussians():
    frame, _ = study("synthetic", methods="ae-dnn-av", seeds=1)
    means = frame.groupby(["part", "metric", "method", "level"]).value.mean()
    aleatoric, epistemic = means["overlap", "aleatoric", "ae-dnn-av-lam-0.1"], means["size", "epistemic"]
    # From m = 2 on the classes no longer overlap, and the curve is flat.
    assert aleatoric.iloc[:5].is_monotonic_decreasing
    assert aleatoric[0] > 0.8 > 0.15 > aleatoric[2.5]
    assert epistemic["ae-dnn-av-lam-0.1", 2] > 2 * epistemic["ae-dnn-av-lam-0.1", 40]
    assert epistemic["ae-dnn-av-lam-0.9", 40] > epistemic["ae-dnn-av-lam-0.1", 40]


@pytest.mark.slow
def test_a_dry_run_lists_a_studys_jobs_and_writes_nothing():
    status, output = cli("study", "lambda", "--methods", "ae-dnn-av", "--seeds", 1, "--dry-run")
    assert (status, Path("runs").exists()) == (0, False)
    assert "would run  train ae-dnn-av-lam" in output
