"""The model card of an export."""

from collections.abc import Iterator

import numpy as np

from bench import __version__, metrics
from bench.core.errors import listed
from bench.core.report import Column, Table
from bench.core.words import counted
from bench.data.info import OOD_TEST
from bench.reporting import wording
from bench.reporting.layout import Layout
from bench.reporting.markdown import escape, table_to_markdown
from bench.shipping.package import About, Thresholds
from bench.shipping.verdicts import VERDICTS, verdicts
from bench.store.comparisons import Row
from bench.store.measures import COLLAPSED, METRICS, POSTER_METRICS, is_collapsed
from bench.store.runs import Run

_VALUES = {"epistemic": "epistemic value", "score": "OOD score", "aleatoric": "aleatoric value", "doubt": "1 − max p"}
_FEW_IMAGES = 100


def rates_table(run: Run, selection: str, thresholds: Thresholds) -> Table:
    titles = {"val": "ID validation", "test": "ID test"} | {OOD_TEST + s: f"OOD test: {s}" for s in run.data.ood_sets}
    lines = []
    for role, title in titles.items():
        made = run.predictions(selection, role)
        given = verdicts(made, thresholds)
        lines.append([title, f"{len(given):,}", *(f"{np.mean(given == verdict):.1%}" for verdict in VERDICTS)])
        for chosen in (np.ones(len(given), bool), given == "reliable"):
            judged = chosen.any() and not role.startswith(OOD_TEST)
            lines[-1].append(f"{metrics.accuracy(made.probs[chosen], made.labels[chosen]):.1%}" if judged else "n/a")
    columns = [Column("Set", align="left"), Column("Images"), *(Column(each, group="Verdicts") for each in VERDICTS)]
    columns += [Column(title, group="Accuracy") for title in ("all", "reliable")]
    return Table("rates", "The rates that the thresholds reach.", columns, lines, notes=list(_cautions(run, selection)))


def model_card(run: Run, row: Row, selection: str, about: About, *, onnx: bool) -> str:
    spec, data, limits = run.spec, run.data, about.thresholds
    settings = ", ".join(f"{key} = {value}" for key, value in {**spec.recipe, **spec.params}.items())
    best = "validation AUROC" if selection == "paper" else "validation NLL"
    measured = [
        f"{METRICS[m.metric].label}{f' on {m.ood_set}' * bool(m.ood_set)} {wording.number(m.value, 3)}"
        for m in run.measurements
        if m.selection == selection and m.metric in POSTER_METRICS
    ]
    colour = "RGB" if about.channels == 3 else "grey"
    parts = [
        f"# {escape(spec.label)} on {escape(data.label)}",
        escape(f"It sorts images into {listed(about.classes)}, and says how far to trust each answer."),
        "```sh\nbench predict THIS_FOLDER IMAGES\n```",
        "## Verdicts",
        f"- **unknown**: the {_VALUES[limits.unknown_by]} is above {limits.unknown:.6g}.\n"
        f"- **ambiguous**: otherwise, the {_VALUES[limits.ambiguous_by]} is above {limits.ambiguous:.6g}.\n"
        "- **reliable**: neither.",
        f"Each threshold keeps {100 * limits.keep:g}% of the ID validation images. Both can be edited in `model.json`.",
        table_to_markdown(Layout.of(rates_table(run, selection, limits))).strip(),
        escape(f"On the test sets: {', '.join(measured)}."),
        "## Input",
        f"An image is turned upright, flattened on white, resized whole to {about.size}×{about.size} {colour} with "
        "Pillow's bilinear filter, and scaled to [0, 1].",
        f"`model.onnx` takes such images as `x` (float32, N×{about.channels}×{about.size}×{about.size}). It gives "
        "`probs`, `score`, and `aleatoric` and `epistemic` where the method has them." * onnx,
        "## Training",
        escape(f"The method is {spec.model.method}, with {settings}. Tuning: {spec.tuning}."),
        escape(
            f"It learned from {data.sets['train'].count:,} images of {data.sets['train'].origin}. The epoch, and seed "
            f"{spec.seed} among {counted(len(row.stored), 'seed')}, were chosen by the best {best}. No test "
            "image chose anything."
        ),
        *map(escape, [*wording.pretraining([row]), *data.caveats(with_absences=False)]),
        escape(f"Made by uncertainty-bench {__version__} on {run.provenance['device']}; run {spec.key}."),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _cautions(run: Run, selection: str) -> Iterator[str]:
    if is_collapsed(run.predictions(selection, "val")):
        yield f"This network has {COLLAPSED}: do not use it."
    if (count := run.data.sets["val"].count) < _FEW_IMAGES:
        yield f"The thresholds rest on {count} validation images, so they are rough."
    if run.data.ood_sets:
        yield "The OOD rates hold for images like these sets'. Other unknown images may well pass as reliable."
    else:
        yield "No OOD images were tested, so how often unknown ones are caught is not known."
