"""What the post-hoc rows are timed against: `python -m tests.benchmarks.peer_post_hoc plain|peer DATA WEIGHTS`.

It has all cores and PyTorch's defaults, and prints its seconds, without those of its imports and of reading the files.
"""

import sys
import time
from functools import partial

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bench.plugins.registry import Registry

OOD = ["cifar100", "tin", "mnist", "svhn", "texture", "places365"]
SETS = ["cifar10_train", "openood_cifar10_val", "openood_tin_val", *(f"openood_{s}_test" for s in ["cifar10", *OOD])]
# Those that it serves from its cache. It runs the network again for each of ReAct, ASH, SCALE, VRA and GradNorm.
SHARED = "ordinary,max-logit,energy,entropy,gen,kl-matching,mahalanobis,rmds,gmm,knn,nnguide,she,fdbd,nci,vim,dice,pnml"


def dataset(path, network):
    bundle = np.load(path)
    x = torch.from_numpy(bundle["images"]).float() / 255
    x = nn.functional.interpolate(x[:, None], 32, mode="bilinear") if x.ndim == 3 else x.permute(0, 3, 1, 2)
    x = (x - torch.tensor(network.mean)[:, None, None]) / torch.tensor(network.std)[:, None, None]
    return TensorDataset(x.contiguous(), torch.from_numpy(bundle["labels"]).long())


def resnet20(weights):
    network = Registry().networks["resnet20"].plugin()
    model = network.build(10).eval().requires_grad_(False)
    model.load_state_dict(dict(load_file(weights)))
    return model, network


def plain(model, sets):
    for images in sets:
        for x in images.tensors[0].split(256):
            model(x)


def peer(model, sets):
    from pytorch_ood import detector as d
    from pytorch_ood.benchmark import Benchmark
    from pytorch_ood.utils import extract_features

    train, val, _, test, *oods = sets
    head, model.linear = model.linear, nn.Identity()
    whole = nn.Sequential(model, head)

    class Bundles(Benchmark):
        ood_names = OOD

        def train_set(self):
            return train

        def test_sets(self, known=True, unknown=True):
            return [test + TensorDataset(each.tensors[0], torch.full((len(each),), -1)) for each in oods]

    on_logits = [make(whole) for make in (d.MaxSoftmax, d.MaxLogit, d.EnergyBased, d.Entropy, d.GEN, d.KLMatching)]
    on_logits[-1].fit(DataLoader(val, 256))
    on_features = [make(model) for make in (d.Mahalanobis, d.RMD, d.GMM, d.KNN)]
    on_features += [make(model, head) for make in (d.NNGuide, d.SHE, d.fDBD, d.NCI, d.PNML)]
    on_features += [d.ViM(model, 16, head.weight, head.bias), d.DICE(model, head.weight, head.bias, 0.9)]
    features = extract_features(DataLoader(train, 256), model, "cpu")
    for each in on_features:
        each.fit_features(*features)
    found = Bundles().evaluate([*on_logits, *on_features], {"batch_size": 256}, cache=True)
    assert len(found) == len(OOD) * len(SHARED.split(","))


if __name__ == "__main__":
    work, data, weights = sys.argv[1:]
    model, network = resnet20(weights)
    call = partial({"plain": plain, "peer": peer}[work], model, [dataset(f"{data}/{s}.npz", network) for s in SETS])
    start = time.perf_counter()
    with torch.no_grad():
        call()
    print(time.perf_counter() - start)
