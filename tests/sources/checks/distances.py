"""The detectors that measure distances among features. Most sources give a confidence, which is minus our score."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from tests.sources.recorded import against
from tests.support import derived, head_only, scores, vectors

OPENOOD = "Jingkang50/OpenOOD"


@dataclass(frozen=True)
class Inputs:
    weight: np.ndarray
    bias: np.ndarray
    train: np.ndarray
    labels: np.ndarray
    val: np.ndarray
    queries: np.ndarray

    def fit(self, file, **settings):
        parent = head_only(self.weight, self.bias)
        return derived(file, parent, vectors(self.train, self.labels), vectors(self.val), **settings)

    def confidence(self, model):
        return -scores(model, vectors(self.queries))


@cache
def inputs(count=1200, width=12, classes=4, *, unequal=True, dead=False):
    """Features on unequal scales, which the head often misclassifies. A `dead` one is 0 except in the queries."""
    random = np.random.RandomState(0)
    centres, scales = 1 + random.randn(classes, width), random.uniform(0.3, 2, width)
    labels = random.permutation(np.arange(count) % (classes + unequal) % classes)

    def draw(labels):
        return (scales * (centres[labels] + 1.5 * random.randn(len(labels), width)).clip(0)).astype(np.float32)

    train, val, queries = draw(labels), draw(labels[:600]), draw(np.arange(8) % classes)
    if dead:
        train[:, 0], queries[:, 0] = 0, 1
    # Rows that summed to zero would leave the sources' origin for ViM to rounding.
    weight = (centres - centres.mean(0) + 0.3 * random.randn(classes, width)) / scales * 8 / width
    bias = random.randn(classes) / 4
    return Inputs(weight.astype(np.float32), bias.astype(np.float32), train, labels, val, queries)


def score(file, given, **settings):
    return {"score": given.confidence(given.fit(file, **settings))}


def gaussians(file, given, **settings):
    model = given.fit(file, **settings)
    whitening, means = (model.basis.state[name] for name in ("whitening", "means"))
    return {
        "fitted state: means": (means @ whitening.pinverse())[:, 1:4],
        "fitted state: precision": (whitening @ whitening.T)[1],
        "score": given.confidence(model),
    }


@against("mahalanobis", "pokaxpoka/deep_Mahalanobis_detector")
def mahalanobis():
    values = gaussians("mahalanobis", inputs())
    return values | {"score": values["score"] / 2}


@against("mahalanobis", OPENOOD)
def mahalanobis_with_a_dead_feature(**settings):
    return gaussians("mahalanobis", inputs(dead=True), **settings)


@against("mahalanobis-unit", "mueller-mp/maha-norm")
def mahalanobis_unit():
    return gaussians("mahalanobis_unit", inputs())


@against("rmds", "google/uncertainty-baselines")
def rmds():
    return {"score": -score("rmds", inputs())["score"]}


@against("rmds", OPENOOD)
def rmds_with_a_dead_feature():
    model = inputs(dead=True).fit("rmds")
    whitening = model.basis.state["all.whitening"]
    return {"fitted state: precision": (whitening @ whitening.T)[1], "score": inputs(dead=True).confidence(model)}


@against("knn", "deeplearning-wisc/knn-ood", OPENOOD)
def knn():
    return {"score": -(score("knn", inputs())["score"] ** 2)}


def nnguide(count, **settings):
    """The source was given the images in an order that puts every hundredth of each class in its bank."""
    given = inputs(count, unequal=False)
    model = given.fit("nnguide", **settings)
    return {"fitted state: size of the bank": len(model.basis.state["guides"]), "score": given.confidence(model)}


@against("nnguide", "roomo7time/nnguide")
def nnguide_of_the_authors():
    return nnguide(8000)


@against("nnguide", OPENOOD)
def nnguide_of_openood(**settings):
    # Its bank ends with the first batch that passes 1%.
    return nnguide(19_960, **settings)


@against("she", "zjs975584714/SHE_ood_detection", OPENOOD)
def she():
    model = inputs().fit("she")
    return {"fitted state: patterns": model.basis.state["patterns"][:, :4], "score": inputs().confidence(model)}


@against("fdbd", "litianliu/fDBD-OOD")
def fdbd():
    """The sources sum over the other classes, where the paper takes their mean."""
    return {"score": 9 * score("fdbd", inputs(classes=10))["score"]}


@against("fdbd", OPENOOD)
def fdbd_on_its_grid():
    return {f"score: power {power}": 3 * score("fdbd", inputs(), power=power)["score"] for power in (1, 0)}


@against("nci", "litianliu/NCI-OOD", OPENOOD)
def nci():
    return score("nci", inputs()) | {"score: alpha 0.1": score("nci", inputs(), alpha=0.1)["score"]}


@against("neco", "ElviraTianQin/OOD-in-Deep-Learning")
def neco():
    """That repository has a copy of the authors' code."""
    given = inputs(width=128, classes=10, dead=True)
    return score("neco", given) | {"score: for a transformer": score("neco", given, max_logit=True)["score"]}


def vim(given, **settings):
    model = given.fit("vim", **settings)
    return {"fitted state: alpha": model.basis.state["scale"], "score": given.confidence(model)}


@against("vim", "haoqiwang/vim")
def vim_of_the_authors():
    return vim(inputs()) | {"score: 768 features": vim(inputs(2600, 768))["score"]}


@against("vim", OPENOOD)
def vim_of_openood(**settings):
    return vim(inputs(width=300), **settings)


@against("residual", "haoqiwang/vim")
def residual():
    return score("residual", inputs())


@against("residual", OPENOOD)
def residual_of_openood(**settings):
    """Its record has a wider tolerance, since OpenOOD finds the smallest axes in float32."""
    return score("residual", inputs(width=530), **settings)


@against("pnml", "kobybibas/pnml_ood_detection")
def pnml():
    return {"score": -score("pnml", inputs())["score"]}
