"""What `bench predict` does: it streams the answers out, and ends with a comparison with validation."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from bench.common.errors import BenchError
from bench.common.files import atomic_file
from bench.shipping.answering import Answer
from bench.shipping.classifier import Classifier
from bench.shipping.printing import write_answers
from bench.shipping.review import write_review
from bench.shipping.verdicts import VERDICTS


def predict_files(classifier: Classifier, paths: Sequence[Path], form: str, out: Path | None) -> None:
    if form == "table" and out and out.suffix.lower() in (".csv", ".json", ".html"):
        form = out.suffix.lower()[1:]
    if form == "html" and not out and sys.stdout.isatty():
        raise BenchError("a page cannot be shown in a terminal. Add --out review.html.")
    if out and out.exists():
        raise BenchError(f"{out} exists, and is left alone. Remove it, or choose another --out.")
    kind, counts, watch = classifier._info.kind, Counter[str](), classifier._watch()
    # Answers that scroll through the terminal would tear a bar, and show the progress themselves.
    shows_bar = sys.stderr.isatty() and (bool(out) or not sys.stdout.isatty())
    total = kind.count_new(paths) if shows_bar else None
    with tqdm(total=total, unit=f" {kind.noun}s", disable=not shows_bar, leave=False) as bar:

        def counted(answer: Answer) -> Answer:
            bar.update()
            counts[answer.verdict] += 1
            if watch:
                watch.add(answer)
            return answer

        answers = map(counted, classifier.stream(paths, on_skip=lambda text: bar.write(f"warning: {text}", sys.stderr)))
        if (first := next(answers, None)) is None:
            raise BenchError(f"there is no readable {kind.noun} to score. Check that these paths hold {kind.name}.")
        with _opened(out) as stream:
            if form == "html":
                write_review(chain([first], answers), classifier.classes, kind, watch, stream)
            else:
                write_answers(chain([first], answers), classifier.classes, form, stream)
    # CSV, JSON and HTML stay pure.
    end = sys.stdout if form == "table" or out else sys.stderr
    print("\n" + ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS) + ".", file=end)
    if watch:
        print((drift := watch.result()).summary, file=end, flush=True)
        if drift.warning:
            print(f"warning: {drift.warning}", file=sys.stderr)


@contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        yield sys.stdout
        return
    with atomic_file(out) as draft, draft.open("w", encoding="utf-8") as stream:
        yield stream
