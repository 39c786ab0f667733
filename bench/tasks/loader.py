"""Builds models from a run folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.common.errors import BenchError
from bench.core.augmentation import Augmentation
from bench.core.backbone import Backbone
from bench.core.derived import Basis, Derived
from bench.core.method import Method
from bench.core.network import Network
from bench.core.parameters import instantiate
from bench.core.plugin import Parameterised
from bench.legacy.plugins import as_stored, has_code
from bench.plugins.loading import PluginFiles, PluginName, classes_in
from bench.plugins.objects import GivenPlugin
from bench.plugins.registry import Registry
from bench.store.folder import Address, Store
from bench.training.models import Model, assemble, build_net, frozen_net
from bench.training.spec import AugmentationSpec, EncoderSpec, ModelSpec

PRETRAINED_FILE, HEAD_FILE = "body.safetensors", "head.safetensors"


def tensor_file(selection: str) -> str:
    return f"{selection}.safetensors"


class Loader:
    """Builds models from a run folder, and from the plugin files of their methods and networks."""

    def __init__(self, store: Store, files: PluginFiles, device: torch.device) -> None:
        self.store, self.files, self.device = store, files, device
        self._plugins: dict[PluginName, Any] = {}

    def method(self, spec: ModelSpec) -> Method | Derived:
        plugin = self._plugin(("methods", spec.method), spec.code, Parameterised)
        return instantiate(as_stored(plugin, spec.code), spec.params)

    def augmentation(self, spec: AugmentationSpec) -> Augmentation:
        return instantiate(self._plugin(("augmentations", spec.name), spec.code, Augmentation), spec.params)

    def network(self, name: str, code: str) -> Network:
        return self._plugin(("backbones", name), code, Network)()

    def builder(self, spec: ModelSpec, start: Address | None = None) -> Callable[..., Backbone]:
        """`start` has the pretrained weights of the network's body."""

        def build(extra_outputs: int = 0, dropout: float = 0.0) -> Backbone:
            net = build_net(spec, self.network, extra_outputs, dropout)
            if start:
                body, given = net.get_submodule("body"), self.pretrained(start)
                # An auxiliary head has the shape of the classes that it was trained for, and is never used.
                own = {name: each for name, each in body.state_dict().items() if each.shape != given[name].shape}
                body.load_state_dict(given | own)
            return net

        return build

    def basis(self, spec: ModelSpec, selection: str) -> Basis:
        made: dict[str, Model] = {}
        return Basis([self.model(parent, selection, made) for parent in spec.parents], spec.classes)

    def model(self, spec: ModelSpec, selection: str, made: dict[str, Model] | None = None) -> Model:
        tensors = partial(self.store.tensors, name=tensor_file(selection))
        return assemble(spec, self.method, self.network, tensors, self.device, made)

    def pretrained(self, address: Address) -> dict[str, Tensor]:
        return self.store.tensors(address, PRETRAINED_FILE)

    def encoder(self, encoder: EncoderSpec) -> Backbone:
        return frozen_net(encoder, self.network, self.pretrained(encoder.weights), self.device)

    def _plugin(self, key: PluginName, code: str, base: type) -> Any:
        if isinstance(file := self.files[key], GivenPlugin):
            return file.plugin
        if key not in self._plugins:
            classes = (each for each in classes_in(file) if issubclass(each, base))
            plugin = next((each for each in classes if vars(each).get("name") == key[1]), None)
            if not plugin or not has_code(plugin, code):
                raise BenchError(f"{file} has been edited since this job was planned. Run the grid again.")
            self._plugins[key] = plugin
        return self._plugins[key]


def check_unchanged(spec: ModelSpec, registry: Registry, out: Path) -> None:
    """Raises unless a model of the run folder `out` can still be built as it was."""
    for key, code in spec.plugins().items():
        if not (found := registry.of_models.get(key)) or not (found.given or has_code(found.plugin, code)):
            absent = "is not loaded. Give its file with --plugins, or in Python its class with plugins="
            state = "has changed. Run the grid again" if found else absent
            raise BenchError(f"the plugin {key[1]!r}, which {out} was run with, {state}.")
