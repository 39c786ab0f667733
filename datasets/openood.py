"""The four benchmarks of OpenOOD v1.5 (Zhang et al., 2023): whole OOD sets, in the groups near and far."""

from bench import Images, Pair

CIFAR_FAR = ["mnist", "svhn", "texture", "places365"]


def listed(benchmark: str, split: str, name: str = "") -> Images:
    """One of OpenOOD's lists. Where the data folder lacks it, a bundle serves."""
    name = name or benchmark
    # Each benchmark cleans some OOD sets of its own classes, so they share no bundle.
    source = f"openood_{name}" if benchmark == "cifar10" else f"openood_{benchmark}_{name}"
    source = name if split == "train" and name.startswith("cifar") else source
    return Images(source, split, image_list=f"{benchmark}/{split}_{name}")


def ood_sets(benchmark: str, groups: dict[str, list[str]]) -> dict[str, Images]:
    return {name: listed(benchmark, "test", name) for members in groups.values() for name in members}


class Cifar10(Pair):
    """CIFAR-10 under OpenOOD v1.5's protocol, with near and far OOD sets."""

    name = "openood-cifar10"
    label = "CIFAR-10, OpenOOD's protocol"
    train, val, test = (listed("cifar10", split) for split in ("train", "val", "test"))
    val_ood = listed("cifar10", "val", "tin")
    groups = {"near": ["cifar100", "tin"], "far": CIFAR_FAR}
    test_ood = ood_sets("cifar10", groups)
    whole_ood, crop = True, 1.0
    keeps_copies = True


class Cifar100(Cifar10):
    """The same for CIFAR-100."""

    name = "openood-cifar100"
    label = "CIFAR-100, OpenOOD's protocol"
    train, val, test = (listed("cifar100", split) for split in ("train", "val", "test"))
    val_ood = listed("cifar100", "val", "tin")
    groups = {"near": ["cifar10", "tin"], "far": CIFAR_FAR}
    test_ood = ood_sets("cifar100", groups)


class ImageNet200(Pair):
    """The same for 200 of ImageNet's classes. Its network is openood-resnet18-imagenet200."""

    name = "openood-imagenet200"
    label = "ImageNet-200, OpenOOD's protocol"
    note = "OpenOOD's own figures are from openood-resnet18-imagenet200, trained with random resized crops."
    train, val, test = (listed("imagenet200", split) for split in ("train", "val", "test"))
    val_ood = listed("imagenet200", "val", "openimage_o")
    groups = {"near": ["ssb_hard", "ninco"], "far": ["inaturalist", "textures", "openimage_o"]}
    test_ood = ood_sets("imagenet200", groups)
    whole_ood, image_size, crop = True, 224, 224 / 256
    keeps_copies = True


class ImageNet(ImageNet200):
    """The same for ImageNet-1k. Its network is torchvision/resnet50.IMAGENET1K_V1."""

    name = "openood-imagenet"
    label = "ImageNet-1k, OpenOOD's protocol"
    note = "OpenOOD's own figures are from torchvision/resnet50.IMAGENET1K_V1; without that tag, the name means V2."
    train, val, test = (listed("imagenet", split) for split in ("train", "val", "test"))
    val_ood = listed("imagenet", "val", "openimage_o")
    test_ood = ood_sets("imagenet", ImageNet200.groups)
