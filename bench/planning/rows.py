"""Resolves a row on a pair: its method, parameters and recipe after every layer of settings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.common.errors import BenchError, choose
from bench.common.words import canonical, listed
from bench.config.grid import GRID_KEYS, Grid, Settings
from bench.config.readers import assignments
from bench.core.derived import Derived
from bench.core.pair import Pair
from bench.core.parameters import Parameter, defaults_of, instantiate, parameters_of
from bench.core.plugin import Parameterised
from bench.data.kinds import kind_named
from bench.data.resizing import Resize
from bench.nets.architectures import Architecture, Weights
from bench.nets.backbones import BACKBONES
from bench.nets.hubs import HubNetwork
from bench.planning.augmentations import ResolvedAugmentation
from bench.planning.pixels import own_resize
from bench.planning.row_names import RowNames
from bench.plugins.registry import LoadedPlugin, Registry
from bench.training.recipe import GanRecipe, Recipe

RECIPE_KEYS: Mapping[str, Parameter] = {
    **parameters_of(Recipe),
    **{f"gan.{name}": each for name, each in parameters_of(GanRecipe).items()},
}

# Its scope is no row, since it belongs to the data.
_ENCODER = ("the data", "encoder")

Layer = dict[tuple[str, str], Any]
"""Checked values by scope and key. The scope is a row, a method, or empty for all."""


@dataclass(frozen=True)
class ResolvedRow:
    name: str
    label: str
    found: LoadedPlugin[Parameterised]
    params: Mapping[str, Any]
    recipe: Recipe
    gan: GanRecipe
    tuning: frozenset[str]
    """Where the tunable values that are not defaults came from."""
    architecture: Architecture
    weights: Sequence[Path]
    """The user's checkpoints of that network, one for each seed."""
    augmentation: ResolvedAugmentation | None = None

    @property
    def changes_pixels(self) -> bool:
        return self.recipe.flips_or_crops or bool(self.augmentation and self.augmentation.plugin.needs_pixels)

    @property
    def pretrained(self) -> bool:
        return bool(self.weights or self.architecture.checksum) or self.architecture.from_hub

    def checkpoint(self, number: int) -> Weights:
        """What the seed at this place starts from."""
        return Weights.of(self.weights[number] if self.weights else None, self.recipe.weights_key)

    @property
    def checkpoints(self) -> list[Weights]:
        return list(map(self.checkpoint, range(len(self.weights) or self.pretrained)))

    @cached_property
    def method(self) -> Parameterised:
        return instantiate(self.found.plugin, self.params)

    @property
    def ood(self) -> str:
        """The source of its outliers. A derived method cannot have the GAN's."""
        source = getattr(self.method, "ood", "none")
        return "none" if issubclass(self.found.plugin, Derived) and source not in ("av", "syn") else source

    @property
    def passes(self) -> int | None:
        """The networks, heads or passes that a prediction averages, where a parameter counts them."""
        known = parameters_of(self.found.plugin)
        return next((value for name, value in self.params.items() if known[name].rules.counts_passes), None)

    @property
    def fit_params(self) -> dict[str, Any]:
        """The parameters that decide the fit."""
        known = parameters_of(self.found.plugin)
        return {name: value for name, value in self.params.items() if known[name].rules.retrain}


class Rows(RowNames):
    """The rows that a grid can name, with their settings. Making it checks every name, key and value in the grid."""

    def __init__(self, grid: Grid, registry: Registry, given: Sequence[Architecture] = ()) -> None:
        """`given` has the networks that no name could build."""
        super().__init__(grid, registry)
        self._architectures = {each.name: each for each in (*map(Architecture, BACKBONES), *given)}
        self._own_resizes: dict[Architecture, Resize] = {}
        self._own = grid.own()
        self._recipe_keys = {**RECIPE_KEYS} | {
            f"{name}.{key}": each
            for name, found in registry.augmentations.items()
            for key, each in parameters_of(found.plugin).items()
        }
        self._row_layers = {name: self._scoped(name, row.params) for name, row in list(self.definitions.items())}
        self._grid_layer, self._last_layer = self._layer(grid.settings), self._layer(grid.overrides)
        self._per_pair = {self.pair_name(name): self._layer(each) for name, each in grid.per_pair.items()}

    @property
    def architecture(self) -> Architecture:
        """The backbone of all rows that name none of their own."""
        return self.architecture_on(None)

    def architecture_on(self, pair: type[Pair] | None) -> Architecture:
        """The same after `per_pair`. It decides the pair's pixels, and `--weights` belong to it."""
        for_pair = self._per_pair.get(pair.name, {}) if pair else {}
        name = (self._grid_layer | for_pair | self._last_layer).get(("", "backbone"), Recipe.backbone)
        return self._architectures[name]

    def encoder_on(self, pair: type[Pair]) -> str:
        """What embeds the pair's samples, if `--backbone` has named an encoder."""
        return str((self._grid_layer | self._per_pair.get(pair.name, {}) | self._last_layer).get(_ENCODER, ""))

    @property
    def keeps_head(self) -> bool:
        """Whether the grid leaves a given network as it is."""
        return not any((self._grid_layer | self._last_layer).get(("", key)) for key in ("new_head", "finetune"))

    def resize(self, pair: type[Pair], architecture: Architecture | None = None) -> Resize:
        """How a backbone takes its images, or else how the pair has them. All rows get those of the grid's."""
        architecture = architecture or self.architecture_on(pair)
        network = architecture.network()
        if isinstance(network, HubNetwork):
            if architecture not in self._own_resizes:
                self._own_resizes[architecture] = own_resize(network, architecture.name)
            return replace(self._own_resizes[architecture], size=self.grid.image_size or network.image_size)
        if network:
            return Resize(self.grid.image_size or network.image_size, network.crop or pair.crop, network.interpolation)
        return Resize(self.grid.image_size or pair.image_size, pair.crop)

    def pair(self, name: str) -> type[Pair]:
        return self.registry.pairs[choose("pair", name, self.registry.pairs, self.registry.hint())].plugin

    def pair_name(self, written: str) -> str:
        """The name of a plugin's pair, or of the user's own data."""
        return written if self._own and written == self._own.name else self.pair(written).name

    def check_used(self, augmentations: Collection[str]) -> None:
        """The command's settings of an augmentation must reach one of these, which its rows train with."""
        for key in (key for _, key in self._last_layer if key in self._recipe_keys.keys() - RECIPE_KEYS.keys()):
            if (name := key.rpartition(".")[0]) not in augmentations:
                raise BenchError(f"{key} is set, but no row trains with {name}. Add --set augment={name}.")

    def variants(self, row: str) -> list[Mapping[str, Any]]:
        """The values of each instance that stands for this row. Its name or its class has none."""
        asked = self.grid.objects.params.items()
        return [values for name, each in asked if canonical(name) == canonical(row) for values in each] or [{}]

    def resolve(self, name: str, pair: type[Pair], values: Settings | None = None) -> ResolvedRow:
        """Later wins: the method's default, the pair's value, the grid, `--set`, an instance's `values`."""
        ancestry, found, pair_layer = self.ancestry(name), self.method_of(name), self._pair_layer(pair)
        last = self._last_layer | self._scoped(name, values or {})
        last |= {(row, "of"): self._parents[row] for row in ancestry if row in self._parents}
        own_rows, for_pair = [row for row in ancestry if row in self.grid.rows], self._per_pair.get(pair.name, {})
        layers = [
            *(self._row_layers[row] for row in ancestry if row in self.shipped),
            pair_layer,
            self._grid_layer,
            for_pair,
            # What `per_pair` says of a row by its name is more specific than the row's definition.
            *(self._row_layers[row] | {at: v for at, v in for_pair.items() if at[0] == row} for row in own_rows),
            last,
        ]
        params, recipe = defaults_of(found.plugin), {key: each.default for key, each in self._recipe_keys.items()}
        known, origins = {**self._recipe_keys, **parameters_of(found.plugin)}, {}
        for layer in layers:
            is_users = self.grid.is_own_file or layer is last
            origin = "set by the user" if is_users else f"set by the grid {self.grid.name}"
            for wanted in ("", *ancestry):
                for (scope, key), value in layer.items():
                    if scope == wanted:
                        (params if scope and key in params else recipe)[key] = value
                        origins[key] = pair.tuning if layer is pair_layer else origin
                        if scope in self.shipped and layer is self._row_layers[scope]:
                            origins[key] = self.shipped[scope].tuning
        # A derived row trains nothing, so only its parents' recipes count.
        values = params if issubclass(found.plugin, Derived) else recipe | params
        tuned = [key for key in origins if key in values and values[key] != known[key].default]
        stated = {self.grid.rows[row].tuning for row in own_rows} - {""}
        if stated:
            # A row's own `tuning` covers all its values, except those that `--set` has replaced.
            tuned = [key for scope, key in last if scope in ("", *ancestry)]
        tuning = frozenset(stated | {origins[key] for key in tuned if known[key].rules.search})

        def under(prefix: str) -> dict[str, Any]:
            return {key.rpartition(".")[2]: each for key, each in recipe.items() if key.rpartition(".")[0] == prefix}

        augmentation = None
        if plugin := self.registry.augmentations.get(recipe["augment"]):
            augmentation = ResolvedAugmentation(plugin, under(recipe["augment"]), self.resize(pair), self.grid.data)
        architecture = self._architectures[recipe["backbone"]]
        weights = self._weights_on(pair) if architecture == self.architecture_on(pair) else ()
        recipes = Recipe(**under("")), GanRecipe(**under("gan"))
        return ResolvedRow(
            name, self._label(name), found, params, *recipes, tuning, architecture, weights, augmentation
        )

    def _weights_on(self, pair: type[Pair]) -> Sequence[Path]:
        if self.grid.weights and self.architecture_on(pair).name in BACKBONES:
            raise BenchError(
                "--weights needs the network that they belong to. Give --backbone, such as resnet20, openood-resnet18 "
                "or torchvision/resnet50, or describe your own with `bench new network`."
            )
        return self.grid.weights

    def _pair_layer(self, pair: type[Pair]) -> Layer:
        layer: Layer = {}
        for key, value in assignments(pair.settings).items():
            # A method whose file is broken must not take down the pairs that have a value for it.
            if self.registry.broken and "." in key and key.partition(".")[0] not in ("gan", *self._scopes):
                continue
            try:
                layer |= self._layer({key: value})
            except BenchError as error:
                raise BenchError(f"in the settings of the pair {pair.name!r}: {error}") from None
        return layer

    def _layer(self, settings: Settings) -> Layer:
        layer: Layer = {}
        for written, value in settings.items():
            scope, _, key = written.rpartition(".")
            # The GAN's and the augmentations' keys have two parts. A method of the same name comes first.
            row, _, part = scope.rpartition(".")
            if canonical(part) in map(canonical, ("gan", *self.registry.augmentations)) and not self._is_named(scope):
                scope, key = row, f"{part}.{key}"
            if scope:
                hint = f"It is in the key {written!r}. {self.registry.hint()}"
                layer |= self._scoped(self._scope(scope, hint), {key: value})
            else:
                key = self._general_key(key)
                if key == "backbone" and canonical(str(value)) not in BACKBONES and self._embeds:
                    layer[_ENCODER] = RECIPE_KEYS[key].read(value, key)
                else:
                    layer["", key] = self._read(self._recipe_keys[key], value, key)
        return layer

    @cached_property
    def _embeds(self) -> bool:
        """Whether all the grid's data is of a kind that an encoder embeds as it is read."""
        pairs = (self.pair(name) for name in self.grid.pairs)
        kinds = [self.grid.kind] if self._own else [kind_named(pair.kind) for pair in pairs]
        return bool(kinds) and all(kind.default_encoder for kind in kinds)

    def _general_key(self, written: str) -> str:
        if written in self._recipe_keys:
            return written
        methods = self.registry.methods.items()
        scoped = [f"{name}.{key}" for name, found in methods for key in parameters_of(found.plugin)]
        hint = f"A key is {listed(RECIPE_KEYS, 'or')}, or METHOD.PARAMETER as `bench list` shows them."
        key = choose("key", written, [*self._recipe_keys, *scoped, *GRID_KEYS], hint)
        if key not in self._recipe_keys:
            option = key.replace("_", "-")
            raise BenchError(f"{key} is not a setting. Give it as --{option}, or at the top of the grid file.")
        return key

    def _scoped(self, scope: str, settings: Settings) -> Layer:
        plugin = self.method_of(scope).plugin
        trained = hasattr(plugin, "loss")
        known = {**(self._recipe_keys if trained else {}), **parameters_of(plugin)}
        hint = f"It has {listed(known)}." + ("" if trained else " It trains nothing: set its parent row's recipe.")
        keys = {choose(f"parameter of {scope}", written, known, hint): value for written, value in settings.items()}
        return {(scope, key): self._read(known[key], value, f"{scope}.{key}") for key, value in keys.items()}

    def _read(self, parameter: Parameter, value: object, key: str) -> Any:
        read = parameter.read(value, key)
        if parameter is RECIPE_KEYS["augment"]:
            hint = f"A row takes one; --sweep augment=a,b compares several. {self.registry.hint()}"
            hint = f"{read} is a method, for --methods." if self._is_named(read) else hint
            return choose("augmentation", read, ["none", *self.registry.augmentations], hint)
        if parameter is not RECIPE_KEYS["backbone"]:
            return read
        architecture = self._architectures.get(read) or Architecture.named(read, self.registry)
        if self._architectures.setdefault(architecture.name, architecture) != architecture:
            raise BenchError(f"two different models are both called {architecture.name}. Rename one's folder.")
        return architecture.name
