"""The study `synthetic`: the three experiments in the plane of Huseljic et al. (2020), for every method."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bench.common.errors import BenchError
from bench.common.words import counted
from bench.core.blocks import Block, Column, Figure, Table, Text
from bench.core.pair import Images, Pair
from bench.core.roles import Selection
from bench.planning.trees import RowTree
from bench.reporting import figures, wording
from bench.results.comparisons import Comparison
from bench.results.rows import Row
from bench.results.runs import Run
from bench.workflows.studies import points
from bench.workflows.studies.maps import draw_maps
from bench.workflows.studies.readings import StudyTable, absences, mean_uncertainties, rank_correlation
from bench.workflows.studies.study import Condition, Study, StudyPage

METHODS = ("ordinary", "ensembles", "dropout", "edl", "pn-av", "ae-dnn-av")
LAMBDAS = (0.1, 0.3, 0.5, 0.7, 0.9)
OFFSETS, SIZES = (0, 0.5, 1, 1.5, 2, 2.5), (2, 4, 8, 16, 28, 40)
EPOCHS = {"circles": 200, "overlap": 500, "size": 1000}
RECIPE = (
    "A perceptron 2-50-50-2 at its last epoch, with batch 128. The OOD points of PN and AE-DNN are Gaussian proposals, "
    "kept where the training set's kernel density is low. Seeds vary the training, not the points."
)


def synthetic(study: Study) -> StudyPage:
    """Uncertainty maps on two circles, and Gaussians whose true posterior is known."""
    if list(study.grid.pairs) != ["digits"]:
        raise BenchError("the synthetic study makes its own points, and takes no pair. Leave out --pairs.")
    names, cache = study.methods(METHODS), study.folder.prepared
    pairs = {part: _pair(part) for part in EPOCHS}
    trees = {part: _on_points(study.trees(names, pairs[part])) for part in ("circles", "overlap")}
    overlap_curves = [study.varied("ae-dnn-av", "lam", lam, pairs["overlap"]) for lam in LAMBDAS]
    size_curves = [study.varied("ae-dnn-av", "lam", lam, pairs["size"]) for lam in LAMBDAS]
    circles, overlaps = points.circles(), [points.gaussians(offset) for offset in OFFSETS]
    sizes = [points.gaussians(2, size, pool=500, proposal_variance=5) for size in SIZES]
    conditions = [Condition(circles.data(cache, with_plane=True), trees["circles"])]
    conditions += [Condition(each.data(cache), [*overlap_curves, *trees["overlap"]]) for each in overlaps]
    conditions += [Condition(each.data(cache), size_curves) for each in sizes]
    mapped, *found = study.run(conditions)
    readings = StudyTable()
    for row in mapped.rows:
        readings.add("circles", 0, row, partial(mean_uncertainties, selection=Selection.LAST))
    places = [*(("overlap", offset) for offset in OFFSETS), *(("size", size) for size in SIZES)]
    for (part, level), problem, comparison in zip(places, [*overlaps, *sizes], found, strict=True):
        for row in comparison.rows:
            readings.add(part, level, row, partial(_read, problem))
    notes = [RECIPE, *absences([mapped, *found])]
    notes += [f"Changed from the paper's study: {key} {value}." for key, value in study.grid.overrides.items()]
    sections = {
        "Two circles": partial(_maps, mapped, circles, notes),
        "AE-DNN on two Gaussians": partial(_trends, [tree.row.name for tree in size_curves], readings, notes),
        "Against the true posterior": partial(_truth, mapped.rows, overlaps, readings, notes),
    }
    return StudyPage("Uncertainty in the plane", f"{counted(study.grid.seeds, 'seed')}.", sections, readings.lines)


def _pair(part: str) -> type[Pair]:
    class Plane(Pair):
        name = part
        train_ood = Images("plane", "proposals")
        settings = {"backbone": "mlp", "batch_size": 128, "epochs": EPOCHS[part]}

    return Plane


def _on_points(trees: Sequence[RowTree]) -> Sequence[RowTree]:
    for tree in trees:
        if any(each.row.ood not in ("none", "av") or each.row.recipe.backbone != "mlp" for each in tree.lineage()):
            raise BenchError(
                f"{tree.row.name} needs images, and this study has points. Use the backbone mlp, and the rows that "
                "end in -av: their OOD points are sampled."
            )
    return trees


def _read(problem: points.Problem, run: Run) -> dict[str, float]:
    estimate, truth = run.predictions(Selection.LAST).aleatoric, problem.true_entropy
    error = np.nan if estimate is None or truth is None else float(np.abs(estimate - truth).mean())
    return mean_uncertainties(run, Selection.LAST) | {"error": error, "correlation": rank_correlation(estimate, truth)}


def _maps(mapped: Comparison, circles: points.Problem, notes: Sequence[str]) -> Iterator[Block]:
    caption = "Each method's two values over the plane, for the first seed, with the training points of both classes."
    if rows := mapped.stored_rows:
        yield Figure("maps", caption, draw_maps(rows, circles))
    yield Text(" ".join(notes))


def _trends(curves: Sequence[str], readings: StudyTable, notes: Sequence[str]) -> Iterator[Block]:
    import matplotlib

    parts = {"overlap": ("aleatoric", OFFSETS), "size": ("epistemic", SIZES)}
    figure, both = figures.panels(["Classes that move apart", "A training set that grows"], 2, 2.8, legend_width=1.1)
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.85, len(LAMBDAS)))
    for (part, (kind, levels)), axes, label in zip(parts.items(), both, ("m", "training points"), strict=True):
        for name, colour in zip(curves, colours, strict=True):
            readings.plot(axes, part, name, kind, levels, color=colour, marker="o")
        axes.set(xlabel=label, ylabel=f"mean {kind}", ylim=(0, 1))
    figure.legend(both[0].lines, [f"λ = {lam}" for lam in LAMBDAS], loc="center right")
    caption = (
        "Mean uncertainty on fresh points of unit Gaussians at ±(m, m); m is 2 on the right. A band spans the seeds."
    )
    yield Figure("trends", caption, figure)
    ends = [(part, kind, level) for part, (kind, levels) in parts.items() for level in (levels[0], levels[-1])]
    columns = [Column(f"m = {n}" if p == "overlap" else f"{n} points", group=f"Mean {kind}") for p, kind, n in ends]
    lines = [
        [f"{lam}", *(readings.summary(part, name, kind, level) for part, kind, level in ends)]
        for lam, name in zip(LAMBDAS, curves, strict=True)
    ]
    yield Table("trends", "The ends of AE-DNN's curves, as mean ± std over seeds.", ["λ", *columns], lines, notes=notes)


def _truth(
    rows: Sequence[Row], problems: Sequence[points.Problem], readings: StudyTable, notes: Sequence[str]
) -> Iterator[Block]:
    figure, (means, errors) = figures.panels(["Mean aleatoric", "Mean absolute error"], 2, 2.6, "m", legend_width=1.7)
    truth = [each.true_entropy.mean() for each in problems if each.true_entropy is not None]
    means.plot(OFFSETS, truth, color=figures.GREY, linewidth=6, alpha=0.4)
    for row in rows:
        readings.plot(means, "overlap", row.name, "aleatoric", OFFSETS, **figures.style_of(row))
        readings.plot(errors, "overlap", row.name, "error", OFFSETS, **figures.style_of(row))
    figures.row_legend(figure, rows)
    caption = "Each aleatoric value against the true posterior's entropy, which is the broad grey line."
    yield Figure("truth", caption, figure)
    lines = [
        [row.label, *(_over_offsets(readings, row, metric) for metric in ("error", "correlation"))] for row in rows
    ]
    about = "Point by point, averaged over m; at m = 0 the truth is constant, and has no rank. Mean ± std over seeds."
    columns = ["Method", "Mean absolute error ↓", "Spearman's correlation ↑"]
    yield Table("truth", "The aleatoric value against the true entropy.", columns, lines, notes=[about, *notes])


def _over_offsets(readings: StudyTable, row: Row, metric: str) -> str:
    """Only seeds that have every offset count, so that the means cover the same problems."""
    offsets = OFFSETS[1:] if metric == "correlation" else OFFSETS
    found = [readings.seeds("overlap", row.name, metric, offset) for offset in offsets]
    whole = [seed for seed in found[0] if all(seed in each for each in found)]
    return wording.mean_and_std([float(np.mean([each[seed] for each in found])) for seed in whole])
