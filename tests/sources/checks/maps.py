"""The detectors that read pixels or inner feature maps, on a narrow ResNet with a stem and four blocks."""

import numpy as np
import torch
from torch import nn

from backbones.openood_resnet18 import Block
from bench import Basis, FitData
from bench.nets.pooled import Pooled
from bench.training.batches import DeviceSamples
from bench.training.models import TrainedModel
from tests.sources.recorded import against
from tests.support import shipped

OPENOOD = "Jingkang50/OpenOOD"
CLASSES = 3
# The sources divide their steps by these, so the network must normalise with them.
ODIN_STD, LEE_STD = (63.0 / 255, 62.1 / 255, 66.7 / 255), (0.2023, 0.1994, 0.2010)


class NarrowResNet(nn.Module):
    def __init__(self, std):
        super().__init__()
        self.std = torch.tensor(std).view(-1, 1, 1)
        self.conv1, self.bn1 = nn.Conv2d(3, 3, 3, 1, 1, bias=False), nn.BatchNorm2d(3)
        self.layer1, self.layer2, self.layer3, self.layer4 = map(Block, (3, 3, 6, 12), (3, 6, 12, 24))

    def normalised(self, x):
        return (x - 0.5) / self.std

    def forward(self, x):
        x = self.bn1(self.conv1(self.normalised(x))).relu_()
        return self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3))


def images(count, seed, contrast=1.0, size=16):
    """Noise around a colour of each image's own."""
    random = np.random.RandomState(seed)
    pixels = 0.5 + contrast * (0.2 * random.randn(count, size, size, 3) + 0.1 * random.randn(count, 1, 1, 3))
    return DeviceSamples(torch.from_numpy(pixels).float(), torch.arange(count) % CLASSES)


TRAIN, VAL, VAL_OOD, TEST = images(150, 1), images(30, 2), images(30, 3, 1.3), images(8, 4, 1.2)
PHOTOS = DeviceSamples((255 * images(2, 5, size=32).stored.clamp(0, 1)).byte(), torch.arange(2))


def network(std=(0.25, 0.25, 0.25)):
    """It predicts every class, with varied confidence, and often not the label."""
    net, random = (
        Pooled(NarrowResNet(std), nn.Linear(24, CLASSES), 0.0).eval().requires_grad_(False),
        np.random.RandomState(0),
    )
    for name, weight in sorted(net.named_parameters()):
        draw = torch.from_numpy(random.randn(*weight.shape))
        if weight.ndim == 1:
            weight.copy_(0.1 * draw + (1 if name.endswith("weight") else 0.3))
        else:
            weight.copy_(draw / weight[0].numel() ** 0.5)
    net.head.weight *= 4
    net.head.bias -= TRAIN.map(net).mean(0)
    return net


def fitted(file, net, val_ood=None, **settings):
    """The state, and the prediction for the test images."""
    method, parents = shipped(file, **settings), [TrainedModel(shipped("ordinary"), net)]
    state = method.derive(Basis(parents, CLASSES), FitData(TRAIN, VAL, val_ood))
    with torch.no_grad():
        return state, method.predict(Basis(parents, CLASSES, state), next(TEST.batches()))


@against("gram", "VectorInstitute/gram-ood-detection", OPENOOD)
def gram(**settings):
    state, prediction = fitted("gram", network(), **settings)
    return {
        "fitted state: logarithms of the third layer's upper ends, for one class": state["2.amax"][1].abs().log(),
        "fitted state: the layers' mean deviations": state["usual"],
        "score": prediction.score,
    }


@against("rankfeat", "KingJamesSong/RankFeat", OPENOOD)
def rankfeat():
    return {"score": -fitted("rankfeat", network())[1].score}


@against("odin", "facebookresearch/odin", OPENOOD)
def odin():
    """At a temperature of 1,000 all that the score says is in how far the confidence lies above chance."""
    return {"score": 1 - fitted("odin", network(ODIN_STD))[1].score - 1 / CLASSES}


@against("mahalanobis-layers", "pokaxpoka/deep_Mahalanobis_detector")
def mahalanobis_layers():
    net = network(LEE_STD)
    state, prediction = fitted("mahalanobis_layers", net, VAL_OOD)
    basis, x = Basis([TrainedModel(shipped("ordinary"), net)], CLASSES), next(TEST.batches())[:4]
    stepped, _ = shipped("mahalanobis_layers", step=0.005).distances(basis, state, x)
    return {
        "fitted state: the stem's precision": state["0.whitening"] @ state["0.whitening"].T,
        "fitted state: the layers' weights": state["weights"],
        "score": prediction.score,
        "score: each layer's, after a step": -stepped,
    }


@against("mahalanobis-layers", OPENOOD)
def first_layer_mahalanobis(**settings):
    return {"score": -fitted("mahalanobis_layers", network(), VAL_OOD, **settings)[1].score}


@against("tta", "SamsungLabs/pytorch-ensembles")
def tta(**settings):
    """Their random draws were made to go through all 162 views."""
    basis = Basis([TrainedModel(shipped("ordinary"), network())], CLASSES)
    return {"probabilities": shipped("tta", **settings).predict(basis, next(PHOTOS.batches())).probs}
