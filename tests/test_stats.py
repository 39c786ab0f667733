import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats as scipy_stats

from bench import stats


@given(st.integers(2, 12), st.integers(0, 2**31))
def test_the_paired_test_and_its_interval_agree_with_scipy(seeds, state):
    first, second = np.random.RandomState(state).randn(2, seeds)
    ours, theirs = stats.paired(first, second), scipy_stats.ttest_rel(first, second)
    assert (ours.p, ours.low, ours.high) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))


def test_only_shared_seeds_are_paired():
    gap = stats.paired([1, 5, np.nan, 4], [0, np.nan, 7, 2])
    assert (gap.mean, gap.n) == (1.5, 2)


def test_the_same_gap_in_every_seed_proves_nothing():
    assert stats.paired([0.91, 0.93], [0.90, 0.92]).p == 1


def test_holm_steps_down_and_never_falls():
    assert stats.holm([0.01, 0.04, 0.03, 0.005, 0.9]).tolist() == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_a_clear_gap_is_called_and_a_small_one_is_not():
    noise = np.random.RandomState(0).randn(4, 5) * 0.01
    values = np.array([[0.5], [0.901], [0.9], [0.99]]) + noise - noise.mean(1, keepdims=True)
    values[3, 1:] = np.nan
    ranking = stats.rank(values, higher_is_better=True)
    assert (ranking.best, ranking.tied, ranking.behind) == (1, [2], [0])
    assert stats.rank(values, higher_is_better=False).best == 0


def test_one_seed_gives_no_verdict():
    assert stats.rank([[0.1], [0.9]], higher_is_better=True) == stats.Ranking(None, {})


@pytest.mark.parametrize(("rows", "seeds"), [(2, 5), (4, 3), (8, 5)])
def test_equal_rows_are_told_apart_at_most_one_time_in_twenty(rows, seeds):
    trials, random = 2000, np.random.RandomState(0)
    tables = random.randn(trials, rows, seeds) + random.randn(trials, 1, seeds)
    told_apart = sum(bool(stats.rank(table, higher_is_better=True).behind) for table in tables)
    # With two rows the true rate is exactly 5%, so the bound allows for the simulation's own chance.
    assert 0 < told_apart <= scipy_stats.binom.ppf(0.99, trials, 0.05)
