"""The intervals of the findings, against a textbook DeLong and by their coverage in seeded simulations."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm, t

from bench import metrics, stats
from bench.core.predictions import Predictions
from bench.results.gaps import sample_margin, terms


def run_with(sets):
    return SimpleNamespace(predictions=lambda _, role="test": sets[role])


def scored(groups=None, **scores):
    roles = {name: "test" if name == "test" else f"test-ood:{name}" for name in scores}
    return run_with({roles[name]: SimpleNamespace(score=each, groups=groups) for name, each in scores.items()})


def test_delongs_margin_is_that_of_the_covariances_over_all_pairs():
    random = np.random.RandomState(0)
    known, unknown = random.randint(9, size=(2, 30)), random.randint(3, 12, size=(2, 20))
    pairs = (np.sign(unknown[:, None] - known[:, :, None]) + 1) / 2
    covariance = np.cov(pairs.mean(2)) / 30 + np.cov(pairs.mean(1)) / 20
    runs = ([scored(test=a, x=b)] for a, b in zip(known, unknown, strict=True))
    expected = t.ppf(0.975, 19) * np.sqrt([1, -1] @ covariance @ [1, -1])
    assert sample_margin(*runs, "auroc", "paper", {"x": 1}) == pytest.approx(expected)


@pytest.mark.parametrize(("seeds", "seed_spread"), [(1, 0), (3, 0), (3, 0.3), (5, 0.1)])
def test_the_interval_of_an_auroc_over_two_sets_covers_the_truth(seeds, seed_spread):
    random, covered = np.random.RandomState(0), []
    # A score is an image's own part, the row's view of it, the seed's noise, and for OOD a shift.
    truth = np.subtract(*norm.cdf(np.array([2.0, 1.5]) / np.sqrt(2 * (1 + 0.25 + 0.04) + seed_spread**2)))
    for _ in range(400):
        images, rows = random.randn(3, 150), []
        for shift in (2.0, 1.5):
            view = images + 0.5 * random.randn(3, 150)
            shifts = np.outer(shift + seed_spread * random.randn(seeds), [0, 1, 1])
            rows.append(view + 0.2 * random.randn(seeds, 3, 150) + shifts[:, :, None])
        found = stats.paired(*([(metrics.auroc(a, b) + metrics.auroc(a, c)) / 2 for a, b, c in row] for row in rows))
        runs = ([scored(test=a, x=b, y=c) for a, b, c in row] for row in rows)
        gap = stats.Gap(
            found.mean, seeds, found.high - found.mean, sample_margin(*runs, "auroc", "", {"x": 0.5, "y": 0.5})
        )
        covered.append(abs(gap.mean - truth) <= gap.margin)
    assert 0.925 <= np.mean(covered) <= (0.975 if seeds == 1 else 0.999)


def two_classifiers(random, count):
    """Both are overconfident, the second more so and less accurate."""
    logits = 1.5 * random.randn(count)
    labels = (random.rand(count) < expit(logits)).astype(int)
    views = (expit(scale * (logits + noise * random.randn(count))) for scale, noise in ((2.5, 0.5), (4, 1.5)))
    return [Predictions(labels, np.stack([1 - p, p], 1), p) for p in views]


@pytest.mark.parametrize("metric", ["accuracy", "nll", "ece"])
def test_the_bootstrap_interval_covers_the_truth(metric, monkeypatch):
    monkeypatch.setattr(stats, "_RESAMPLES", 100)
    random, compute, covered = np.random.RandomState(0), getattr(metrics, metric), []
    truth = np.subtract(*(compute(each.probs, each.labels) for each in two_classifiers(random, 400_000)))
    for _ in range(200):
        first, second = two_classifiers(random, 1000)
        margin = sample_margin([run_with({"test": first})], [run_with({"test": second})], metric, "", {})
        covered.append(abs(compute(first.probs, first.labels) - compute(second.probs, second.labels) - truth) <= margin)
    assert np.abs(terms(first, metric).mean(0)).sum() == pytest.approx(compute(first.probs, first.labels))
    assert 0.91 <= np.mean(covered) <= 0.99


GROUP_SIZES = {"equal": [20] * 25, "uneven": [150, 60, 40, *[10] * 20, *[1] * 50]}


def hashed_groups(random, sizes):
    """Each sample's group, as its number and as a hash."""
    numbers = np.repeat(np.arange(len(sizes)), sizes)
    return numbers, random.randint(2**64, size=len(sizes), dtype=np.uint64)[numbers]


@pytest.mark.parametrize("sizes", GROUP_SIZES)
@pytest.mark.parametrize("metric", ["accuracy", "nll", "ece"])
def test_the_interval_covers_the_truth_when_samples_come_in_groups(metric, sizes):
    random, compute, covered = np.random.RandomState(0), getattr(metrics, metric), []
    truth = np.subtract(*(compute(each.probs, each.labels) for each in two_classifiers(random, 400_000)))
    for _ in range(200):
        rows, groups = hashed_groups(random, GROUP_SIZES[sizes])
        sources = two_classifiers(random, rows[-1] + 1)
        both = [Predictions(each.labels[rows], each.probs[rows], each.score[rows], groups=groups) for each in sources]
        error = abs(np.subtract(*(compute(each.probs, each.labels) for each in both)) - truth)
        covered.append(error <= sample_margin(*([run_with({"test": each})] for each in both), metric, "", {}))
    # NLL has a long tail, of which so few groups show little. Counting samples covers under a third of the time.
    assert (0.85 if metric == "nll" else 0.91) <= np.mean(covered) <= 0.995


@pytest.mark.parametrize("sizes", GROUP_SIZES)
def test_the_interval_of_an_auroc_covers_the_truth_when_groups_span_the_sets(sizes):
    random, covered = np.random.RandomState(0), []
    truth = np.subtract(*norm.cdf(np.array([2.0, 1.5]) / np.sqrt(2 * 1.04)))
    for _ in range(400):
        rows, groups = hashed_groups(random, GROUP_SIZES[sizes])
        # Both OOD sets show the same sources, and the ID set others.
        own = random.randn(2, 2, rows[-1] + 1)[:, [0, 1, 1]][:, :, rows] + 0.2 * random.randn(2, 3, len(rows))
        scores = own + np.outer([2.0, 1.5], [0, 1, 1])[:, :, None]
        error = abs(np.subtract(*((metrics.auroc(a, b) + metrics.auroc(a, c)) / 2 for a, b, c in scores)) - truth)
        margins = []
        for given in (groups, None):
            runs = [[scored(given, test=a, x=b, y=c)] for a, b, c in scores]
            for (run,) in runs:
                run.predictions("").groups = None if given is None else ~given
            margins.append(sample_margin(*runs, "auroc", "", {"x": 0.5, "y": 0.5}))
        covered.append(error <= np.array(margins))
    by_group, by_sample = np.mean(covered, 0)
    assert by_sample < 0.6 < 0.925 <= by_group <= 0.995


def test_one_group_gives_no_interval():
    runs = [
        [run_with({"test": replace(each, groups=np.zeros(50))})]
        for each in two_classifiers(np.random.RandomState(0), 50)
    ]
    assert np.isnan(sample_margin(*runs, "accuracy", "", {}))
