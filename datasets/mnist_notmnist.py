"""Handwritten digits against letters from fonts, with the hyperparameters of Huseljic et al. (2020)."""

from bench import Images, Pair


class MnistNotMnist(Pair):
    name = "mnist-notmnist"
    label = "MNIST against notMNIST"
    of_paper = True
    train = Images("mnist", "train")
    test = Images("mnist", "test")
    test_ood = {"notmnist": Images("notmnist", "test")}
    val_ood = Images("kmnist", "train")
    train_ood = Images("emnist_letters", "train")
    keeps_copies = True
    tuning = "the authors' search, with OOD images"
    settings = {
        "ae-dnn.lam": 0.024993,
        "ae-dnn.id_prior": 2,
        "pn.gamma": 4.41242,
        "dropout.dropout": 0.494537,
        "gan.ood_factor": 8.74477,
    }
