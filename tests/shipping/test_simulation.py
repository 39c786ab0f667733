"""The bound, through the product's own splitting, training, choosing and thresholds. `-s` prints the counts."""

import numpy as np
import pytest
from scipy.stats import binom

from tests.shipping.populations import FAIR, RATE, TEMPTING, outcome


def outcomes(population, draws):
    given = np.array([each for seed in range(draws) if (each := outcome(population, seed))]).reshape(-1, 2)
    errors, accepted = given.T
    print(f"given {len(given)} of {draws}, false {np.sum(errors > RATE)}, accepts {np.median([*accepted] or 0):.0%}")
    return errors, accepted


@pytest.mark.slow
@pytest.mark.parametrize("name", TEMPTING)
def test_a_false_bound_is_given_at_most_one_time_in_twenty(name):
    errors, _ = outcomes(TEMPTING[name], draws := 100)
    assert np.sum(errors > RATE) <= binom.ppf(0.95, draws, 0.05)


@pytest.mark.parametrize("draws", [1, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FAIR)
def test_a_true_bound_is_given_where_the_data_allows_one(name, draws):
    errors, accepted = outcomes(FAIR[name], draws)
    assert np.sum((errors <= RATE) & (accepted > 0.6)) >= 0.75 * draws
