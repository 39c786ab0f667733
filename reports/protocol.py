"""A paragraph for a paper's methods section, written from what was run."""

from collections.abc import Callable, Iterator

from bench import Comparison, Question, Report, Role, Row, Selection, Text, __version__, wording

USES = {
    Role.TRAIN: "training",
    Role.VAL: "validation",
    Role.TEST: "testing",
    Role.TRAIN_OOD: "available OOD training data",
    Role.VAL_OOD: "OOD validation",
}
OOD_USES = {Role.VAL: "choosing the row", Role.TEST: "OOD testing"}
AUGMENTATIONS = {"flip": "flips", "crop": "crops", "pad": "crops after black padding", "resized_crop": "resized crops"}


class Protocol(Report):
    name = "protocol"
    label = "Protocol"
    order, question = 71, Question.PROTOCOL

    def build_for(self, comparison: Comparison) -> Iterator[Text]:
        if rows := [row for row in comparison.rows if row.done]:
            text = " ".join(sentences(comparison, rows))
            yield Text(text, lead=f"{comparison.data.label}.", name=f"{comparison.name}-protocol")


def sentences(comparison: Comparison, rows: list[Row]) -> Iterator[str]:
    data = comparison.data
    yield f"We compare {'; '.join(map(with_params, rows))}."
    yield from wording.method_notes(rows)
    tuned = [row for row in rows if row.is_tuned]
    if Role.TRAIN in data.sets:
        available = any("av" in row.spec.ood for row in rows)
        used = {Role.TRAIN_OOD: available, Role.VAL_OOD: Selection.PAPER in comparison.selections or bool(tuned)}
        purposes = USES if any(row.trained for row in rows) else USES | {Role.TRAIN: "any row that fits statistics"}
        uses = (
            f"{each.count:,} of {each.origin} for {purposes.get(role) or OOD_USES[role.stage]}"
            for role, each in data.sets.items()
            if each.count and used.get(role, True) and not role.shift and role.stage != Role.CALIBRATION
        )
        yield f"The ID task has {data.classes} classes."
        yield f"We use {data.kind.describe(data.shape)}: {wording.listed(uses)}."
        calibration = (each for role, each in data.sets.items() if role.stage == Role.CALIBRATION)
        if kept := [f"{each.count:,} of {each.origin}" for each in calibration]:
            yield f"A further {wording.listed(kept)} are kept for an export's error bound, and enter no result here."
    for origin, labels in wording.grouped((row.spec.tuning, row.label) for row in tuned).items():
        yield f"Hyperparameters of {wording.listed(labels)}: {origin}."
    yield from alike(rows, recipe)
    yield from alike([row for row in rows if "gan.width" in row.spec.recipe], gan)
    if any("syn" in row.spec.ood for row in rows):
        yield data.kind.about_outliers
    if any(row.trained for row in rows):
        lead, *others = (name.description + (f" ({name})" if data.of_paper else "") for name in comparison.selections)
        yield f"We keep {lead}" + (f", and further tables show {wording.listed(others)}." if others else ".")
    yield from alike(rows, lambda row: f"results are over {wording.counted(len(row.done), 'seed')} on one fixed split")
    brier = "mean" if "brier" in comparison.classification_metrics else "sum"
    yield f"ECE uses 15 equal bins, and the Brier score is the {brier} over classes."
    yield "AUROC takes OOD as the positive class."
    yield from (*wording.absent_seeds(comparison.rows), *wording.pretraining(rows), *data.caveats())
    places = {f"{run.provenance['device']} with PyTorch {run.provenance['torch']}" for row in rows for run in row.done}
    yield f"The runs were made on {wording.listed(sorted(places))}, and reported by uncertainty-bench {__version__}."


def with_params(row: Row) -> str:
    params = sorted((key, value) for key, value in row.spec.params.items() if value is not None)
    shown = [f"{key} = {value}" for key, value in params if key not in ("ood", "of") and "." not in key]
    return f"{row.label} with {', '.join(shown)}" if shown else row.label


def alike(rows: list[Row], clause: Callable[[Row], str]) -> Iterator[str]:
    """One sentence where all rows agree, and else one for each group of rows."""
    groups = wording.grouped((clause(row), row.label) for row in rows)
    for text, labels in groups.items():
        yield f"For {wording.listed(labels)}, {text}." if len(groups) > 1 else f"{text[0].upper()}{text[1:]}."


def recipe(row: Row) -> str:
    given = row.spec.recipe
    if not row.trained:
        return f"the network ({given['backbone']}) is used with its given weights"
    trained = (
        f"a linear head on the frozen {given['backbone']}" if row.is_frozen else f"the backbone ({given['backbone']})"
    )
    augmented = wording.listed(text for name, text in AUGMENTATIONS.items() if given.get(name))
    momentum = f"SGD ({'Nesterov ' if given.get('nesterov', True) else ''}momentum {given.get('momentum', 0.9):g})"
    optimizer = {"adam": "Adam", "adamw": "AdamW", "sgd": momentum}[given.get("optimizer", "adam")]
    schedule = " on a cosine schedule" if given.get("schedule") == "cosine" else ""
    schedule += f" after {given['warmup_epochs']:g} epochs of warm-up" if "warmup_epochs" in given else ""
    return (
        f"{trained} is trained for {wording.counted(given['epochs'], 'epoch')} with {optimizer} at a learning rate of "
        f"{given['lr']:g}{schedule}, {'decoupled' if optimizer == 'AdamW' else 'L2'} weight decay "
        f"{given['weight_decay']:g} and batch size {given['batch_size']}"
        + (f", with random {augmented}" if augmented else "")
        + (f", under the augmentation {augmentation}" if (augmentation := wording.augmentation(row)) else "")
    )


def gan(row: Row) -> str:
    given = row.spec.recipe
    return (
        f"generated OOD images are drawn {'once' if given['gan.bank'] else 'at every step'}, with OOD factor "
        f"{given['gan.ood_factor']:g}, from one conditional DCGAN of width {given['gan.width']} that is trained for "
        f"{wording.counted(given['gan.epochs'], 'epoch')} at batch size {given['gan.batch_size']} and shared by all "
        "seeds"
    )
