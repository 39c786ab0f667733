"""Report plugins, and how their blocks are written as files and as the sections of a page."""

import errno
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import ClassVar

from bench.common.files import file_name
from bench.common.words import listed
from bench.core.blocks import Block, Figure, Note, Table, Text
from bench.core.plugin import Plugin
from bench.data.info import DataInfo
from bench.plugins.loading import describe_failure
from bench.plugins.registry import LoadedPlugin, Registry
from bench.reporting.figures import ID_COLOUR, OOD_COLOUR, house_style, save_figure
from bench.reporting.latex import escape, table_to_latex
from bench.reporting.terms import glossary, terms_in
from bench.results.comparisons import Comparison
from bench.results.results import Results
from bench.typesetting.layout import TableLayout, bar_heights
from bench.typesetting.markdown import table_to_markdown

_TOPICS = {
    "devices": "mixed devices",
    "stack": "stacking",
    "method": "methods' own notes",
    "recipe": "a changed recipe",
    "training": "the training",
    "pretrained": "a pretrained backbone",
    "data": "caveats on the data",
}
"""The kinds of note that must not be missed, even where they are folded."""


class Report(Plugin):
    """One section of the report, under the heading `label`. Sections stand in rising `order`."""

    order: ClassVar[int] = 100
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


def reports_in(registry: Registry) -> Mapping[str, LoadedPlugin[Report]]:
    return registry.of("reports", Report)


@dataclass
class Section:
    title: str
    anchor: str
    blocks: list[tuple[str, str, TableLayout | Text | str]] = field(default_factory=list)
    """The kind (table, figure, text or failure), its files' stem, and what the page shows."""
    failure: str = ""
    is_open: bool = True

    @property
    def tables(self) -> list[TableLayout]:
        return [block for _, _, block in self.blocks if isinstance(block, TableLayout)]

    def texts(self) -> Iterator[str]:
        for _, _, block in self.blocks:
            if isinstance(block, TableLayout):
                yield from (block.caption, *block.notes, *block.headings, *(row[0].text for row in block.rows))
                yield from (f"{column.group} {column.title}" for column in block.columns)
            else:
                yield block if isinstance(block, str) else f"{block.lead} {block.text}"


def build_section(
    name: str, title: str, blocks: Callable[[], Iterable[Block]], file: Path, folder: Path, raw: Mapping[str, str] = {}
) -> Section:
    """If the code in `file` fails, that costs only this section, which then says why.

    `raw` has the user's own LaTeX for some labels.
    """
    section = Section(title, file_name(name))
    try:
        with house_style():
            for block in blocks():
                _add(block, section, folder, raw)
    except (Exception, SystemExit) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        section.failure = describe_failure(error, file)
        section.blocks.append(("failure", "", Text(section.failure, lead="This section could not be built.")))
    return section


def write_page(
    folder: Path, title: str, lead: str, csv: str, sections: Sequence[Section], data: Sequence[DataInfo] = ()
) -> None:
    import jinja2

    terms = partial(terms_in, terms=glossary(data))
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    templates.globals.update(bar_heights=bar_heights, fold_title=_fold_title, colours=(ID_COLOUR, OOD_COLOUR))
    templates.globals.update(terms_in=terms, terms_of=lambda some: terms(t for each in some for t in each.texts()))
    templates.tests["flag"] = lambda note: isinstance(note, Note) and note.kind == "flag"
    shown = [section for section in sections if section.blocks]
    page = templates.get_template("page.html.jinja").render(title=title, lead=lead, csv=csv, sections=shown)
    (folder / "index.html").write_text(page.lstrip(), encoding="utf-8")


def _fold_title(notes: Sequence[str]) -> str:
    topics = dict.fromkeys(_TOPICS[note.kind] for note in notes if isinstance(note, Note) and note.kind in _TOPICS)
    return f"Notes as above: {listed(topics)}" if topics else "Notes as above"


def _add(block: Block, section: Section, folder: Path, raw: Mapping[str, str]) -> None:
    if isinstance(block, Table):
        layout, stem = TableLayout.of(block), _unused(folder / "tables", block.name, ".tex")
        stem.with_suffix(".tex").write_text(table_to_latex(layout, raw), encoding="utf-8")
        stem.with_suffix(".md").write_text(table_to_markdown(layout), encoding="utf-8")
        section.blocks.append(("table", stem.name, layout))
    elif isinstance(block, Figure):
        stem = _unused(folder / "figures", block.name, ".png")
        save_figure(block.figure, stem)
        section.blocks.append(("figure", stem.name, block.caption))
    elif isinstance(block, Text):
        if block.name:
            stem = _unused(folder / "tables", block.name, ".tex")
            stem.with_suffix(".tex").write_text(escape(block.text) + "\n", encoding="utf-8")
        section.blocks.append(("text", file_name(block.name) if block.name else "", block))
    else:
        raise TypeError(f"`build` must yield a Table, a Figure or a Text, not a {type(block).__name__}")


def _unused(folder: Path, name: str, suffix: str) -> Path:
    folder.mkdir(exist_ok=True)
    stem = folder / file_name(name)
    if stem.with_suffix(suffix).exists():
        raise ValueError(f"two {folder.name} are named {name!r}; give each its own name")
    return stem
