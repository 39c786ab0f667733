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


NoteKind = Literal[
    "remark", "flag", "seeds", "weights", "devices", "stack", "method", "recipe", "training", "pretrained", "data"
]
FindingKind = Literal["advice", "leader"]


class Note(str):
    """A note under a table, or a finding. Code reads its `kind` and its `facts`, and never its words."""

    kind: NoteKind | FindingKind
    facts: dict[str, Any]

    def __new__(cls, text: str, kind: NoteKind | FindingKind = "remark", **facts: Any) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.facts = kind, facts
        return note


Block = Table | Figure | Text
