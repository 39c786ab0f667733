"""House numbers against objects, with the hyperparameters of Huseljic et al. (2020)."""

from bench import Images, Pair


class SvhnCifar10(Pair):
    name = "svhn-cifar10"
    label = "SVHN against CIFAR-10"
    of_paper = True
    train = Images("svhn", "train")
    test = Images("svhn", "test")
    test_ood = {"cifar10": Images("cifar10", "train")}
    val_ood = Images("cifar100", "train")
    train_ood = Images("tinyimagenet", "train")
    keeps_copies = True
    tuning = "the authors' choice, with OOD images"
    settings = {
        "ae-dnn.lam": 0.090914,
        "ae-dnn.id_prior": 2,
        "pn.gamma": 1.368635,
        # Their search gave 0.496799, but their published network was trained at 0.3: see docs/results.md.
        "dropout.dropout": 0.3,
        "gan.ood_factor": 7.98354,
    }
