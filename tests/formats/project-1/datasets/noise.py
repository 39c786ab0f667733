from bench import Images, Pair


class Noise(Pair):
    name = "noise"
    train, test, test_ood = Images("known", "train"), Images("known", "test"), {"far": Images("far", "all")}
    val_ood, train_ood = Images("near", "all"), Images("other", "all")
