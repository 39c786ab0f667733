"""OpenOOD's network for ImageNet-200 (Zhang et al., 2023): torchvision's ResNet-18, with ImageNet's preprocessing."""

from torch import nn

from bench import Network


class ForImageNet200(Network):
    name = "openood-resnet18-imagenet200"
    image_size, crop = 224, 224 / 256
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def build(self, outputs: int) -> nn.Module:
        from torchvision.models import resnet18

        return resnet18(num_classes=outputs)
