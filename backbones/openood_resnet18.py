"""OpenOOD's two ResNet-18s (Zhang et al., 2023). Its checkpoints load unchanged."""

from torch import Tensor, nn

from bench import Network


class Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut = nn.Sequential(nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.shortcut(x)).relu_()


class ResNet18(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), Block(width, width)) for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.layer2(self.layer1(self.bn1(self.conv1(x)).relu_()))
        return self.fc(self.layer4(self.layer3(x)).mean((2, 3)))


class ForCifar10(Network):
    """OpenOOD's ResNet-18 for 32×32 images, with CIFAR-10's normalisation."""

    name = "openood-resnet18"
    mean, std = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)

    def build(self, outputs: int) -> nn.Module:
        return ResNet18(outputs)


class ForCifar100(ForCifar10):
    """The same with CIFAR-100's normalisation."""

    name = "openood-resnet18-cifar100"
    mean, std = (0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)


class ForImageNet200(Network):
    """torchvision's ResNet-18, with ImageNet's preprocessing."""

    name = "openood-resnet18-imagenet200"
    image_size, crop = 224, 224 / 256
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def build(self, outputs: int) -> nn.Module:
        from torchvision.models import resnet18

        return resnet18(num_classes=outputs)
