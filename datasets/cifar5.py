"""Dog, frog, horse, ship and truck against the rest of CIFAR-10, with the hyperparameters of Huseljic et al. (2020)."""

from bench import Images, Pair


class Cifar5(Pair):
    name = "cifar5"
    label = "CIFAR-10 classes 5–9 against 0–4"
    of_paper = True
    train = Images("cifar10", "train", classes=range(5, 10))
    test = Images("cifar10", "test", classes=range(5, 10))
    test_ood = {"cifar10-0-4": Images("cifar10", "test", classes=range(5))}
    val_ood = Images("cifar100", "train")
    train_ood = Images("tinyimagenet", "train")
    keeps_copies = True
    tuning = "the authors' choice, with OOD images"
    settings = {
        "ae-dnn.lam": 0.042403,
        "ae-dnn.id_prior": 2,
        "pn.gamma": 1.198372,
        # Their search gave 0.433348, but their published network was trained at 0.3: see docs/results.md.
        "dropout.dropout": 0.3,
        "gan.ood_factor": 9.10962,
    }
