"""What a grid can be made of, for `bench list` and `bench data`."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.console import Console

from bench.common.console import say
from bench.common.errors import BenchError
from bench.common.files import file_name
from bench.common.words import listed
from bench.config.grid import Grid, built_in_grids
from bench.core.blocks import Column, Table
from bench.core.families import Family
from bench.core.pair import TextPair
from bench.core.parameters import defaults_of
from bench.core.plugin import Configurable
from bench.data.contact_sheet import draw_contact_sheet
from bench.data.download import DownloadError
from bench.data.folder import DataFolder
from bench.data.pairs import downloads_for, load_pair, roles_of
from bench.data.sources import SOURCES
from bench.data.text_pairs import as_own_data
from bench.nets.backbones import BACKBONES
from bench.planning.rows import RECIPE_KEYS, Rows
from bench.plugins.registry import LoadedPlugin, Registry
from bench.reporting.sections import reports_in
from bench.reporting.terminal import print_table, warn_of_broken
from bench.typesetting.layout import TableLayout
from bench.workflows.studies.page import STUDIES

_HUBS = {
    "timm/NAME": "Any of timm's pretrained models, such as timm/resnet18.a1_in1k.",
    "torchvision/NAME": "One of torchvision's, such as torchvision/resnet50.IMAGENET1K_V1.",
    "hf/NAME": "A Hugging Face image model, such as hf/microsoft/resnet-50, or its folder.",
}
_OUTLIERS = {"av": "real outliers", "gen": "a GAN's outliers", "syn": "procedural outliers"}


@dataclass(frozen=True)
class Entry:
    family: str
    needs: str
    cost: str
    gives: str


def entries(rows: Rows) -> dict[str, Entry]:
    """Each row that can be named, family by family. Families that users have made up come last."""
    found = {name: _entry(name, rows) for name in sorted(rows.names)}
    order = [*Family, *(each.family for each in found.values())]
    return dict(sorted(found.items(), key=lambda each: order.index(each[1].family)))


def _entry(name: str, rows: Rows) -> Entry:
    found, params = rows.method_of(name), _params(name, rows)
    plugin = found.plugin
    outliers = _OUTLIERS.get(params.get("ood", getattr(plugin, "ood", "none")))
    needs = ["training" if hasattr(plugin, "loss") else "a trained network", outliers]
    needs += ["pixels"] if plugin.needs_pixels else []

    def declared(key: str) -> str:
        """A base class's values are known to hold only for shipped methods. A parameter may have the same name."""
        text = getattr(plugin, key) if found.shipped else vars(plugin).get(key)
        return text if isinstance(text, str) and key not in params else ""

    return Entry(declared("family") or Family.OWN, ", ".join(filter(None, needs)), declared("cost"), declared("gives"))


def _params(name: str, rows: Rows) -> dict[str, Any]:
    return defaults_of(rows.method_of(name).plugin) | dict(rows.shipped[name].params if name in rows.shipped else {})


def print_catalogue(registry: Registry, console: Console, word: str = "") -> None:
    """With a `word`, only the entries that have it in their name, their text or their heading."""
    registry.load_all()
    rows = Rows(Grid("list"), registry)
    families: dict[str, dict[str, str]] = {}
    for name, entry in entries(rows).items():
        found = rows.method_of(name)
        shown = _assignments(_params(name, rows), f"{found.plugin.name}.")
        facts = {"Needs": entry.needs, "Costs": entry.cost, "Gives": entry.gives}
        about = " ".join(f"{title}: {text}." for title, text in facts.items() if text)
        family = families.setdefault(f"Methods (--methods): {entry.family}", {})
        family[name] = "\n".join(filter(None, [_summary(found), about, shown]))
    sections = {
        **families,
        "Augmentations (--set augment=NAME)": {
            name: f"{_summary(found)}\n{_assignments(defaults_of(found.plugin), f'{name}.')}".strip()
            for name, found in registry.augmentations.items()
        },
        "Pairs (--pairs)": {name: _summary(found) for name, found in registry.pairs.items()},
        "Backbones (--backbone)": {name: _first_line(build.__doc__) for name, build in BACKBONES.items()}
        | {name: _summary(found) for name, found in registry.networks.items()}
        | _HUBS,
        "Grids (--grid)": {name: grid.description for name, grid in built_in_grids().items()},
        "Studies (bench study)": {name: _first_line(study.__doc__) for name, study in STUDIES.items()},
        "Metrics (report --metrics)": {name: _summary(found) for name, found in registry.metrics.items()},
        "Report sections (--sections)": {name: _summary(found) for name, found in reports_in(registry).items()},
    }
    sections["Recipe (--set)"] = {"": _assignments({key: each.default for key, each in RECIPE_KEYS.items()})}
    matches = (
        (title, {name: text for name, text in lines.items() if word.lower() in f"{title} {name} {text}".lower()})
        for title, lines in sections.items()
    )
    if not (sections := {title: lines for title, lines in matches if lines}):
        raise BenchError(f"nothing in the list mentions {word!r}. Try another word, or none.")
    width = max(len(name) for lines in sections.values() for name in lines)
    for title, lines in sections.items():
        say(console, title, "bold")
        for name, text in lines.items():
            say(console, (f"  {name:{width}}  " if name else "  ") + text.replace("\n", "\n" + " " * (width + 6)))
        say(console, "")
    warn_of_broken(registry, console)


def print_data(grid: Grid, console: Console, *, download: bool) -> bool:
    """Returns whether every download succeeded."""
    rows, folder = Rows(grid, Registry(grid.plugins)), DataFolder.at(grid.data, partial(say, console))
    pairs = list(map(rows.pair, grid.pairs))
    say(console, f"Data folder: {folder.path}")
    succeeded, left = True, partial(Column, align="left")
    for pair in pairs:
        if not download and (absent := downloads_for(pair, folder)):
            say(console, f"\n{pair.name} lacks {listed(absent)}. `bench data fetch --pairs {pair.name}` downloads it.")
            continue
        try:
            if issubclass(pair, TextPair):
                say(console, f"\n{pair.name} has its tables in {as_own_data(pair, folder).path.parent}. {pair.note}")
                continue
            data = load_pair(pair, folder)
        except DownloadError as error:
            say(console, f"\nerror: {pair.name}: {error}")
            succeeded = False
            continue
        sheet = folder.writable / "contact-sheets" / f"{file_name(pair.name)}.png"
        draw_contact_sheet(data, sheet)
        info = data.info
        columns = [left("Set"), left("Source"), Column("Images"), left("Fingerprint")]
        lines = [[role, each.origin, f"{each.count:,}", each.fingerprint] for role, each in info.sets.items()]
        caption = f"{pair.name}: {info.classes} classes, images of {'×'.join(map(str, info.shape))}"
        notes = [*info.caveats(), *_credits(each.source for each in roles_of(pair).values()), f"Contact sheet: {sheet}"]
        print_table(TableLayout.of(Table(pair.name, caption, columns, lines, notes=notes)), console)
    return succeeded


def _credits(sources: Iterable[str]) -> list[str]:
    return [f"{name} is by {SOURCES[name].credit}." for name in dict.fromkeys(sources) if name in SOURCES]


def _assignments(values: Mapping[str, object], prefix: str = "") -> str:
    def typed(value: object) -> str:
        if isinstance(value, tuple):
            return ",".join(map(typed, value)) or "[]"
        return str(value).lower() if isinstance(value, bool) else str(value)

    return "  ".join(f"{prefix}{key}={typed(value)}" for key, value in values.items())


def _summary(found: LoadedPlugin) -> str:
    """A file with several pairs or networks describes each in its class."""
    own = "" if issubclass(found.plugin, Configurable) else vars(found.plugin)["__doc__"]
    return _first_line(own or getattr(inspect.getmodule(found.plugin), "__doc__", ""))


def _first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0]
