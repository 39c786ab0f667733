"""The sections as one page, which needs no other file and no connection."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bench.common.words import grouped, listed
from bench.core.blocks import Note, Widget
from bench.core.roles import Selection
from bench.reporting import wording
from bench.reporting.figures import ID_COLOUR, OOD_COLOUR
from bench.reporting.sections import Section
from bench.reporting.terms import glossary, terms_in
from bench.reporting.widgets import measured, ood_choices
from bench.results.comparisons import Comparison
from bench.typesetting.layout import bar_heights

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


def write_page(
    folder: Path, title: str, lead: str, csv: str, sections: Sequence[Section], comparisons: Sequence[Comparison] = ()
) -> None:
    import jinja2

    terms = partial(terms_in, terms=glossary([each.data for each in comparisons]))
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.globals.update(bar_heights=bar_heights, fold_title=_fold_title, colours=(ID_COLOUR, OOD_COLOUR))
    templates.globals.update(terms_in=terms, terms_of=lambda some: terms(t for each in some for t in each.texts()))
    templates.tests["flag"] = lambda note: isinstance(note, Note) and note.kind == "flag"
    questions = grouped((section.question, section) for section in sections if section.blocks)
    blocks = (each.content for section in sections for each in section.blocks)
    widgets = list(dict.fromkeys(block.kind for block in blocks if isinstance(block, Widget)))
    page = templates.get_template("page.html.jinja").render(
        title=title,
        lead=lead,
        csv=csv,
        opening=questions.pop("", []),
        questions=questions,
        pairs={each.name: _choices(each) for each in comparisons},
        widgets=widgets,
        plotly=_plotly() if widgets else "",
    )
    (folder / "index.html").write_text(page.lstrip(), encoding="utf-8")


def _plotly() -> str:
    from plotly.offline import get_plotlyjs

    return get_plotlyjs()


def _choices(comparison: Comparison) -> dict[str, Any]:
    """What the reader can switch between. Each has the first, but for the `metric`."""
    return {
        "label": comparison.data.label,
        "selections": {each: _selection_title(comparison, each) for each in wording.selections(comparison)},
        "ood_sets": {name: wording.ood_title(comparison, name) for name in ood_choices(comparison)},
        "metrics": measured(comparison),
        "metric": comparison.lead[0],
    }


def _selection_title(comparison: Comparison, selection: Selection) -> str:
    rule = "the last epoch" if selection is Selection.LAST else f"best {selection.criterion}"
    return f"{selection}: {rule}" if comparison.data.of_paper else rule


def _fold_title(notes: Sequence[str]) -> str:
    topics = dict.fromkeys(_TOPICS[note.kind] for note in notes if isinstance(note, Note) and note.kind in _TOPICS)
    return f"Notes as above: {listed(topics)}" if topics else "Notes as above"
