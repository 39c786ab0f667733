"""The table in OpenOOD's form: AUROC and FPR95 on each OOD set, the groups' means, and ID accuracy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from bench import Cell, Column, Comparison, Question, Report, Row, Selection, Table, tables, wording


@dataclass(frozen=True)
class Entry:
    """A method's AUROCs on the public CIFAR-10 leaderboard of OpenOOD v1.5 (Zhang et al., 2023)."""

    near: float
    far: float
    settings: Mapping[str, object] = field(default_factory=dict)
    """What makes our method the same algorithm. OpenOOD searches its other parameters."""


# Gram's entry is left out. It dates from before OpenOOD corrected that method, and no setting of ours gives it.
LEADERBOARD = {
    "ordinary": Entry(88.03, 90.73),
    "logit-norm": Entry(92.33, 96.74, {"temperature": 0.04}),
    "regmixup": Entry(87.47, 90.25, {"alpha": 20, "eta": 1, "score": "msp"}),
    "temperature-scaling": Entry(88.09, 90.97, {"lbfgs_steps": 50}),
    "max-logit": Entry(87.52, 91.10),
    "energy": Entry(87.58, 91.21, {"temperature": 1}),
    "gen": Entry(88.20, 91.35, {"floor": 0}),
    "kl-matching": Entry(79.19, 82.68),
    "openmax": Entry(87.62, 89.62, {"distance": "euclidean", "tail": 20, "top": 3}),
    "gradnorm": Entry(54.90, 57.55),
    "react": Entry(87.11, 90.42),
    "ash": Entry(75.27, 78.49, {"variant": "b"}),
    "scale": Entry(82.55, 86.39),
    "dice": Entry(78.34, 84.23, {"quantile": 0.9}),
    "mahalanobis": Entry(84.20, 89.72, {"ridge": 0}),
    "rmds": Entry(89.80, 92.20, {"ridge": 1e-6}),
    "knn": Entry(90.64, 92.96),
    "she": Entry(81.54, 85.32),
    "fdbd": Entry(90.42, 93.16),
    "nci": Entry(88.86, 91.27),
    "vim": Entry(88.68, 93.48),
    "odin": Entry(82.87, 87.96),
    "rankfeat": Entry(79.46, 75.87, {"blocks": 2, "temperature": 1}),
    "mahalanobis-layers": Entry(60.43, 73.90, {"stages": False, "step": 0.0007, "ridge": 1e-6}),
    "relation": Entry(89.77, 92.21),
    "adascale": Entry(83.92, 88.00, {"variant": "a", "lam": 10, "step": 0.5, "pixel_share": 0.05}),
    "nac": Entry(90.93, 94.60, {"stages": 3, "samples": 1000}),
    "weiper": Entry(90.54, 93.12, {"heads": 100, "bins": 100, "feature_smoothing": 4, "logit_smoothing": 15}),
    "rotpred": Entry(92.68, 96.62, {"weight": 1}),
    "t2fnorm": Entry(92.79, 96.98, {"tau": 0.1}),
    "godin": Entry(89.12, 95.51, {"softmax": True}),
}
# By the augmentation and the method. The settings are the augmentation's, as a recipe has those that are no defaults.
AUGMENTED = {
    ("pixmix", "ordinary"): Entry(93.07, 95.65),
    ("pixmix", "knn"): Entry(93.10, 95.94),
    ("pixmix", "logit-norm"): Entry(94.25, 97.90),
    ("pixmix", "rotpred"): Entry(94.86, 98.18),
    ("randaugment", "ordinary"): Entry(90.15, 92.72, {"operations": 1, "magnitude": 14}),
    ("augmix", "ordinary"): Entry(89.43, 91.66, {"severity": 1}),
}
METRICS = {"auroc": "AUROC ↑", "fpr95_ood": "FPR95 ↓"}
ABOUT = (
    "In percent. OOD is the positive class: FPR95 is the share of ID {noun}s that are flagged when 95% of the OOD "
    "{noun}s are. A group's mean is unweighted."
)


class OpenOod(Report):
    name = "openood"
    label = "Near and far OOD"
    order, question = 43, Question.DETECTION

    def build_for(self, comparison: Comparison) -> Iterator[Table]:
        for metric in METRICS if comparison.data.groups else ():
            yield table(comparison, metric, comparison.style.digits + 1)


def table(comparison: Comparison, metric: str, digits: int) -> Table:
    data, selection, notes = comparison.data, comparison.selection, [ABOUT.format(noun=comparison.data.noun)]

    def cells(name: str, ood_set: str = "") -> list[Cell]:
        return tables.metric_cells(comparison, name, selection, ood_set, digits, percent=True)

    columns = {}
    for group in data.ood_summary:
        for name in data.groups.get(group, ()):
            columns[Column(name, group=group)] = cells(metric, name)
        columns[Column("mean", group=group) if group in data.groups else Column(group)] = cells(metric, group)
    columns[Column("Accuracy ↑", group="ID")] = cells("accuracy")
    if metric == "auroc" and data.pair == "openood-cifar10":
        entries = list(map(entry_of, comparison.rows))
        for group in ("near", "far"):
            shown = [Cell(f"{getattr(entry, group):.2f}" if entry else "") for entry in entries]
            columns[Column(group, group="Leaderboard ‡")] = shown
        notes.append(leaderboard_note(comparison))
    title = wording.caption(comparison, METRICS[metric], selection)
    return tables.row_table(f"{comparison.name}-openood-{metric}", title, comparison, selection, columns, notes)


def entry_of(row: Row) -> Entry | None:
    """The entry of this row's very algorithm, whatever the row is called. The detectors' entries are on Ordinary."""
    entry, params = LEADERBOARD.get(row.spec.model.method), row.spec.params
    parent = params.get("of", "ordinary")
    # A row names its parent's method only where that is not the parent's own name.
    if entry is None or params.get(f"{parent}.method", parent) != "ordinary":
        return None
    if any(params.get(name) != value for name, value in entry.settings.items()):
        return None
    if not (augment := row.spec.recipe.get("augment")):
        return entry
    entry = AUGMENTED.get((augment, row.spec.model.method))
    own = {key: each for key, each in wording.augmentation_params(row).items() if key not in ("pictures", "together")}
    return entry if entry and own == entry.settings else None


def leaderboard_note(comparison: Comparison) -> str:
    trained = any(row.trained for row in comparison.rows)
    alike = {
        "another network": all(row.spec.model.backbone == "openood-resnet18" for row in comparison.rows),
        "other image sets": all(each.is_openood_list for each in comparison.data.sets.values()),
        "other pictures in PixMix": all(row.spec.recipe.get("augment") != "pixmix" for row in comparison.rows),
        "another choice of epoch": comparison.selection == Selection.ACCURACY or not trained,
    }
    differing = [text for text, same in alike.items() if not same]
    caution = f" They are from {wording.listed(differing)} than ours, so they are only a guide." if differing else ""
    return (
        "‡ OpenOOD's published values: ResNet-18, with each detector's parameters searched on validation data, as "
        f"bench tune --grid-search does.{caution} A row has none unless it is OpenOOD's algorithm. Where that differs "
        "from the authors', the grid openood has its settings."
    )
