"""What planning knows about the network that `--backbone` names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import torch
from torch import nn

from bench.common.checksums import sha256
from bench.common.errors import BenchError, choose, first_line
from bench.common.files import expand_user
from bench.core.backbone import Backbone
from bench.core.network import Network
from bench.nets import hubs
from bench.nets.backbones import BACKBONES
from bench.nets.checkpoints import from_file, read_class_names
from bench.nets.cut import Cut
from bench.nets.names import HUBS
from bench.nets.parts import Body, Head
from bench.nets.plain import backbone_of, built, new_backbone, split
from bench.nets.probing import dependence_on_batch, example_images, probing
from bench.plugins.loading import describe_failure
from bench.plugins.registry import LoadedPlugin, Registry


@dataclass(frozen=True)
class Traits:
    """What running a network has shown."""

    stages: int
    classes: int
    """Those of its own head; 0 if it has none."""
    cut: Cut | None
    """None for the backbones that are written as a `Backbone`."""
    fault: str
    """Why no row can use it, if none can."""
    remarks: tuple[str, ...] = ()
    gives_probabilities: bool = False
    """If so, its logits are their logarithms."""


@dataclass(frozen=True)
class Weights:
    """A user's file, or with none the published weights."""

    file: Path | None = None
    key: str = ""
    """The part of the file, if the user chose one."""
    checksum: str = ""

    @classmethod
    def of(cls, file: Path | None, key: str) -> "Weights":
        return cls(file.absolute(), key, sha256(file)) if file else cls()


@dataclass(frozen=True)
class Architecture:
    name: str
    definition: str = ""
    """What decides the network beside its name: a plugin's code, or a Hugging Face configuration."""
    plugin: LoadedPlugin[Network] | None = None
    folder: Path | None = None
    """Where a Hugging Face model lies, if not on the hub."""
    checksum: str = ""
    """That of the weights of a model that was given in memory."""

    @classmethod
    def named(cls, written: str, registry: Registry) -> "Architecture":
        hub, _, model = written.strip().partition("/")
        for folder in map(expand_user, [written, model] if hub.lower() == "hf" else [written]):
            if written not in (*registry.networks, *BACKBONES) and (folder / "config.json").is_file():
                folder = folder.resolve()
                return cls(f"hf/{folder.name}", hubs.hf_definition(str(folder)), folder=folder)
        if model and hub.lower() == "timm":
            return cls(f"timm/{hubs.timm_name(model)}")
        if model and hub.lower() == "torchvision":
            return cls(f"torchvision/{hubs.torchvision_name(model)}")
        if model and hub.lower() == "hf":
            return cls(f"hf/{model}", hubs.hf_definition(model))
        hint = f"{registry.hint()} A pretrained one is timm/NAME, torchvision/NAME, hf/NAME or a Hugging Face folder."
        name = choose("backbone", written, [*BACKBONES, *registry.networks], hint)
        return cls(name, found.code, found) if (found := registry.networks.get(name)) else cls(name)

    @property
    def from_hub(self) -> bool:
        return self.name.startswith(HUBS)

    def network(self, size: int | None = None) -> Network | None:
        """None for the backbones that are written as a `Backbone`."""
        if self.from_hub:
            return hubs.hub_network(self.name, self.definition, size, self.folder)
        return self.plugin.plugin() if self.plugin else None

    @cache  # noqa: B019 (there are few, and rows are resolved many times)
    def traits(self, size: int) -> Traits:
        """With random weights. It also shows that the network can be built and takes images of this size."""
        network = self.network(size)
        with self._explained(size), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            net = new_backbone(network, size, 2, 0.0) if network else BACKBONES[self.name]((3, size, size), 2, 0.0)
            return _traits_of(net, len(network.mean) if network else 3, size)

    @cache  # noqa: B019
    def given(self, size: int, weights: Weights, *, keeps_head: bool) -> Traits:
        """With those weights. Random ones stand in for any that would have to be downloaded."""
        network = self.network(size)
        assert network is not None
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            module, outputs, remarks = self._module(network, size, weights.file, None, weights.key, download=False)
            with self._explained(size):
                body, head = split(module, network, size, outputs, keeps_head=keeps_head)
                net = backbone_of(body, head or nn.Linear(body.cut.shape[0], 2), network)
                found = _traits_of(net, len(network.mean), size)
        return replace(found, classes=found.classes if head else 0, remarks=remarks + found.remarks)

    def published_classes(self, size: int) -> int:
        """The classes of a hub model's own head; 0 if it has none."""
        network = self.network(size)
        return max(2, network.classes) if isinstance(network, hubs.HubNetwork) and network.classes else 0

    def class_names(self, file: Path | None) -> Sequence[str]:
        """What the outputs of these weights stand for, if that is known. A hub's names are its own weights' alone."""
        own = () if file and self.from_hub else (self.network() or Network).class_names
        names = list(map(str, (_class_names_in(file, sha256(file)) if file else ()) or own))
        counts = Counter(names)
        # A single logit may have a name, which says nothing of the other class.
        return [f"{name} ({at})" if counts[name] > 1 else name for at, name in enumerate(names) if len(names) > 1]

    def load(
        self, size: int, file: Path | None, classes: int | None, key: str = "", *, keeps_head: bool = True
    ) -> tuple[Body, nn.Linear | Head | None]:
        """With the weights of `file`, or else the published ones. Without `classes`, it has as many as they have."""
        network = self.network(size)
        assert network is not None
        module, outputs, _ = self._module(network, size, file, classes, key, download=True)
        return split(module, network, size, outputs, keeps_head=keeps_head)

    def _module(
        self, network: Network, size: int, file: Path | None, classes: int | None, key: str, *, download: bool
    ) -> tuple[nn.Module, int, tuple[str, ...]]:
        """With the argument of `build` that makes such a module, and what the user must know of its weights."""
        if file:
            with self._explained(size, prefix=False):
                return from_file(partial(built, network), self.name, file, key, classes)
        assert isinstance(network, hubs.HubNetwork)
        outputs = network.classes or 2
        if not (download or self.folder):
            with self._explained(size):
                return network.build(outputs), outputs, ()
        try:
            return network.published(), outputs, network.remarks
        except (OSError, ValueError, RuntimeError) as error:
            raise BenchError(
                f"the weights of {self.name} could not be fetched ({first_line(error)}). Check the connection, set "
                "HF_HOME or TORCH_HOME to a cache that has them, or give a file with --weights."
            ) from error

    @contextmanager
    def _explained(self, size: int, *, prefix: bool = True) -> Iterator[None]:
        try:
            yield
        except BenchError as error:
            raise BenchError(f"the backbone {self.name} cannot be used: {error}") if prefix else error from None
        except Exception as error:
            cause = first_line(describe_failure(error, self.plugin.file) if self.plugin else error)
            usual = (self.network() or Network).image_size
            fix = f"Use --image-size {usual}." if size != usual else "Check its `build`, `image_size` and `mean`."
            fault = "cannot take" if size != usual else "cannot be built, or cannot take"
            raise BenchError(f"the backbone {self.name} {fault} {size}×{size} images ({cause}). {fix}") from None


@cache
def _class_names_in(file: Path, _checksum: str) -> Sequence[str]:
    return read_class_names(file)


def _traits_of(net: Backbone, channels: int, size: int) -> Traits:
    x, body = example_images(channels, size), getattr(net, "body", None)
    with probing(net):
        maps, features = net.feature_maps(x)
        if any(each.ndim != 4 for each in maps) or net.head(features).shape != (len(x), net.head.out_features):
            raise BenchError("it must give N×K logits from N×D features, and each of its `stages` N×C×H×W maps.")
        if not isinstance(body, Body):
            return Traits(len(maps), net.head.out_features, None, "")
        fault = dependence_on_batch(body, x) or dependence_on_batch(net.head, features)
    return Traits(len(maps), net.head.out_features, body.cut, fault, body.remarks)
