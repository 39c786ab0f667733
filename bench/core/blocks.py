"""The blocks that a report is built of. All text in them is plain, and escaped on output."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Column:
    """Neighbouring columns with one `group` share a heading. `align` is "left" or "right"."""

    title: str
    _: KW_ONLY
    group: str = ""
    align: str = "right"


@dataclass(frozen=True)
class Cell:
    text: str
    _: KW_ONLY
    bold: bool = False
    underline: bool = False
    bars: tuple[Sequence[int], Sequence[int]] | None = None
    """ID and OOD counts over shared bins, drawn as a small histogram in HTML and LaTeX."""


@dataclass(frozen=True)
class Table:
    """Shown on the page, and saved as `tables/<name>.tex` and `.md`."""

    name: str
    caption: str
    columns: Sequence[Column | str]
    rows: Sequence[Sequence[Cell | str]]
    _: KW_ONLY
    notes: Sequence[str] = ()
    folded: bool = False
    """For a long table of details: the page shows it on a click."""
    headings: Mapping[int, str] = field(default_factory=dict)
    """A heading to stand above the row of each number."""
    keys: Sequence[str] = ()
    """Where each line is a `Row`, its `key`. The page can then sort and filter the lines."""
    tags: Mapping[int, str] = field(default_factory=dict)
    """A word that makes the line of each number stand out, on the page and in the terminal."""
    selection: str = ""
    """The page shows it only while this selection is chosen."""


@dataclass(frozen=True)
class Figure:
    """Shown on the page, and saved as `figures/<name>.pdf` and `.png`."""

    name: str
    caption: str
    figure: "matplotlib.figure.Figure"


@dataclass(frozen=True)
class Text:
    """A paragraph after its `lead` in bold; a lead alone is a heading. A `name` saves it as `tables/<name>.tex`."""

    text: str
    _: KW_ONLY
    lead: str = ""
    name: str = ""
    selection: str = ""
    """The page shows it only while this selection is chosen."""


@dataclass(frozen=True)
class Widget:
    """An interactive part of the page. Its `kind` names the template and the script that show its `data`."""

    kind: Literal["ranking", "samples"]
    data: Mapping[str, Any]
    figure: Figure | None = None
    """The same for a paper, and for a page without scripts."""


NoteKind = Literal[
    "remark", "flag", "seeds", "weights", "devices", "stack", "method", "recipe", "training", "pretrained", "data"
]
FindingKind = Literal["headline", "advice", "leader"]


class Note(str):
    """A note under a table, or a finding. Code reads its `kind` and its `facts`, and never its words."""

    kind: NoteKind | FindingKind
    facts: dict[str, Any]

    def __new__(cls, text: str, kind: NoteKind | FindingKind = "remark", **facts: Any) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.facts = kind, facts
        return note


Block = Table | Figure | Text | Widget
