"""The scores that read one image's logits or features, on a head as wide as that of the authors' DenseNet."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import torch

from tests.sources.recorded import against
from tests.support import derived, head_only, scores, shipped, vectors

OPENOOD = "Jingkang50/OpenOOD"
CLASSES, WIDTH = 12, 342


@cache
def inputs(classes=CLASSES):
    """The three sets differ in size of activation, some training labels are wrong, and the mean logit is not 0."""
    random = np.random.RandomState(0)
    centres = random.randn(classes, WIDTH)

    def draw(labels, signal):
        # A softplus, since a low quantile of a ReLU's outputs is 0 however it is taken.
        return np.logaddexp(0, signal * centres[labels] + random.randn(len(labels), WIDTH)).astype(np.float32)

    labels = np.arange(1500) % classes
    train = draw(labels, 1.0)
    labels[:36] = (labels[:36] + 1) % classes
    return SimpleNamespace(
        weight=(0.04 * centres + 0.01 * random.randn(classes, WIDTH)).astype(np.float32),
        bias=(1 + 0.3 * random.randn(classes)).astype(np.float32),
        train=train,
        labels=labels,
        # The last class is never the answer here.
        val=draw(np.arange(30) % (classes - 1), 0.7),
        x=draw(np.arange(8), np.array([1.2, 1, 1, 0.9, 0.8, 0.6, 0.3, 0])[:, None]),
    )


def fitted(file, classes=CLASSES, **settings):
    given = inputs(classes)
    train, parent = vectors(given.train, given.labels), head_only(given.weight, given.bias)
    model = derived(file, parent, train, vectors(given.val), **settings)
    return model.basis.state, scores(model, vectors(given.x))


def ordinary_confidence():
    return 1 - scores(head_only(inputs().weight, inputs().bias), vectors(inputs().x))


@against("ordinary", "hendrycks/error-detection")
def ordinary():
    net, x = head_only(inputs().weight, inputs().bias).net.requires_grad_(), torch.from_numpy(inputs().x)
    loss = shipped("ordinary").loss(net, SimpleNamespace(x=x, y=torch.arange(len(x))))
    return {"loss": loss, "gradient": torch.autograd.grad(loss, net.head.bias)[0], "score": ordinary_confidence()}


@against("ordinary", OPENOOD)
def ordinary_score():
    return {"score": ordinary_confidence()}


@against("max-logit", "hendrycks/anomaly-seg", OPENOOD)
def max_logit():
    return {"score": -fitted("max_logit")[1]}


@against("energy", "wetliu/energy_ood")
def energy():
    return {"score": fitted("energy")[1], "score: temperature 10": fitted("energy", temperature=10.0)[1]}


@against("energy", OPENOOD)
def negative_energy():
    return {"score": -fitted("energy")[1]}


@against("entropy", "robin-chan/meta-ood")
def entropy():
    return {"score": fitted("entropy")[1] / np.log(CLASSES)}


@against("gen", "XixiLiu95/GEN", OPENOOD)
def gen():
    # More classes than it reads.
    return {"score": -fitted("gen", 120)[1]}


@against("kl-matching", OPENOOD)
def kl_matching():
    state, score = fitted("kl_matching")
    return {"fitted state: first template": state["log_templates"][0].exp(), "score": -score}


@against("openmax", "abhijitbendale/OSDN", OPENOOD)
def openmax(**settings):
    state, score = fitted("openmax", **settings)
    return {"fitted state: first mean": state["means"][0], "score": score}


@against("gradnorm", "deeplearning-wisc/gradnorm_ood", OPENOOD)
def gradnorm():
    return {"score": -CLASSES * fitted("gradnorm")[1]}


@against("react", "deeplearning-wisc/react", OPENOOD)
def react():
    state, score = fitted("react")
    return {"fitted state: cap": state["cap"], "score": -score}


@against("ash", "andrijazz/ash")
def ash():
    others = {f"score: ASH-{each.upper()}": -fitted("ash", variant=each, quantile=0.65)[1] for each in "bp"}
    return {"score": -fitted("ash")[1]} | others


@against("ash", OPENOOD)
def binary_ash(**settings):
    return {"score": -fitted("ash", **settings)[1]}


@against("scale", "kai422/SCALE", OPENOOD)
def scale():
    return {"score": -fitted("scale")[1]}


@against("dice", "deeplearning-wisc/dice", OPENOOD)
def dice():
    state, score = fitted("dice")
    return {"fitted state: each class's sum of weights": state["weight"].sum(1), "score": -score}


@against("vra", "zeroQiaoba/VRA", OPENOOD)
def vra(**settings):
    state, score = fitted("vra", **settings)
    return {f"fitted state: {name}": state[name].flatten()[:6] for name in ("low", "high")} | {"score": -score}
