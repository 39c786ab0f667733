"""The methods that lead OpenOOD's leaderboards. Where a source draws random numbers, it was handed ours."""

import math
from unittest.mock import patch

import torch
from torch import nn

from bench import Batch, FitData
from bench.core.method import loss_parts
from bench.nets.pooled import Pooled
from bench.training.batches import DeviceSamples
from bench.training.optimizers import groups_of
from bench.training.recipe import Recipe
from tests.sources.checks import maps
from tests.sources.checks.distances import inputs, score
from tests.sources.checks.trained import LABELS, normal
from tests.sources.recorded import against
from tests.support import shipped

OPENOOD = "Jingkang50/OpenOOD"


@against("relation", OPENOOD)
def relation():
    return score("relation", inputs()) | {"score: at the power 4": score("relation", inputs(), power=4)["score"]}


@against("rmds-unit", "mueller-mp/maha-norm")
def rmds_unit():
    return score("rmds_unit", inputs())


def frequencies(*shape):
    return normal(1, *shape)


def phases(size):
    return torch.special.ndtr(normal(2, size))


@against("corp", "fanghenshaometeor/ood-kernel-pca")
def corp():
    with patch("torch.randn", frequencies), patch("torch.rand", phases):
        fewer = score("corp", inputs(), random_features=256)["score"]
        return score("corp", inputs()) | {"score: with more samples than random features": fewer}


@against("weiper", "mgranz/weiper")
def weiper():
    given = inputs(width=40)
    with patch("torch.randn", frequencies):
        model = given.fit("weiper")
    return {"fitted state: mean histograms": model.basis.state["usual"][:, ::10], "score": given.confidence(model)}


def wide_network():
    """With 120 features, of which a hundredth is one, and with the validation images' own normalisation."""
    net = maps.network(maps.VAL.stored.std((0, 1, 2), correction=0).tolist())
    widen, head = nn.Linear(24, 120), nn.Linear(120, maps.CLASSES)
    for seed, layer in ((1, widen), (2, head)):
        layer.weight.data, layer.bias.data = normal(seed, *layer.weight.shape) / 6, 0 * layer.bias.data
    return Pooled(nn.Sequential(net.body, widen, nn.ReLU()), head, 0.0).eval().requires_grad_(False)


@against("adascale", OPENOOD)
def adascale():
    state, prediction = maps.fitted("adascale", wide_network())
    of_logits = maps.fitted("adascale", wide_network(), variant="l")[1]
    return {"fitted state: Q": state["usual"], "score": -prediction.score, "score: variant l": -of_logits.score}


@against("nac", "BierOne/ood_coverage")
def nac(**settings):
    def confidence(stages):
        return -maps.fitted("nac", maps.network(), stages=stages, **settings)[1].score

    return {"score": confidence(3), "score: the features alone": confidence(0)}


def seeded(net, scale=0.5):
    for seed, (_, each) in enumerate(sorted(net.named_parameters())):
        each.data = scale * normal(seed, *each.shape)
    return net


def small_network(method):
    """Its batch norm shows which images share a pass."""
    body = nn.Sequential(nn.Flatten(), nn.Linear(18, 6, bias=False), nn.BatchNorm1d(6), nn.Tanh())
    return seeded(method.adapt(Pooled(body, nn.Linear(6, 3 + method.extra_outputs), 0.0)))


def pictures(seed):
    return normal(seed, len(LABELS), 2, 3, 3)


def step_of(method, net, weight, seed=1):
    loss = loss_parts(method.loss(net.train(), Batch(pictures(seed), LABELS)))["train_loss"]
    return {"loss": loss, "gradient": torch.autograd.grad(loss, weight)[0].flatten()[:12]}


def trained_values(method):
    net = small_network(method)
    with torch.no_grad():
        prediction = method.predict(net.eval(), pictures(3)[:4])
    return step_of(method, net, net.body[1].weight), prediction


@against("rotpred", OPENOOD)
def rotpred():
    values, prediction = trained_values(shipped("rotpred"))
    return values | {"score": -prediction.score / math.log(2)}


@against("t2fnorm", OPENOOD)
def t2fnorm():
    values, prediction = trained_values(shipped("t2fnorm", tau=0.1))
    return values | {"probabilities": prediction.probs, "score": prediction.score.log()}


@against("godin", OPENOOD)
def godin(**settings):
    values, prediction = trained_values(method := shipped("godin", **settings))
    groups = groups_of(method, net := small_network(method), Recipe())
    undecayed = [net.get_parameter(name) for each in groups if not each.weight_decay for name in each.names]
    return values | {
        "parameters without decay": torch.cat(undecayed)[0],
        "probabilities": prediction.probs,
        "score": 1 - prediction.score - 1 / 3,
    }


def cider_network(method):
    net = small_network(method)
    net.head.means.copy_(nn.functional.normalize(normal(9, 3, 128)))
    return net


BANK = DeviceSamples(normal(7, 600, 3, 3, 2), torch.arange(600) % 3)


@against("cider", OPENOOD)
def cider():
    net = cider_network(method := shipped("cider"))
    with torch.no_grad():
        method.finish(net.eval(), FitData(BANK, BANK, None))
        squared = method.predict(net, pictures(3)[:4]).score ** 2
    return step_of(method, net, net.body[1].weight) | {"prototypes": net.head.means[:, :4], "score": squared}


def packed_network(method):
    """Its second convolution is wide enough for subgroups, and its widths need rounding up."""
    layers = [nn.Conv2d(2, 256, 2), nn.BatchNorm2d(256), nn.ReLU(), nn.Conv2d(256, 12, 2), nn.Tanh(), nn.Flatten()]
    net = Pooled(nn.Sequential(*layers, nn.Linear(12, 7), nn.Tanh()), nn.Linear(7, 3), 0.0)
    net.input_shape = (2, 3, 3)
    return seeded(method.adapt(net), 0.4)


@against("packed-ensembles", "ENSTA-U2IS-AI/torch-uncertainty")
def packed_ensembles():
    net = packed_network(method := shipped("packed_ensembles"))
    with torch.no_grad():
        probs = method.predict(net.eval(), pictures(3)[:4]).probs
    sizes = [each.numel() for each in net.parameters()]
    return step_of(method, net, net.body[0].weight) | {"layers' sizes": sizes, "probabilities": probs}
