"""Runs the report plugins, and writes what they build."""

import errno
from dataclasses import dataclass, field
from pathlib import Path

from bench.core.files import file_name
from bench.core.loading import describe_failure
from bench.core.registry import Found
from bench.core.report import Block, Figure, Report, Table, Text
from bench.reporting.figures import house_style, save_figure
from bench.reporting.latex import table_to_latex
from bench.reporting.layout import Layout
from bench.reporting.markdown import table_to_markdown
from bench.store.results import Results


@dataclass
class Section:
    title: str
    anchor: str
    blocks: list[tuple[str, str, Layout | str]] = field(default_factory=list)
    """The kind (table, figure, text or failure), its files' stem, and what the page shows."""
    failure: str = ""

    @property
    def tables(self) -> list[Layout]:
        return [block for _, _, block in self.blocks if isinstance(block, Layout)]


def build_section(found: Found[Report], results: Results, folder: Path) -> Section:
    """A plugin that fails costs only its own section, which then says why."""
    plugin = found.plugin
    section = Section(plugin.label or plugin.name, file_name(plugin.name))
    try:
        with house_style():
            for block in plugin().build(results):
                _add(block, section, folder)
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        section.failure = describe_failure(error, found.file)
        section.blocks.append(("failure", "", f"This section could not be built. {section.failure}"))
    return section


def _add(block: Block, section: Section, folder: Path) -> None:
    if isinstance(block, Table):
        layout, stem = Layout.of(block), _unused(folder / "tables", block.name, ".tex")
        stem.with_suffix(".tex").write_text(table_to_latex(layout), encoding="utf-8")
        stem.with_suffix(".md").write_text(table_to_markdown(layout), encoding="utf-8")
        section.blocks.append(("table", stem.name, layout))
    elif isinstance(block, Figure):
        stem = _unused(folder / "figures", block.name, ".png")
        save_figure(block.figure, stem)
        section.blocks.append(("figure", stem.name, block.caption))
    elif isinstance(block, Text):
        section.blocks.append(("text", "", block.text))
    else:
        raise TypeError(f"`build` must yield a Table, a Figure or a Text, not a {type(block).__name__}")


def _unused(folder: Path, name: str, suffix: str) -> Path:
    folder.mkdir(exist_ok=True)
    stem = folder / file_name(name)
    if stem.with_suffix(suffix).exists():
        raise ValueError(f"two {folder.name} are named {name!r}; give each its own name")
    return stem
