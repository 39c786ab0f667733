"""Report plugins, and how their blocks are written as files."""

import errno
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import ClassVar, Literal

from PIL import Image

from bench.common.files import file_name
from bench.core.blocks import Block, Figure, Table, Text, Widget
from bench.core.plugin import Plugin
from bench.data.previews import data_uri
from bench.plugins.loading import describe_failure
from bench.plugins.registry import LoadedPlugin, Registry
from bench.reporting.figures import house_style, save_figure
from bench.reporting.latex import escape, table_to_latex
from bench.results.comparisons import Comparison
from bench.results.results import Results
from bench.typesetting.layout import TableLayout
from bench.typesetting.markdown import table_to_markdown


class Question(StrEnum):
    """The headings that group the sections below the first screen."""

    SAMPLES = "Which samples fool a row?"
    RANKING = "How sure is the ranking?"
    DETECTION = "How well are OOD samples and errors found?"
    TRUST = "Can the answers be trusted?"
    COST = "What does it cost?"
    PROTOCOL = "How was it run?"
    OTHER = "What else was measured?"


class Report(Plugin):
    """One section of the report, under the heading `label`. Sections stand in rising `order`."""

    order: ClassVar[int] = 100
    """Up to 10, the section belongs to the first screen."""
    question: ClassVar[str] = Question.OTHER
    """The heading that any other stands under."""
    reads_timing: ClassVar[bool] = False
    """Whether it shows the rows' costs, or the recommendation that rests on them. A user's is always taken to."""

    def __init_subclass__(cls) -> None:
        cls._required = ("build",) if cls.build_for is Report.build_for else ()

    def build(self, results: Results) -> Iterable[Block]:
        for comparison in results.comparisons:
            yield from self.build_for(comparison)

    def build_for(self, comparison: Comparison) -> Iterable[Block]:
        """Define this in place of `build` where the section treats each pair alone."""
        raise NotImplementedError

    def by_pair(self, results: Results) -> Iterator[tuple[str, Block]]:
        """What `build` gives, each block with the name of its pair where that is known."""
        if type(self).build is not Report.build:
            return (("", block) for block in self.build(results))
        return ((each.name, block) for each in results.comparisons for block in self.build_for(each))


def reports_in(registry: Registry) -> Mapping[str, LoadedPlugin[Report]]:
    return registry.of("reports", Report)


@dataclass(frozen=True)
class Shown:
    """A block whose files have been written."""

    kind: Literal["table", "figure", "text", "failure", "widget"]
    content: TableLayout | Text | Widget | None = None
    pair: str = ""
    selection: str = ""
    """The page shows it only while this pair and this selection are chosen."""
    stem: str = ""
    """The name of its files."""
    caption: str = ""
    image: str = ""
    """These two are a figure's. The image is a `data:` URI, so that the page is whole without its folder."""


@dataclass
class Section:
    title: str
    anchor: str
    question: str = ""
    """The heading that it stands under. Without one, it belongs to the first screen."""
    blocks: list[Shown] = field(default_factory=list)
    failure: str = ""

    @property
    def tables(self) -> list[TableLayout]:
        return [each.content for each in self.blocks if isinstance(each.content, TableLayout)]

    def texts(self) -> Iterator[str]:
        for block, caption in ((each.content, each.caption) for each in self.blocks):
            if isinstance(block, TableLayout):
                yield from (block.caption, *block.notes, *block.headings, *(row[0].text for row in block.rows))
                yield from (f"{column.group} {column.title}" for column in block.columns)
            else:
                yield f"{block.lead} {block.text}" if isinstance(block, Text) else caption


def build_section(
    name: str,
    title: str,
    blocks: Callable[[], Iterable[tuple[str, Block]]],
    file: Path,
    folder: Path,
    raw: Mapping[str, str] = {},
) -> Section:
    """If the code in `file` fails, that costs only this section, which then says why.

    Each of the `blocks` comes with the name of its pair, if it has one. `raw` has the user's own LaTeX for some labels.
    """
    section = Section(title, file_name(name))
    try:
        with house_style():
            for pair, block in blocks():
                section.blocks.append(replace(_written(block, folder, raw), pair=pair))
    except (Exception, SystemExit) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        section.failure = describe_failure(error, file)
        section.blocks.append(Shown("failure", Text(section.failure, lead="This section could not be built.")))
    return section


def _written(block: Block, folder: Path, raw: Mapping[str, str]) -> Shown:
    if isinstance(block, Table):
        layout, stem = TableLayout.of(block), _unused(folder / "tables", block.name, ".tex")
        stem.with_suffix(".tex").write_text(table_to_latex(layout, raw), encoding="utf-8")
        stem.with_suffix(".md").write_text(table_to_markdown(layout), encoding="utf-8")
        return Shown("table", layout, selection=block.selection, stem=stem.name)
    if isinstance(block, Figure):
        with Image.open(save_figure(block.figure, stem := _unused(folder / "figures", block.name, ".png"))) as image:
            return Shown("figure", stem=stem.name, caption=block.caption, image=data_uri(image))
    if isinstance(block, Widget):
        static = _written(block.figure, folder, raw) if block.figure else Shown("widget")
        return replace(static, kind="widget", content=replace(block, figure=None))
    if not isinstance(block, Text):
        raise TypeError(f"`build` must yield a Table, a Figure or a Text, not a {type(block).__name__}")
    if block.name:
        stem = _unused(folder / "tables", block.name, ".tex")
        stem.with_suffix(".tex").write_text(escape(block.text) + "\n", encoding="utf-8")
    return Shown("text", block, selection=block.selection, stem=file_name(block.name) if block.name else "")


def _unused(folder: Path, name: str, suffix: str) -> Path:
    folder.mkdir(exist_ok=True)
    stem = folder / file_name(name)
    if stem.with_suffix(suffix).exists():
        raise ValueError(f"two {folder.name} are named {name!r}; give each its own name")
    return stem
