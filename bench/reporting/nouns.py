"""Sections are written for images. In a report on vectors, they are made to speak of samples."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from bench.core.blocks import Block, Column, Figure, Note, Table, Text
from bench.results.results import Results

Wording = Callable[[str], str]
_SAMPLES = {"image": "sample", "Image": "Sample", "an image": "a sample", "An image": "A sample"}


def wording_for(results: Results) -> Wording:
    if not any(each.data.noun != "image" for each in results.comparisons):
        return lambda text: text
    names = set[str]()
    for each in results.comparisons:
        names |= {each.data.pair, *each.data.class_names, *each.data.ood_sets, *(row.label for row in each.rows)}
    return of_samples(names)


def of_samples(names: Iterable[str]) -> Wording:
    """The user's own `names` are left as they are."""
    own = sorted((name for name in names if "image" in name.lower()), key=len, reverse=True)
    pattern = re.compile(
        "|".join([*(rf"(?<!\w){re.escape(name)}(?!\w)" for name in own), r"\b((?:[Aa]n )?[Ii]mage)(?=s?\b)"])
    )
    return lambda text: pattern.sub(lambda found: _SAMPLES.get(found[1], found[0]), text)


def reworded(block: Block, wording: Wording) -> Block:
    def note(text: str) -> str:
        return (
            Note(wording(text), text.topic, explains_mark=text.explains_mark)
            if isinstance(text, Note)
            else wording(text)
        )

    if isinstance(block, Table):
        columns = [
            replace(c, title=wording(c.title), group=wording(c.group)) if isinstance(c, Column) else c
            for c in block.columns
        ]
        rows = [[wording(cell) if isinstance(cell, str) else cell for cell in row] for row in block.rows]
        return replace(
            block, caption=wording(block.caption), columns=columns, rows=rows, notes=list(map(note, block.notes))
        )
    if isinstance(block, Figure):
        for label in (each for axes in block.figure.axes for each in (axes.xaxis.label, axes.yaxis.label)):
            label.set_text(wording(label.get_text()))
        return replace(block, caption=wording(block.caption))
    return replace(block, text=wording(block.text), lead=wording(block.lead)) if isinstance(block, Text) else block
