"""The statistics of the bound and of the warning of drift, against populations whose truth is known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from bench import Predictions, Role, proportions
from bench.proportions import Pool, RateTest, Stratum
from bench.shipping.bound import Bound, NoBound
from bench.shipping.bound_search import BoundSearch, Traffic
from bench.shipping.drift import DriftWatch, reference_of
from bench.shipping.verdicts import clear_cuts, fit_thresholds, verdicts

# The chance of an error, by 1 − max p, which is even from 0 to 0.5.
RISKS = {
    "calibrated": lambda doubt: 4 * doubt**3,
    "just above the bound everywhere": lambda doubt: np.full_like(doubt, 0.0505),
    "confidently wrong": lambda doubt: np.where(doubt < 0.02, 0.3, doubt**2),
}


def drawn(random, count, risk=RISKS["calibrated"], copies=1):
    doubt = random.uniform(0, 0.5, count)
    labels, score = (random.rand(count) < risk(doubt)).astype(int), random.rand(count)
    doubt, labels, score, groups = (each.repeat(copies) for each in (doubt, labels, score, np.arange(count)))
    return Predictions(labels, np.stack([1 - doubt, doubt], 1), score, groups=groups if copies > 1 else None)


def true_errors(risk, count, copies=1, draws=200):
    """Of the thresholds that are given for 5%; NaN where none are."""
    random, found = np.random.RandomState(0), []
    for _ in range(draws):
        sets = (Traffic(drawn(random, count, risk, copies), [], [Pool([copies])], 0) for _ in range(2))
        cut = min(0.5, given.ambiguous) if (given := BoundSearch(*sets, 0.95, {}).thresholds(0.05)) else 0
        found.append((risk(np.linspace(0, cut, 2001)).mean() if cut else np.nan, 2 * cut))
    return np.array(found).T


def flawless(count, rate, copies=1, keep=1):
    validation, calibration = (drawn(np.random.RandomState(0), count, np.zeros_like, copies) for _ in range(2))
    sets, pools = {Role.VAL: validation, Role.CALIBRATION: calibration}, {Role.CALIBRATION: Pool([copies], [count])}
    return verdicts(calibration, Bound(rate).fit(sets, pools, keep, {}, "image"))


@pytest.mark.parametrize("name", RISKS)
@pytest.mark.parametrize(("count", "copies"), [(80, 1), (1000, 1), (200, 8)])
def test_the_bound_is_broken_at_most_one_time_in_twenty(name, count, copies):
    errors, _ = true_errors(RISKS[name], count, copies)
    assert (errors > 0.05).sum() <= binom.ppf(0.99, len(errors), 0.05)


def test_it_accepts_nearly_all_that_the_truth_allows():
    # The mean of 4d³ up to c is c³, which is 5% at c = 0.368.
    _, accepted = true_errors(RISKS["calibrated"], 5000, draws=20)
    assert 0.9 < np.mean(accepted) / (2 * 0.05 ** (1 / 3)) < 1


def test_one_percent_takes_299_right_answers():
    assert (flawless(299, 0.01) == "reliable").all()
    with pytest.raises(NoBound):
        flawless(298, 0.01)


@pytest.mark.parametrize("copies", [1, 8])
def test_a_refusal_names_a_rate_and_a_number_of_groups_that_would_do(copies):
    with pytest.raises(NoBound) as refusal:
        flawless(100, 0.01, copies)
    # 1 − 0.05^(1/100) = 0.0295, and a bet needs a little more.
    assert refusal.value.looser_rate == (0.03 if copies == 1 else 0.04)
    assert 299 <= refusal.value.groups_needed <= 500
    assert np.mean(flawless(refusal.value.groups_needed, 0.01, copies, keep=0.95) == "reliable") >= 0.95


@pytest.mark.parametrize(
    ("groups", "size", "hard", "rate"), [(5, 40, 0.15, 0.05), (10, 100, 0.05, 0.01), (150, 10, 0.085, 0.05)]
)
def test_a_few_hard_groups_rarely_slip_through(groups, size, hard, rate):
    random, test = np.random.RandomState(0), RateTest([Stratum(np.arange(groups).repeat(size), Pool([size]))], rate)
    chances = np.where(random.rand(400, groups) < hard, 0.6, 0.002).repeat(size, 1)
    assert chances.mean() > rate
    assert sum(test.shows(hits, np.ones_like(hits)) for hits in random.rand(*chances.shape) < chances) <= 20


def test_a_large_group_that_the_draw_missed_counts_as_wrong():
    lone, every = np.arange(1000), np.ones(1000, bool)
    shown = [RateTest([Stratum(lone, Pool([1, size], [6000, 1]))], 0.02).shows(~every, every) for size in (30, 130)]
    assert shown == [True, False]


def test_a_mix_with_ood_samples_just_over_the_rate_rarely_passes_and_one_well_under_it_does():
    random, (known, strange) = np.random.RandomState(0), (1500, 200)
    strata = [Stratum(np.arange(known), Pool(), 0.8), Stratum(known + np.arange(strange), Pool(), 0.2)]

    def passes(errors, slips):
        hits = random.rand(400, known + strange) < np.repeat([errors, slips], [known, strange])
        trials = hits | (np.arange(known + strange) < known)
        return np.mean(list(map(RateTest(strata, 0.02).shows, hits, trials)))

    # (0.8 · 0.01 + 0.2 · 0.042) / (0.8 + 0.2 · 0.042) = 0.0203
    assert passes(0.01, 0.042) <= 0.05
    assert passes(0.003, 0.005) >= 0.9


@pytest.mark.parametrize(("hits", "count"), [(0, 12), (3, 40), (40, 40)])
def test_the_bounds_are_scipys(hits, count):
    found = proportions.interval(np.arange(count) < hits, np.ones(count, bool))
    assert found == pytest.approx(binomtest(hits, count).proportion_ci())
    assert proportions.chance_of_so_few(hits, count, 0.1) == pytest.approx(binom.cdf(hits, count, 0.1))


def test_an_interval_over_groups_of_equal_samples_is_about_that_of_one_from_each():
    hits, groups = (np.arange(200) < 20).repeat(8), np.arange(200).repeat(8)
    (low, high), exact = proportions.interval(hits, np.ones_like(hits), groups), binomtest(20, 200).proportion_ci()
    assert exact.low - 0.04 < low < exact.low < exact.high < high < exact.high + 0.04


def test_no_threshold_lies_within_the_rounding_of_a_heap():
    values = np.array([0, 3e-8, 6e-8, 1, 1 + 1e-7, 2])
    cuts, below = clear_cuts(values, noise=np.array([3e-8, 0, 0, 0, 0, 0]))
    assert (cuts.tolist(), below.tolist()) == (pytest.approx([0.5, 1.5, 2], abs=1e-3), [3, 5, 6])


def test_a_score_that_is_no_number_is_unknown():
    validation = drawn(np.random.RandomState(0), 50)
    broken = replace(validation, score=np.resize([np.nan, np.inf, -np.inf], 50))
    assert set(verdicts(broken, fit_thresholds(validation))) == {"unknown"}


def warns(validation, batch):
    thresholds = fit_thresholds(validation)
    watch = DriftWatch(reference_of(validation, thresholds, {}), thresholds, "image")
    for verdict, score in zip(verdicts(batch, thresholds), batch.score, strict=True):
        watch.add(SimpleNamespace(verdict=verdict, score=score))
    return bool(watch.result().warning)


@pytest.mark.parametrize(("known", "new", "copies"), [(30, 1000, 1), (300, 5, 1), (300, 300, 1), (40, 40, 8)])
def test_fresh_id_data_warns_at_most_one_time_in_twenty(known, new, copies):
    random = np.random.RandomState(0)
    assert np.mean([warns(*(drawn(random, n, copies=copies) for n in (known, new))) for _ in range(200)]) <= 0.05


def test_a_fifth_of_strangers_is_noticed_and_so_are_lower_scores():
    random = np.random.RandomState(0)
    validation, mixed, lower = (drawn(random, 300) for _ in range(3))
    mixed.score[:60] += 1
    lower.score[:] *= 0.7
    assert warns(validation, mixed)
    assert warns(validation, lower)


@pytest.mark.parametrize(
    ("lone_errors", "large_errors", "least", "most"), [(0.003, 0.003, 0.7, 1), (0.001, 1, 0, 0.05)]
)
def test_a_few_large_groups_leave_a_bound_both_possible_and_true(lone_errors, large_errors, least, most):
    """In the second case the large groups alone make 2.1% errors."""
    random, pool, shown = np.random.RandomState(0), Pool([1, 5], [9957, 43]), []
    for _ in range(300):
        is_large = random.rand(1200) < 0.0043
        groups = np.arange(1200).repeat(np.where(is_large, 5, 1))
        wrong = (random.rand(1200) < np.where(is_large, large_errors, lone_errors))[groups]
        shown.append(RateTest([Stratum(groups, pool)], 0.02).shows(wrong, np.ones_like(wrong)))
    assert least <= np.mean(shown) <= most
