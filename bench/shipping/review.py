"""A page of the doubtful samples of a batch, for a person to look through. It needs no other file."""

import base64
import heapq
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

from PIL import Image

from bench.common.words import one_line
from bench.data.kinds import InputKind
from bench.shipping.drift import DriftWatch
from bench.shipping.runtime import Answer

MOST_SHOWN = 500
_CHARACTERS_SHOWN = 600


def write_review(
    answers: Iterable[Answer], classes: Sequence[str], kind: InputKind, watch: DriftWatch | None, stream: TextIO
) -> None:
    """`watch` has seen each answer by the time that it arrives here."""
    import jinja2

    counts = Counter[str]()
    worst: dict[str, list[tuple[float, int, Answer]]] = {"unknown": [], "ambiguous": []}
    for number, answer in enumerate(answers):
        counts[answer.verdict] += 1
        if (heap := worst.get(answer.verdict)) is not None:
            ood_score = answer.score if answer.epistemic is None else answer.epistemic
            entry = ood_score if answer.verdict == "unknown" else -answer.probability, -number, _shortened(answer)
            (heapq.heappush if len(heap) < MOST_SHOWN else heapq.heappushpop)(heap, entry)

    def likeliest(answer: Answer) -> list[tuple[float, str]]:
        return heapq.nlargest(2, zip(answer.probs, classes, strict=True))

    shown = {verdict: [answer for *_, answer in sorted(heap, reverse=True)] for verdict, heap in worst.items()}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    page = templates.get_template("review.html.jinja")
    warning, picture = watch.result().warning if watch else "", partial(_picture, kind)
    stream.writelines(page.generate(counts=counts, warning=warning, shown=shown, likeliest=likeliest, picture=picture))


def _shortened(answer: Answer) -> Answer:
    return replace(answer, text=one_line(answer.text, _CHARACTERS_SHOWN)) if answer.text else answer


def _picture(kind: InputKind, answer: Answer) -> str:
    if (pixels := kind.preview_new(answer.file or "")) is None:
        return ""
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
