"""scikit-learn's 8×8 digits: 0 to 4 against 8 and 9. It needs no download."""

from bench import Images, Pair


class Digits(Pair):
    name = "digits"
    label = "Digits 0–4 against 8–9"
    of_paper = True
    note = "This pair is a toy, with a few hundred 8×8 images: it shows that the harness works, and ranks no method."
    train = Images("digits", "train", classes=range(5))
    test = Images("digits", "test", classes=range(5))
    test_ood = {"digits-8-9": Images("digits", "all", classes=[8, 9])}
    val_ood = Images("digits", "all", classes=[7])
    train_ood = Images("digits", "all", classes=[5, 6])
    settings = {"epochs": 30, "batch_size": 64, "gan.width": 8, "gan.epochs": 30, "gan.batch_size": 64}
