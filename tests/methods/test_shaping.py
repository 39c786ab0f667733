"""The methods that reshape features, on features unlike those that they were made for."""

import numpy as np
import pytest

from bench import Basis, FitData, metrics
from tests.support import clusters, derived, head_only, scores, shipped, vectors


def transformer_features(standardised=False):
    """A head, and training, ID and OOD features that are layer-normed, so that each image's sum is 0."""
    random = np.random.RandomState(0)
    centres, common, labels = random.randn(10, 384), random.randn(384), np.arange(255) % 5
    sets = [common + centres[labels + offset] + 2 * random.randn(255, 384) for offset in (0, 0, 5)]
    sets = [(each - each.mean(1, keepdims=True)) / each.std(1, keepdims=True) for each in sets]
    if standardised:
        sets = [(each - sets[0].mean(0)) / sets[0].std(0) for each in sets]
    means = np.stack([sets[0][labels == k].mean(0) for k in range(5)]) - sets[0].mean(0)
    return head_only(0.1 * means, -0.1 * means @ sets[0].mean(0)), *(vectors(each, labels) for each in sets)


def auroc(model, known, unknown):
    return metrics.auroc(scores(model, known), scores(model, unknown))


@pytest.mark.parametrize("standardised", [False, True], ids=["as given", "standardised"])
@pytest.mark.parametrize(
    ("file", "params"),
    [("ash", {"variant": each, "quantile": 0.65}) for each in "bsp"]
    + [(file, {}) for file in ("ash", "scale", "react", "vra", "dice", "gradnorm")],
    ids=str,
)
def test_a_score_tells_ood_images_by_signed_features(file, params, standardised):
    parent, train, known, unknown = transformer_features(standardised)
    assert auroc(derived(file, parent, train, **params), known, unknown) > 0.8


@pytest.mark.parametrize("variant", "bsp")
def test_ash_is_the_same_for_a_feature_and_its_weights_with_the_other_sign(variant):
    parent, train, known, _ = clusters(4, 10, 64)
    # No feature is 0, which has no sign to turn.
    features, signs, head = known.stored.flatten(1) + 0.01, np.float32([1, -1] * 32), parent.net.head
    turned = derived("ash", head_only(head.weight.numpy() * signs, head.bias), train, variant=variant)
    expected = scores(derived("ash", parent, train, variant=variant), vectors(features))
    np.testing.assert_allclose(scores(turned, vectors(features.numpy() * signs)), expected, rtol=1e-5)


def test_ash_keeps_enough_of_a_narrow_networks_features():
    parent, train, known, unknown = clusters(2, 150, 32)
    assert auroc(derived("ash", parent, train), known, unknown) > 0.95
    assert auroc(derived("ash", parent, train, fewest=1), known, unknown) < 0.6


@pytest.mark.parametrize("standardised", [False, True])
def test_dice_says_when_it_departs_from_its_authors(standardised):
    parent, train, _, _ = transformer_features(standardised)
    assert bool(derived("dice", parent, train).basis.notes) == standardised


def test_vra_without_limits_is_the_energy_beyond_the_training_range():
    parent, train, beyond = head_only(np.eye(2)), vectors([[1, 2], [2, 1]]), vectors([[0.5, 9]])
    score = scores(derived("vra", parent, train, low=0.0, high=1.0), beyond)
    np.testing.assert_allclose(score, [-np.logaddexp(0.5, 9)], rtol=1e-6)


def test_react_needs_no_training_images():
    react, val = shipped("react"), vectors([[1, 2], [3, 4]])
    assert not react.reads_train
    state = react.derive(Basis([head_only(np.eye(2))], 2), FitData(None, val, None))
    assert state["cap"].item() == pytest.approx(3.7)


def test_openmax_scores_log_probabilities_as_it_does_centred_logits():
    parent, train, _, unknown = clusters(5, 120, 32, noise=2)
    found = []
    for level in (lambda z: z - z.mean(1, keepdim=True), lambda z: z.log_softmax(1)):
        fitted_on, x = (vectors(level(each.map(parent.net)), each.labels) for each in (train, unknown))
        found.append(scores(derived("openmax", head_only(np.eye(5)), fitted_on), x))
    np.testing.assert_allclose(*found, rtol=1e-3, atol=1e-3)
