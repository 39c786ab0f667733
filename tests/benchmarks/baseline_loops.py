"""The loops that a competent researcher writes: a DataLoader, per-image transforms, default Adam, textbook losses.

Each public function sets up one piece of work, and returns the call to time. Nothing here comes from `bench`.
"""

import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch.distributions import Dirichlet, kl_divergence
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from tests.benchmarks import baseline
from tests.benchmarks.workload import BATCH, CLASSES, DROPOUT, MEMBERS, PASSES


class Photos(Dataset):
    """As torchvision's SVHN. The images are 32×32 already, so there is no resize to pay for."""

    def __init__(self, images, labels):
        self.images, self.labels, self.transform = images, labels, transforms.ToTensor()

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index])), int(self.labels[index])


def from_flat(alpha):
    return kl_divergence(Dirichlet(alpha, False), Dirichlet(torch.ones_like(alpha), False)).mean()


def ordinary_loss(z, y, _):
    return F.cross_entropy(z, y)


def dropout_loss(z, y, _):
    noisy = z[:, :-1] + (z[:, -1:] / 2).exp() * torch.randn(2, len(z), CLASSES, device=z.device)
    return F.nll_loss(noisy.softmax(2).mean(0).log(), y, reduction="sum")


def edl_loss(z, y, _):
    alpha, hot = z.clamp(-10, 10).exp() + 1, F.one_hot(y, CLASSES)
    strength = alpha.sum(1, keepdim=True)
    p = alpha / strength
    return ((hot - p) ** 2 + p * (1 - p) / (strength + 1)).sum(1).mean() + 0.1 * from_flat(hot + (1 - hot) * alpha)


def pn_loss(z, y, z_ood):
    target = Dirichlet(1.0 + 99 * F.one_hot(y, CLASSES), False)
    return kl_divergence(Dirichlet(z.exp(), False), target).mean() + from_flat(z_ood.exp())


def ae_dnn_loss(z, y, z_ood):
    alpha = z.exp() + 1
    return 0.95 * F.nll_loss((alpha / alpha.sum(1, keepdim=True)).log(), y) + 0.05 * from_flat(z_ood.exp() + 1)


LOSSES = {"ordinary": ordinary_loss, "dropout": dropout_loss, "edl": edl_loss, "pn": pn_loss, "ae_dnn": ae_dnn_loss}


def _network(work, method="ordinary"):
    net = baseline.LeNet(3, CLASSES + 1, DROPOUT) if method == "dropout" else baseline.LeNet(3, CLASSES)
    return net.to(work.device)


def _stepper(net, method):
    optimizer = torch.optim.Adam(net.parameters(), 1e-3, weight_decay=1e-3)

    def step(x, y, x_ood=None):
        z, z_ood = (net(x), None) if x_ood is None else net(torch.cat([x, x_ood])).chunk(2)
        loss = LOSSES[method](z, y, z_ood)
        optimizer.zero_grad()
        loss.backward()
        if method in ("dropout", "ae_dnn"):
            torch.nn.utils.clip_grad_norm_(net.parameters(), 10)
        optimizer.step()
        return loss.detach()

    return step


def epoch(work, method, source):
    net, device = _network(work, method), work.device
    step, generator = _stepper(net, method), baseline.Generator(3, CLASSES, work.gan_width).to(device).eval()
    train, available = (DataLoader(Photos(*work.images(work.train)), BATCH, shuffle=True) for _ in range(2))
    val, val_ood = (DataLoader(Photos(*work.images(work.val)), BATCH) for _ in range(2))

    def run():
        net.train()
        outliers = iter(available)
        for x, y in train:
            x, y, x_ood = x.to(device), y.to(device), None
            if source == "av":
                x_ood = next(outliers)[0].to(device)
            elif source == "gen":
                with torch.no_grad():
                    x_ood = generator(14.5 * F.normalize(torch.randn(len(x), baseline.LATENT_SIZE, device=device)), y)
            step(x, y, x_ood)
        net.eval()
        with torch.no_grad():
            known, unknown = (
                torch.cat([net(x.to(device))[:, :CLASSES].softmax(1) for x, _ in loader]).cpu()
                for loader in (val, val_ood)
            )
        roc_auc_score([0] * len(known) + [1] * len(unknown), 1 - torch.cat([known, unknown]).amax(1))
        return F.nll_loss(known.log(), torch.from_numpy(val.dataset.labels)).item()

    return run


def _batch(work):
    x, y = next(iter(DataLoader(Photos(*work.images(BATCH)), BATCH)))
    return x.to(work.device), y.to(work.device)


def steps(work):
    step, (x, y) = _stepper(_network(work), "ordinary"), _batch(work)
    return lambda: [step(x, y) for _ in range(work.steps)][-1].item()


def _entropies(member_probs):
    """The mean's entropy; the members' own is computed too, as the aleatoric value needs it."""
    torch.special.entr(member_probs).sum(2).mean(0)
    return torch.special.entr(member_probs.mean(0)).sum(1).mean().item()


def mc_dropout(work):
    net, (x, _) = _network(work, "dropout").train(), _batch(work)
    return torch.no_grad()(lambda: _entropies(torch.stack([net(x)[:, :-1].softmax(1) for _ in range(PASSES)])))


def ensemble(work):
    nets, (x, _) = [_network(work).eval() for _ in range(MEMBERS)], _batch(work)

    @torch.no_grad()
    def run():
        return [_entropies(torch.stack([net(x).softmax(1) for net in nets])) for _ in range(work.steps)][-1]

    return run


def gan_step(work):
    trainer, (x, y) = baseline.GanTrainer(3, CLASSES, work.gan_width, work.device), _batch(work)
    return lambda: trainer.step(x, y)[0].item()
