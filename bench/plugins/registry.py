"""Finds the plugins: shipped, in the current directory, at `--plugins`, or behind an entry point."""

import copy
import importlib.metadata
import importlib.util
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from bench.common.errors import BenchError
from bench.common.files import expand_user, expanded
from bench.common.words import canonical
from bench.core.augmentation import Augmentation
from bench.core.metric import Metric
from bench.core.network import INTERPOLATIONS, Network
from bench.core.pair import Images, Pair, TextPair
from bench.core.parameters import defaults_of
from bench.core.plugin import Configurable, Parameterised, Plugin
from bench.plugins.code import builtin_folder, is_engine
from bench.plugins.loading import (
    KINDS,
    PluginFiles,
    PluginName,
    classes_in,
    code_of,
    describe_failure,
    looks_like_plugin,
)
from bench.plugins.objects import GivenPlugin, code_of_class

ENTRY_POINT_GROUP = "bench.plugins"

P = TypeVar("P", bound=Plugin)
Plugins = Sequence[str | Path | type[Plugin]] | str | Path | type[Plugin] | None


@dataclass(frozen=True)
class LoadedPlugin(Generic[P]):
    plugin: type[P]
    file: Path
    code: str
    given: GivenPlugin | None = None
    """If it was given as a class, and not found in a file."""

    @classmethod
    def of(cls, plugin: type[P]) -> "LoadedPlugin[P]":
        try:
            if "name" not in vars(plugin):
                raise TypeError(_lacks_name(plugin))
            _check(plugin)
            return cls(plugin, (given := GivenPlugin(plugin)).file, code_of_class(plugin), given)
        except (TypeError, OSError) as error:
            raise BenchError(f"the class {plugin.__name__} cannot be used: {error}") from None

    @property
    def shipped(self) -> bool:
        return not self.given and self.file.parent in map(builtin_folder, KINDS)


class Registry:
    """Each kind is imported on first use. A file that does not import is kept in `broken`, and the rest work."""

    def __init__(self, paths: Sequence[Path] = (), *, look_here: bool = True) -> None:
        self._homes = [Path.cwd()] if look_here else []
        self.broken: dict[Path, str] = {}
        self.replaced: dict[str, Path] = {}
        """The files whose plugins take the place of shipped ones, by name."""
        self._found: dict[str, Mapping[str, LoadedPlugin[Any]]] = {}
        self._given: Sequence[LoadedPlugin[Any]] = ()
        self._extra = [file for path in paths for file in _files_at(path)] + list(self._entry_point_files())

    @classmethod
    def having(cls, plugins: Plugins, *, look_here: bool = True) -> "Registry":
        """With the files and the classes of a keyword `plugins`."""
        given = [] if plugins is None else list(plugins) if isinstance(plugins, list | tuple) else [plugins]
        given = [type(each) if isinstance(each, Plugin) else each for each in given]
        classes = [each for each in given if isinstance(each, type) and issubclass(each, Plugin)]
        paths: list[Any] = [each for each in given if not any(each is plugin for plugin in classes)]
        return cls(list(map(expanded, paths)), look_here=look_here).with_classes(classes)

    def with_plugins(self, given: Sequence[LoadedPlugin[Any]]) -> "Registry":
        """Each takes the place of any other plugin of its kind and name."""
        registry = copy.copy(self)
        registry._given = [*self._given, *given]
        return registry

    def with_classes(self, classes: Iterable[type[Plugin]]) -> "Registry":
        """A shipped class is found in its file as usual."""
        own = (each for each in dict.fromkeys(classes) if not each.__module__.startswith("bench."))
        return self.with_plugins(list(map(LoadedPlugin.of, own)))

    @property
    def methods(self) -> Mapping[str, LoadedPlugin[Parameterised]]:
        return self.of("methods", Parameterised)

    @property
    def augmentations(self) -> Mapping[str, LoadedPlugin[Augmentation]]:
        return self.of("augmentations", Augmentation)

    @property
    def pairs(self) -> Mapping[str, LoadedPlugin[Pair]]:
        return self.of("datasets", Pair)

    @property
    def networks(self) -> Mapping[str, LoadedPlugin[Network]]:
        return self.of("backbones", Network)

    @property
    def metrics(self) -> Mapping[str, LoadedPlugin[Metric]]:
        return self.of("metrics", Metric)

    def of(self, kind: str, base: type[P]) -> Mapping[str, LoadedPlugin[P]]:
        """The subclasses of `base` in the folders named `kind`, and in the files that were given."""
        if kind not in self._found:
            self._found[kind] = self._collect(kind, base)
        given = [each for each in self._given if issubclass(each.plugin, base)]
        if not given:
            return self._found[kind]
        by_name = {canonical(each.plugin.name): each for each in (*self._found[kind].values(), *given)}
        return {each.plugin.name: each for each in by_name.values()}

    @property
    def of_models(self) -> dict[PluginName, LoadedPlugin[Any]]:
        """The plugins that a model can be made of, or trained with."""
        kinds: dict[str, Mapping[str, LoadedPlugin[Any]]] = {"methods": self.methods, "backbones": self.networks}
        kinds["augmentations"] = self.augmentations
        return {(kind, name): found for kind, plugins in kinds.items() for name, found in plugins.items()}

    @property
    def files(self) -> PluginFiles:
        """What a worker may need."""
        return {name: found.given or found.file for name, found in self.of_models.items()}

    def load_all(self) -> None:
        """Finds every broken file and every clash of names now, before any work is done."""
        _ = self.methods, self.augmentations, self.pairs, self.networks, self.metrics

    def hint(self) -> str:
        """What to add to the error for an unknown name."""
        return " ".join([*(f"A plugin did not load: {cause}." for cause in self.broken.values()), "See `bench list`."])

    def _collect(self, kind: str, base: type[P]) -> dict[str, LoadedPlugin[P]]:
        found: dict[str, LoadedPlugin[P]] = {}
        folders = [builtin_folder(kind), *(home / kind for home in self._homes)]
        files = [*(file for folder in folders for file in _plugin_files(folder)), *self._extra]
        for file in dict.fromkeys(file.resolve() for file in files):
            for new in self._read(file, base):
                old = found.setdefault(canonical(new.plugin.name), new)
                # The same code in two places, such as a checkout and its installed copy, is one plugin.
                if (old.code, old.plugin.__name__) == (new.code, new.plugin.__name__):
                    continue
                if new.shipped or not old.shipped:
                    raise BenchError(
                        f"two plugins are named {new.plugin.name!r}: one in {old.file} and one in {new.file}. "
                        "Change the `name` of one."
                    )
                # Otherwise every plugin that a new version ships could break a user's project.
                found[canonical(new.plugin.name)], self.replaced[new.plugin.name] = new, new.file
        return {each.plugin.name: each for each in found.values()}

    def _read(self, file: Path, base: type[P]) -> list[LoadedPlugin[P]]:
        try:
            classes = [each for each in classes_in(file) if issubclass(each, base)]
            named = [each for each in classes if "name" in vars(each)]
            if classes and not named and not any(each.__subclasses__() for each in classes):
                raise TypeError(_lacks_name(classes[0]))
            for each in named:
                _check(each)
            return [LoadedPlugin(each, file, code_of(each)) for each in named]
        except (Exception, SystemExit) as error:
            self.broken[file] = describe_failure(error, file)
            return []

    def _entry_point_files(self) -> Iterator[Path]:
        for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
            try:
                spec = importlib.util.find_spec(entry.module)
                if spec is None:
                    raise ModuleNotFoundError(f"there is no module {entry.module}")
            except Exception as error:
                self.broken[Path(entry.module)] = f"the entry point {entry.name!r}: {error}"
                continue
            for path in spec.submodule_search_locations or [str(spec.origin)]:
                yield from _files_at(Path(path))


def check_name(name: object, kind: str) -> None:
    """Names are listed with commas and set with `=`, so they can hold neither."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or {",", "="} & set(name):
        raise BenchError(f"{name!r} cannot name a {kind}: use printable text without a comma or an equals sign.")


def _lacks_name(plugin: type[Plugin]) -> str:
    return f'{plugin.__name__} has no name. Add a line such as `name = "my-plugin"`.'


def _check(plugin: type[Plugin]) -> None:
    check_name(plugin.name, "plugin")
    if issubclass(plugin, Configurable):
        defaults_of(plugin)
    for hook in plugin._required:
        if is_engine(getattr(plugin, hook).__module__):
            raise TypeError(f"{plugin.__name__} must define `{hook}`.")
    if issubclass(plugin, Pair) and not issubclass(plugin, TextPair):
        if not isinstance(plugin.shifted, Mapping):
            raise TypeError('`shifted` must name its sets, as in `shifted = {"fog-3": Images("cifar10c", "fog-3")}`.')
        if not isinstance(plugin.test_ood, Mapping):
            raise TypeError('`test_ood` must name its sets, as in `test_ood = {"cifar10": Images("cifar10", "test")}`.')
        required = [
            getattr(plugin, "train", None),
            getattr(plugin, "test", None),
            *plugin.test_ood.values(),
            *plugin.shifted.values(),
        ]
        if not all(
            isinstance(each, Images)
            for each in [*required, *filter(None, [plugin.val, plugin.val_ood, plugin.train_ood])]
        ):
            raise TypeError(f"{plugin.__name__} needs `train` and `test`, and each of its sets must be an `Images`.")
        members = [name for group in plugin.groups.values() for name in group]
        if (
            not set(members) <= set(plugin.test_ood)
            or len(set(members)) < len(members)
            or not all(plugin.groups.values())
        ):
            raise TypeError("each of `groups` must list names from `test_ood`, and no set may be in two groups.")
        if set(plugin.groups) & set(plugin.test_ood):
            raise TypeError("a group cannot have the name of an OOD set.")
    if issubclass(plugin, Metric):
        if not callable(getattr(plugin, "compute", None)):
            raise TypeError(f"{plugin.__name__} must define `compute`.")
        if not isinstance(getattr(plugin, "higher_is_better", None), bool):
            raise TypeError(f"{plugin.__name__} must say which way is better, as in `higher_is_better = True`.")
    if issubclass(plugin, Network):
        if not (
            isinstance(plugin.mean, Sequence) and len(plugin.mean) == len(plugin.std) in (1, 3) and min(plugin.std) > 0
        ):
            raise TypeError("`mean` and `std` need a value for each of 1 or 3 channels, as in `(0.5,)`, with std > 0.")
        if plugin.interpolation not in INTERPOLATIONS:
            raise TypeError('`interpolation` must be "nearest", "bilinear", "bicubic" or "lanczos".')
    if issubclass(plugin, Pair | Network) and plugin.crop is not None and not 0 < plugin.crop <= 1:
        raise TypeError("`crop` is the share of the shorter side that is kept, such as 224 / 256.")


def _plugin_files(folder: Path) -> list[Path]:
    files = (file for file in sorted(folder.glob("*.py")) if not file.name.startswith(("_", ".")))
    return [file for file in files if file.is_file() and looks_like_plugin(file)]


def _files_at(path: Path) -> list[Path]:
    path = expand_user(path)
    if path.is_file() and path.suffix == ".py":
        return [path]
    files = [file for folder in (path, *(path / kind for kind in KINDS)) for file in _plugin_files(folder)]
    if not files:
        cause = "holds no plugin" if path.exists() else "does not exist"
        raise BenchError(f"--plugins {path} {cause}. Give a .py file that imports `bench`, or a folder of them.")
    return files
