import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from sklearn import metrics as sk

from bench import metrics

# Few distinct values, so that nearly every example has ties.
tied_scores = st.lists(st.integers(-4, 8).map(lambda n: n / 4), min_size=1, max_size=60)


@st.composite
def classified(draw):
    classes, count = draw(st.integers(3, 6)), draw(st.integers(1, 50))
    random = np.random.RandomState(draw(st.integers(0, 2**31)))
    weights = random.randint(1, 6, (count, classes))
    return weights / weights.sum(1, keepdims=True), random.randint(classes, size=count)


@given(tied_scores, tied_scores, st.sampled_from(["ood", "id"]))
def test_detection_metrics_agree_with_scikit_learn(known, unknown, positive):
    is_ood, scores = np.arange(len(known + unknown)) >= len(known), np.array(known + unknown)
    truth, ranking = (is_ood, scores) if positive == "ood" else (~is_ood, -scores)
    false_rate, true_rate, _ = sk.roc_curve(truth, ranking, drop_intermediate=False)
    assert metrics.auroc(known, unknown) == pytest.approx(sk.roc_auc_score(is_ood, scores))
    assert metrics.aupr(known, unknown, positive) == pytest.approx(sk.average_precision_score(truth, ranking))
    assert metrics.fpr95(known, unknown, positive) == pytest.approx(false_rate[np.argmax(true_rate >= 0.95)])


@given(classified())
def test_classification_metrics_agree_with_scikit_learn(example):
    probs, labels = example
    classes = range(probs.shape[1])
    assert metrics.accuracy(probs, labels) == pytest.approx(sk.accuracy_score(labels, probs.argmax(1)))
    assert metrics.nll(probs, labels) == pytest.approx(sk.log_loss(labels, probs, labels=classes))
    summed = sk.brier_score_loss(labels, probs, labels=classes)
    assert metrics.brier(probs, labels) == pytest.approx(summed / len(classes))


@given(classified())
def test_ece_is_the_weighted_gap_over_left_open_bins(example):
    probs, labels = example
    confidence, right = probs.max(1), probs.argmax(1) == labels
    bins = [(confidence > index / 15) & (confidence <= (index + 1) / 15) for index in range(15)]
    expected = sum(each.mean() * abs(right[each].mean() - confidence[each].mean()) for each in bins if each.any())
    assert metrics.ece(probs, labels) == pytest.approx(expected)


def test_fpr95_has_two_meanings():
    known, unknown = list(range(1, 21)), [10.5, 19.5, 21, 22]
    assert metrics.fpr95(known, unknown, positive="ood") == 0.5
    assert metrics.fpr95(known, unknown, positive="id") == 0.25
    assert metrics.auroc(known, unknown) == 0.8625


def test_aupr_has_two_directions():
    assert metrics.aupr([0.1, 0.2, 0.6], [0.5], positive="ood") == 0.5
    assert metrics.aupr([0.1, 0.2, 0.6], [0.5], positive="id") == pytest.approx(11 / 12)


def test_a_confidence_of_exactly_one_falls_in_the_last_bin():
    assert metrics.ece([[0.96, 0.04], [0.96, 0.04], [1, 0]], [0, 0, 1]) == pytest.approx(0.30667, abs=1e-5)


def test_nll_floors_the_probability():
    assert metrics.nll([[1.0, 0.0]], [1]) == pytest.approx(8 * np.log(10))


def test_tensors_with_gradients_are_taken():
    assert metrics.accuracy(torch.eye(2, requires_grad=True), torch.tensor([0, 0])) == 0.5


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: metrics.accuracy([[2.0, -1.0]], [0]), "softmax"),
        (lambda: metrics.nll([[0.5, 0.5]], [2]), "from 0 to 1"),
        (lambda: metrics.nll([[0.5, 0.5]], [-1]), "from 0 to 1"),
        (lambda: metrics.ece([[0.5, 0.5]], [0, 1]), "1 rows of probs but 2 labels"),
        (lambda: metrics.auroc([], [1]), "non-empty"),
        (lambda: metrics.auroc([float("nan")], [1]), "NaN"),
        (lambda: metrics.aupr([0], [1], positive="in"), "'ood' or 'id'"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
