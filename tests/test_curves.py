import itertools

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from bench import curves, metrics


def test_aurc_of_a_worked_example():
    probs = [[0.9, 0.1], [0.8, 0.2], [0.7, 0.3]]
    assert metrics.aurc(probs, [0, 1, 0]) == pytest.approx((0 + 1 / 2 + 1 / 3) / 3)


def test_tied_risks_are_the_mean_over_every_order_of_the_ties():
    uncertainty, wrong = np.array([1, 0, 1, 2, 1, 2]), np.array([1, 0, 0, 1, 1, 0])
    orders = [list(each) for each in itertools.permutations(range(6)) if (np.diff(uncertainty[list(each)]) >= 0).all()]
    expected = np.mean([np.cumsum(wrong[order]) / np.arange(1, 7) for order in orders], axis=0)
    np.testing.assert_allclose(curves.risks(uncertainty, wrong), expected)


def test_reliability_bins_agree_with_scikit_learn():
    random = np.random.RandomState(0)
    probs, labels = random.dirichlet([0.5] * 4, 500), random.randint(4, size=500)
    _, confidence, accuracy = curves.calibration_bins(probs, labels, 15)
    expected = calibration_curve(probs.argmax(1) == labels, probs.max(1), n_bins=15)
    np.testing.assert_allclose([accuracy, confidence], expected)


def test_histograms_share_their_bins_even_for_one_value():
    edges, known, unknown = curves.shared_histograms(np.ones(4), np.ones(6))
    assert (len(edges), known.sum(), unknown.sum()) == (31, 4, 6)


def test_the_front_holds_what_nothing_cheaper_beats():
    assert curves.pareto_front(np.array([5, 1, 1, 2, 9]), np.array([0.9, 0.6, 0.7, 0.7, 0.8])) == [2, 0]
