"""Calibrators and conformal sets."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import bench
from bench import Role, metrics
from bench.data import splits
from bench.plugins.registry import Registry
from bench.tasks.models import Derive, Train
from bench.training.predict import predict_set
from bench.workflows.export import Choice, export
from tests.support import derived, digit_folder, head_only, planned, run, shipped, vectors

CALIBRATORS = ["vector_scaling", "dirichlet_calibration", "isotonic", "histogram_binning"]


def drawn(count, seed, classes=4, sharpening=2.5):
    """Overconfident logits, with labels from the true probabilities."""
    random = np.random.RandomState(seed)
    logits = 1.5 * random.randn(count, classes)
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    return (sharpening * logits).astype(np.float32).astype(float), labels


def fitted(file, logits, labels, **params):
    return derived(file, head_only(np.eye(logits.shape[1])), vectors(logits, labels), **params)


def predicted(model, logits, labels=None):
    return predict_set(model.predict, vectors(logits, labels), logits.shape[1])


@pytest.mark.parametrize("file", CALIBRATORS)
def test_a_calibrator_removes_most_of_a_known_overconfidence_and_its_children_see_that(file):
    model, (logits, labels) = fitted(file, *drawn(5000, 0)), drawn(10_000, 1)
    probs = predicted(model, logits).probs
    assert metrics.ece(probs, labels) < 0.03 < 0.15 < metrics.ece(softmax(logits, 1), labels)
    np.testing.assert_allclose(predicted(derived("energy", model, vectors(logits)), logits).probs, probs, atol=1e-5)


@pytest.mark.parametrize("file", CALIBRATORS)
def test_eight_right_answers_do_not_ruin_it(file):
    logits, labels = drawn(4000, 1, sharpening=1)
    right = np.flatnonzero(logits.argmax(1) == labels)[:8]
    probs = predicted(fitted(file, logits[right], labels[right]), logits).probs
    assert metrics.nll(probs, labels) < 1.4 * metrics.nll(softmax(logits, 1), labels)


def test_without_its_prior_dirichlet_calibration_is_scikit_learns_regression_on_the_log_probabilities():
    logits, labels = drawn(2000, 0)
    theirs = LogisticRegression(C=1e9, tol=1e-10, max_iter=5000).fit(log_softmax(logits, 1), labels)
    free = {"ridge": 0.0, "off_diagonal": 0.0, "intercept": 0.0}
    ours = predicted(fitted("dirichlet_calibration", logits, labels, **free), logits)
    np.testing.assert_allclose(ours.probs, theirs.predict_proba(log_softmax(logits, 1)), atol=2e-3)


def test_dirichlet_calibration_converges_under_the_strongest_penalty_of_its_range():
    logits, labels = drawn(1000, 0, classes=10)
    strong, strongest = (fitted("dirichlet_calibration", logits, labels, off_diagonal=each) for each in (1e7, 5e9))
    np.testing.assert_allclose(predicted(strongest, logits).probs, predicted(strong, logits).probs, atol=2e-3)


def test_on_two_classes_vector_scaling_is_platts():
    logits, labels = drawn(2000, 0, classes=2)
    theirs = LogisticRegression(C=1e9, tol=1e-10).fit(np.diff(logits), labels).predict_proba(np.diff(logits))
    np.testing.assert_allclose(
        predicted(fitted("vector_scaling", logits, labels, ridge=0.0), logits).probs, theirs, atol=1e-4
    )


def test_isotonic_interpolates_as_scikit_learn_does():
    (logits, labels), probs = drawn(990, 0), softmax(drawn(500, 1)[0], 1)
    theirs = IsotonicRegression(out_of_bounds="clip").fit(softmax(logits, 1).ravel(), np.eye(4)[labels].ravel())
    expected = 0.99 * theirs.predict(probs.ravel()).reshape(-1, 4) + 0.01 * probs
    ours = predicted(fitted("isotonic", logits, labels), drawn(500, 1)[0]).probs
    np.testing.assert_allclose(ours, expected / expected.sum(1, keepdims=True), atol=1e-6)


def test_histogram_binning_gives_the_share_in_a_bin_and_leaves_an_empty_one():
    model = fitted("histogram_binning", np.log([[0.95, 0.05]] * 9), [0] * 6 + [1] * 3, bins=5)
    np.testing.assert_allclose(predicted(model, np.log([[0.9, 0.1], [0.5, 0.5]])).probs[:, 0], [0.69, 0.5], atol=1e-6)


def test_a_bin_includes_its_upper_edge():
    assert shipped("histogram_binning", bins=2).bins_of(torch.tensor([0, 0.5, 0.6, 1]).log()).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(("count", "alpha", "rank"), [(19, 0.1, 18), (8, 0.1, None), (9, 0.7, 3)])
def test_the_conformal_rank(count, alpha, rank):
    scores = np.arange(1, count + 1) / 100
    model = fitted("lac", np.log(np.column_stack([1 - scores, scores])), [0] * count, alpha=alpha)
    assert model.basis.state["thresholds"].item() == pytest.approx(rank / 100 if rank else np.inf, abs=1e-6)
    assert bool(model.basis.warnings) == (rank is None)
    assert predicted(model, np.log([[0.999, 0.001]])).sets.all() == (rank is None)


@pytest.mark.parametrize(("u", "threshold", "members"), [(0.5, 0.8, [False, True, True]), (0.9, 0.5, [False] * 3)])
def test_randomised_aps_may_be_empty(u, threshold, members, monkeypatch):
    monkeypatch.setattr(torch, "rand_like", lambda like: torch.full_like(like, u))
    assert (shipped("aps").nonconformity(torch.tensor([[0.1, 0.6, 0.3]])) <= threshold).tolist() == [members]


def test_raps_penalises_the_ranks_beyond_the_free_ones():
    scores = shipped("raps", randomised=False, penalty=0.1).nonconformity(torch.tensor([[0.1, 0.6, 0.3]]))
    assert scores[0].tolist() == pytest.approx([1.1, 0.0, 0.7])


@pytest.mark.parametrize("file", ["aps", "raps"])
def test_without_its_random_draw_a_set_holds_the_likeliest_class(file):
    logits, labels = drawn(1000, 0, sharpening=5)
    sets = predicted(fitted(file, logits[:500], labels[:500], randomised=False, alpha=0.4), logits[500:]).sets
    assert sets[np.arange(500), logits[500:].argmax(1)].all()


@pytest.mark.parametrize(
    ("count", "params", "chooses"),
    [(100, {}, True), (100, {"penalty": 0.3}, True), (100, {"penalty": 0.3, "free_ranks": 2}, False), (30, {}, False)],
)
def test_raps_chooses_what_is_not_set_if_it_has_the_images(count, params, chooses):
    basis = fitted("raps", *drawn(count, 0), **params).basis
    assert ("penalty" in basis.state) == any("30" in note for note in basis.notes) == chooses
    if chooses and params:
        assert basis.state["penalty"] == 0.3


# Nine of the images for `raps` choose its penalty, so 19 give each threshold.
@pytest.mark.parametrize(("file", "count"), [("lac", 19), ("aps", 19), ("raps", 28)])
def test_over_many_calibration_sets_the_coverage_is_one_less_alpha(file, count):
    torch.manual_seed(0)
    covered = []
    for seed in range(400):
        logits, labels = drawn(count + 50, seed)
        sets = predicted(fitted(file, logits[:count], labels[:count], alpha=0.2), logits[count:]).sets
        covered.append(sets[np.arange(50), labels[count:]].mean())
    # The standard error is 0.005, and a rank that is off by one moves the mean by 0.05.
    assert np.mean(covered) == pytest.approx(0.8, abs=0.016)


def test_by_class_covers_a_class_that_the_network_neglects():
    (logits, labels), worst = drawn(12_000, 0), Registry().metrics["coverage_worst"].plugin()
    logits[:, 0] -= 6
    covers = [
        worst.compute(
            predicted(fitted("lac", logits[:6000], labels[:6000], by_class=each), logits[6000:], labels[6000:])
        )
        for each in (False, True)
    ]
    assert covers[0] < 0.8 < 0.87 < covers[1]


@pytest.mark.slow
@pytest.mark.parametrize(("file", "last"), [("lac", True), ("aps", "randomized")])
def test_the_sets_are_mapies(file, last):
    mapie = pytest.importorskip("mapie.classification")
    (x, y), (logits, labels) = drawn(2000, 2, classes=6, sharpening=1), drawn(14_000, 0, classes=6, sharpening=1)
    network = LogisticRegression().fit(x, y)
    theirs = mapie.SplitConformalClassifier(network, confidence_level=0.9, conformity_score=file, random_state=0)
    options = {"conformity_score_params": {"include_last_label": last}}
    theirs = theirs.conformalize(logits[:9999], labels[:9999]).predict_set(logits[9999:], **options)[1][..., 0]
    torch.manual_seed(0)
    outputs = network.decision_function(logits)
    ours = predicted(fitted(file, outputs[:9999], labels[:9999]), outputs[9999:]).sets
    # APS draws u for each image, so there only the means can agree.
    assert ours.sum(1).mean() == pytest.approx(theirs.sum(1).mean(), rel=0.02)
    assert (ours == theirs).mean() > (0.9995 if file == "lac" else 0.9)


def test_the_calibration_images_choose_nothing_for_any_ancestor():
    jobs = planned(methods="ordinary,lac,aps", seeds=1, set="lac.of=temperature-scaling").jobs
    tasks = [job.task for job in jobs if isinstance(job.task, Train | Derive)]
    halves = sorted((task.model.method, getattr(task.sets["val"], "name", "whole")) for task in tasks)
    chose = [("ordinary", "half 0"), ("ordinary", "whole"), ("temperature-scaling", "half 0")]
    assert halves == [("aps", "half 1"), ("lac", "half 1"), *chose]
    assert sorted([*splits.half(7, 0), *splits.half(7, 1)]) == list(range(7))


def test_a_run_calibrates_on_the_half_that_its_parent_lacks_and_its_export_gives_the_sets():
    images = digit_folder("photos", {"a": 3, "b": 8, "c": 9}, count=90)
    (done,) = run(images=images, methods="lac", backbone="mlp", image_size=8, epochs=5).runs
    val, test = (done.predictions("id-only", role) for role in (Role.VAL, Role.TEST))
    first, second = (splits.half(len(val.labels), which) for which in (0, 1))
    (network,) = done.networks
    chose_by = network["history"][network["chosen"]["id-only"] - 1]["val_nll"]
    assert chose_by == pytest.approx(metrics.nll(val.probs[first], val.labels[first]), rel=1e-5)
    scores = np.sort(1 - val.probs[second, val.labels[second]])
    threshold = scores[int(np.ceil(0.9 * (len(scores) + 1))) - 1] + 1e-6
    assert (test.sets == (1 - test.probs <= threshold)).all()
    assert f"on {len(second)} validation images" in done.notes[0]
    frame = bench.load("out").frame.set_index("metric").value
    assert (frame["coverage"], frame["set_size"]) == (
        test.sets[range(len(test.labels)), test.labels].mean(),
        test.sets.sum(1).mean(),
    )
    model = bench.load_model(export(done.store.root, Choice("lac", force=True), None, Registry()).folder)
    for answer in model.predict(images / "a"):
        assert answer.label_set == tuple(c for c, p in zip("abc", answer.probs, strict=True) if 1 - p <= threshold)
