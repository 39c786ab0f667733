"""Calibrators, the Laplace approximation and conformal sets, on the logits of a made-up classifier."""

from unittest.mock import patch

import numpy as np
import torch

from tests.sources.recorded import against
from tests.support import derived, head_only, vectors

# Every image gets this u. It is not a half, so that u and 1 − u differ.
DRAW = 0.3


def drawn(count, seed, classes=4):
    """Overconfident logits with a mean of zero, which favour the last class too much, and their labels."""
    random = np.random.RandomState(seed)
    logits = 1.5 * random.randn(count, classes)
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    logits = 2 * logits + np.linspace(0, 1, classes)
    return (logits - logits.mean(1, keepdims=True)).astype(np.float32), labels


def fitted(file, count, classes=4, tested=6, **settings):
    """The fitted model, and its prediction for new logits."""
    with patch("torch.rand_like", lambda like: torch.full_like(like, DRAW)):
        model = derived(file, head_only(np.eye(classes)), vectors(*drawn(count, 0, classes)), **settings)
        return model, model.predict(vectors(drawn(tested, 1, classes)[0]).stored)


@against("temperature-scaling", "gpleiss/temperature_scaling", "Jingkang50/OpenOOD", "dirichletcal/experiments_dnn")
def temperature_scaling(**settings):
    model, prediction = fitted("temperature_scaling", 400, **settings)
    return {"fitted state": model.basis.state["temperature"], "score": 1 - prediction.score}


@against("vector-scaling", "dirichletcal/experiments_dnn")
def vector_scaling(**settings):
    model, prediction = fitted("vector_scaling", 400, **settings)
    state = model.basis.state
    return {"fitted state": 1 + state["t"] + state["delta"], "probabilities": prediction.probs}


@against("dirichlet-calibration", "dirichletcal/experiments_dnn")
def dirichlet_calibration(**settings):
    """Their λ and μ are our strengths over the 400 images. They fit by Adam, which stops near the minimum."""
    model, prediction = fitted("dirichlet_calibration", 400, **settings)
    state = model.basis.state
    return {
        "fitted state: weights": (1 + state["t"]) * torch.eye(4) + state["D"],
        "fitted state: intercepts": state["b"],
        "probabilities": prediction.probs,
    }


@against("isotonic", "zhang64-llnl/Mix-n-Match-Calibration")
def isotonic(**settings):
    """Theirs are not normalised."""
    model, _ = fitted("isotonic", 400, **settings)
    log_probs = torch.tensor(drawn(6, 1)[0]).double().log_softmax(1)
    return {"probabilities": model.method.calibrate(log_probs, model.basis.state).exp()}


@against("histogram-binning", "markus93/NN_calibration")
def histogram_binning(**settings):
    model, prediction = fitted("histogram_binning", 1000, **settings)
    state = model.basis.state
    return {"fitted state": state["hits"][:, 0] / state["counts"][:, 0], "probabilities": prediction.probs}


def head_and_features():
    """The features are positive, as after a ReLU, so the bias is correlated with the weights."""
    random = np.random.RandomState(0)
    weight, bias, features = random.randn(3, 5), random.randn(3), np.abs(random.randn(66, 5))
    labels = (features @ weight.T + bias + random.gumbel(size=(66, 3))).argmax(1)
    return weight, bias, features[:60], labels[:60], 3 * features[60:]


@against("laplace", "aleximmer/Laplace")
def laplace():
    """Their prior precision is the point of our grid at which their marginal likelihood is highest."""
    weight, bias, train, labels, test = head_and_features()
    values = {}
    for name, settings in (("full", {}), ("Kronecker", {"kronecker": True})):
        model = derived("laplace", head_only(weight, bias), vectors(train, labels), **settings)
        values[f"fitted state: prior precision, {name}"] = model.basis.state["prior_precision"]
        values[f"probabilities: {name}"] = model.predict(vectors(test).stored).probs
    return values


def sets_of(model, prediction):
    return {"fitted state: threshold": model.basis.state["thresholds"][0], "sets": prediction.sets}


@against("lac", "aangelopoulos/conformal_classification")
def lac():
    """They interpolate a tenth of the way to the next score. Their temperature is held at 1."""
    return sets_of(*fitted("lac", 2000, 6, 12))


@against("aps", "msesia/arc")
def aps():
    """With 205 images, their interpolated quantile nearly falls on our order statistic."""
    fixed = fitted("aps", 205, 6, 12, randomised=False)[1]
    return sets_of(*fitted("aps", 205, 6, 12)) | {"sets: not randomised": fixed.sets}


@against("raps", "aangelopoulos/conformal_classification")
def raps():
    """210 images give the threshold, where their rank is ours. They get our split, and a temperature of 1."""
    model, prediction = fitted("raps", 300, 9, 12)
    chosen = {f"fitted state: {name}": model.basis.state[name] for name in ("penalty", "free_ranks")}
    return chosen | sets_of(model, prediction)
