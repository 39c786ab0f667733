"""Six of MNIST's digits against the other four, a near-OOD pair that Outlier odds was not designed on."""

from bench import Images, Pair


class HeldOutDigits(Pair):
    name = "mnist6"
    label = "MNIST's digits 0–5 against 6–9"
    train = Images("mnist", "train", classes=range(6))
    test = Images("mnist", "test", classes=range(6))
    test_ood = {"6-9": Images("mnist", "test", classes=range(6, 10))}
    settings = {"epochs": 12}
