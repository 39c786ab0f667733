"""The detectors against their formulas, written anew with NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler, normalize
from torch import nn

from bench import embeddings
from bench.core.parameters import parameters_of
from tests.support import clusters, derived, head_only, scores, shipped, vectors

K, D = 4, 12
MODEL, TRAIN, _, OOD = clusters(K, 300, D, noise=2)
# Without ties, which ASH may break either way.
OOD = vectors(OOD.stored.flatten(1) + 1e-3 * torch.arange(D))
W, B = (each.double().numpy() for each in (MODEL.net.head.weight, MODEL.net.head.bias))
F, Y, X = TRAIN.stored.flatten(1).double().numpy(), TRAIN.labels.numpy(), OOD.stored.flatten(1).double().numpy()


def logits(features):
    return features @ W.T + B


def energy(features):
    return logsumexp(logits(features), 1)


P, ANSWER, RIGHT = softmax(logits(X), 1), logits(X).argmax(1), logits(F).argmax(1) == Y
# Ten images of each class.
BANK = np.concatenate([F[k == Y][::30] for k in range(K)])


def nearest_class(train, labels, x):
    means = np.stack([train[labels == k].mean(0) for k in np.unique(labels)])
    shared = EmpiricalCovariance(assume_centered=True).fit(train - means[labels])
    return np.min([shared.mahalanobis(x - mean) for mean in means], 0)


def kl_matching():
    p = softmax(logits(F), 1)
    return np.min([stats.entropy(P, p[p.argmax(1) == k].mean(0), axis=1) for k in range(K)], 0)


def gradnorm():
    head = nn.Linear(D, K).double()
    head.load_state_dict(MODEL.net.head.state_dict())
    losses = (-head(torch.from_numpy(x)).log_softmax(0).mean() for x in X)
    return [-torch.autograd.grad(loss, head.weight)[0].abs().sum().item() for loss in losses]


def openmax():
    train, z = logits(F), logits(X)
    members = [train[(k == Y) & RIGHT] for k in range(K)]
    tails = [np.sort(np.linalg.norm(each - each.mean(0), axis=1))[-20:] for each in members]
    # The paper's library shifts the distances by 10,000, and fits a Weibull distribution.
    fits = [
        stats.weibull_min(*stats.weibull_min.fit(tail + 1e4, 1e4, floc=0, scale=1e4 + tail.mean())) for tail in tails
    ]
    found = []
    for row in z:
        kept = row.copy()
        for rank, k in enumerate(np.argsort(-row)[:3]):
            kept[k] *= 1 - (1 - rank / 3) * fits[k].cdf(np.linalg.norm(row - members[k].mean(0)) + 1e4)
        found.append(np.log(softmax([(row - kept).sum(), *kept])[0]))
    return found


def gmm():
    own = [np.cov(F[k == Y].T, bias=True) for k in range(K)]
    gaussians = (stats.multivariate_normal(F[k == Y].mean(0), (300 * own[k] + np.mean(own, 0)) / 301) for k in range(K))
    return -logsumexp([each.logpdf(X) for each in gaussians], 0, 1 / K)


def residual():
    origin = np.linalg.lstsq(W, -B, 1e-6)[0]
    return np.linalg.norm((X - origin) @ np.linalg.svd(F - origin, full_matrices=False)[2][D // 2 :].T, axis=1)


def neco():
    train, x = map(StandardScaler().fit(F).transform, (F, X))
    return -np.linalg.norm(PCA(K).fit(train).transform(x), axis=1) / np.linalg.norm(x, axis=1)


def fdbd():
    z = logits(X)
    margins = [
        np.mean([(z[i, c] - z[i, k]) / np.linalg.norm(W[c] - W[k]) for k in range(K) if k != c])
        for i, c in enumerate(ANSWER)
    ]
    return -np.array(margins) / np.linalg.norm(X - F.mean(0), axis=1)


def ash():
    kept = stats.rankdata(-X, "ordinal", axis=1) <= 2
    return -energy(kept * X.sum(1, keepdims=True) / 2)


def vra():
    low, high = np.quantile(F, [0.6, 0.9], 0)
    return -energy(np.where(low > X, 0, np.minimum(X, high)))


def pnml():
    unit, train = normalize(X), normalize(F)
    h = np.einsum("ij,jk,ik->i", unit, np.linalg.inv(train.T @ train), unit)[:, None]
    p = softmax(logits(unit), 1)
    return np.log((p / (p + (1 - p) * p ** (h / (1 + h)))).sum(1)) / np.log(K)


FORMULAS = {
    "entropy": lambda: stats.entropy(P, axis=1),
    "gen": lambda: ((P * (1 - P)) ** 0.1).sum(1),
    "kl_matching": kl_matching,
    "gradnorm": gradnorm,
    "openmax": openmax,
    "rmds": lambda: nearest_class(F, Y, X) - nearest_class(F, 0 * Y, X),
    "mahalanobis_unit": lambda: nearest_class(normalize(F), Y, normalize(X)),
    "gmm": gmm,
    "residual": residual,
    "neco": neco,
    "knn": lambda: np.sort(np.linalg.norm(normalize(X)[:, None] - normalize(F), axis=2))[:, 49],
    "nnguide": lambda: -energy(X) * np.sort(normalize(X) @ normalize(BANK).T * energy(BANK))[:, -10:].mean(1),
    "she": lambda: [-x @ F[(k == Y) & RIGHT].mean(0) for x, k in zip(X, ANSWER, strict=True)],
    "fdbd": fdbd,
    "nci": lambda: -(W[ANSWER] * normalize(X - F.mean(0))).sum(1) - 0.01 * X.sum(1),
    "ash": ash,
    "scale": lambda: -energy(X * np.exp(X.sum(1) / np.sort(X)[:, -2:].sum(1))[:, None]),
    "dice": lambda: -logsumexp(X @ (W * (W * F.mean(0) > np.quantile(W * F.mean(0), 0.9))).T + B, 1),
    "vra": vra,
    "pnml": pnml,
}
SETTINGS = {
    "ash": {"variant": "b", "quantile": 0.85},
    "nci": {"alpha": 0.01},
    "neco": {"per_class": 1.0},
    "openmax": {"distance": "euclidean", "top": 3},
}


@pytest.mark.parametrize("file", FORMULAS)
def test_a_detector_gives_its_formula_and_leaves_the_probabilities_alone(file):
    model = derived(file, MODEL, TRAIN, **SETTINGS.get(file, {}))
    tolerance = 1e-2 if file == "openmax" else 5e-4
    np.testing.assert_allclose(scores(model, OOD), FORMULAS[file](), rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(OOD.map(lambda x: model.predict(x).probs), P, atol=1e-5)


def test_nnguide_can_leave_out_its_neighbours_energy():
    model = derived("nnguide", MODEL, TRAIN, scaled=False, bank=1.0, k=3)
    guidance = np.sort(normalize(X) @ normalize(F).T)[:, -3:].mean(1)
    np.testing.assert_allclose(scores(model, OOD), -energy(X) * guidance, rtol=5e-4)


def test_neco_can_leave_the_features_their_scale():
    share = np.linalg.norm(PCA(K).fit(F).transform(X), axis=1) / np.linalg.norm(X - F.mean(0), axis=1)
    model = derived("neco", MODEL, TRAIN, per_class=1.0, standardise=False)
    np.testing.assert_allclose(scores(model, OOD), -share, atol=5e-4)


@pytest.mark.parametrize("file", ["ash", "scale", "dice"])
def test_shaping_never_changes_the_class(file):
    x = vectors([[4, 3, 2, 1]])
    model = derived(file, head_only([[1, 0, 0, 0], [0, 0, 1.5, 1.5]]), x, quantile=0.5)
    assert x.map(lambda x: model.predict(x).probs).argmax() == 1


@pytest.mark.parametrize(
    ("file", "name", "grid"),
    [
        ("knn", "k", (50, 100, 200, 500, 1000)),
        ("fdbd", "power", (1, 0)),
        ("nci", "alpha", (0.0001, 0.001, 0.01, 0.1)),
        ("vim", "principal", (256, 1000)),
    ],
)
def test_a_search_grid_is_openoods(file, name, grid):
    parameter = parameters_of(type(shipped(file)))[name]
    assert tuple(parameter.read(each, name) for each in parameter.rules.search.grid) == grid


@pytest.mark.parametrize(("width", "size"), [(64, 32), (512, 256), (768, 512), (1024, 512), (2048, 1000)])
def test_vim_keeps_as_many_dimensions_as_its_authors(width, size):
    minor = embeddings.minor_axes(torch.eye(width), shipped("vim").principal, 50_000, set())
    assert minor.shape == (width, width - size)


@pytest.mark.parametrize(("asked", "size", "noted"), [(0.25, 16, 0), (20.0, 20, 0), (256.0, 32, 1), (2.7, 3, 1)])
def test_a_principal_subspace_is_a_share_or_a_dimension_and_a_note_says_where_it_cannot_be(asked, size, noted):
    minor = embeddings.minor_axes(torch.eye(64), asked, 300, notes := set())
    assert (64 - minor.shape[1], len(notes)) == (size, noted)


@pytest.mark.parametrize(("queries", "rows", "k"), [(70, 31_003, 50), (3, 31_003, 1), (70, 900, 1000), (64, 5000, 7)])
def test_the_search_finds_what_sorting_all_products_does(queries, rows, k):
    random = np.random.RandomState(0)
    asked, bank = (random.randint(-99, 99, (count, 8)).astype("f4") for count in (queries, rows))
    values, found = embeddings.nearest(torch.from_numpy(asked), torch.from_numpy(bank), k)
    np.testing.assert_array_equal(values, -np.sort(-asked @ bank.T)[:, :k])
    np.testing.assert_array_equal(values, np.take_along_axis(asked @ bank.T, found.numpy(), 1))
    assert all(len(set(each)) == len(each) for each in found.tolist())


@pytest.mark.parametrize("count", [5, 40])
def test_laplace_inverts_the_whole_curvature_with_fewer_samples_than_features_and_with_more(count):
    state = derived("laplace", MODEL, vectors(F[:count], Y[:count])).basis.state
    inputs, prior = np.c_[F[:count], np.ones(count)], state["prior_precision"].item()
    terms = zip(softmax(logits(F[:count]), 1), inputs, strict=True)
    curvature = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(f, f)) for p, f in terms)
    inverse = np.linalg.inv(curvature + prior * np.eye(len(curvature))).reshape(K, D + 1, K, D + 1)
    np.testing.assert_allclose(state["covariances"], np.einsum("kikj->kij", inverse), atol=1e-4 / prior)

    def cost(prior):
        return prior * (np.square(W).sum() + B @ B) + np.linalg.slogdet(curvature / prior + np.eye(len(curvature)))[1]

    assert cost(prior) < min(cost(0.8 * prior), cost(1.25 * prior))


def test_laplace_survives_a_feature_as_large_as_a_timestamp():
    model, stamps = head_only(np.c_[W, np.zeros(K)], B), np.c_[F, 1.7e9 + 1e4 * np.arange(len(F))]
    assert np.isfinite(scores(derived("laplace", model, vectors(stamps, Y)), vectors(stamps))).all()
