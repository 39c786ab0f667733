"""CIFAR under OpenOOD's splits, with the published corruptions or with people's votes in the place of OOD sets."""

from bench import Images, Pair

# The standard fifteen. The four further ones are meant for validation.
KINDS = [
    *("gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    *("snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression"),
]
NAMES = [f"{kind}-{severity}" for kind in KINDS for severity in range(1, 6)]


def splits(name: str, held_out: str) -> list[Images]:
    sources = {"train": name, "val": held_out, "test": held_out}
    return [Images(source, split, image_list=f"{name}/{split}_{name}") for split, source in sources.items()]


class Cifar10C(Pair):
    """CIFAR-10-C (Hendrycks and Dietterich, 2019): 15 corruptions at five severities."""

    name = "cifar10-c"
    label = "CIFAR-10-C"
    train, val, test = splits("cifar10", "openood_cifar10")
    shifted = {name: Images("cifar10c", name) for name in NAMES}
    shifted_from = Images("cifar10", "test")
    crop = 1.0
    keeps_copies = True


class Cifar100C(Cifar10C):
    """The same for CIFAR-100."""

    name = "cifar100-c"
    label = "CIFAR-100-C"
    train, val, test = splits("cifar100", "openood_cifar100_cifar100")
    shifted = {name: Images("cifar100c", name) for name in NAMES}
    shifted_from = Images("cifar100", "test")


class Cifar10H(Pair):
    """CIFAR-10H (Peterson et al., 2019): about 50 people's votes on each test image."""

    name = "cifar10-h"
    label = "CIFAR-10"
    train, val, test = splits("cifar10", "openood_cifar10")
    shifted = {"cifar10h": Images("cifar10h", "test")}
    crop = 1.0
    keeps_copies = True
