"""What each row accepts at each threshold, and the samples behind those numbers."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bench.core.blocks import Widget
from bench.core.roles import Role, Selection
from bench.data.previews import Preview
from bench.reporting import wording
from bench.reporting.widgets.choices import ood_choices
from bench.results.comparisons import Comparison
from bench.results.examples import mistakes
from bench.results.runs import Run
from bench.shipping.verdicts import VERDICTS

Places = Mapping[Role, np.ndarray]


def samples(comparison: Comparison) -> Widget:
    """The counts are of the whole test sets. The lists are of the `examples` alone."""
    data, chosen = comparison.data, comparison.examples
    counts = [data.sets[role].count for role in chosen.places]
    shown = list(_described(comparison, chosen.places))
    content = {
        "noun": data.noun,
        "verdicts": {each[0]: each for each in VERDICTS},
        "classes": list(data.class_titles or data.class_names or map(str, range(data.classes))),
        "counts": counts,
        "sets": ["ID", *data.ood_sets],
        "weights": {
            name: [comparison.weights(name).get(role.ood_set, 0) if role.is_ood else 0 for role in chosen.places]
            for name in ood_choices(comparison)
        },
        "samples": shown,
        "total": sum(counts),
        "depth": chosen.depth,
        "hasNumbers": any(" #" in each["name"] for each in shown),
        "unseen": sum(not each.keys() & Preview.__annotations__.keys() for each in shown),
        "selections": {each: _rows(comparison, each, chosen.places) for each in wording.selections(comparison)},
    }
    return Widget("samples", content)


def _described(comparison: Comparison, places: Places) -> Iterator[dict[str, Any]]:
    """Each sample's set, name, label and preview. In a merge, any of the folders may have the preview."""
    runs = list({run.store.root: run for row in comparison.rows for run in row.stored}.values())
    stored = [run.store.previews(run.spec.data) for run in runs]
    made = {role: runs[0].predictions(next(iter(runs[0].spec.evaluations)), role) for role in places}
    ids = {role: np.asarray(made[role].ids)[some].tolist() for role, some in places.items()}
    # The folder that all files share says nothing, and may hold the user's name.
    common = os.path.commonprefix([each for names in ids.values() for each in names if isinstance(each, str)])  # noqa: RUF071
    folder = common[: common.rfind(os.sep) + 1]
    for number, (role, some) in enumerate(places.items()):
        texts = runs[0].texts(role)
        for place, name in zip(some.tolist(), ids[role], strict=True):
            previews = (each.get(role, {}).get(str(place)) for each in stored)
            yield {
                "set": number,
                "name": name.removeprefix(folder) if isinstance(name, str) else f"{role.ood_set or role} #{name}",
                "label": int(made[role].labels[place]),
                **({"text": texts[place]} if texts else {}),
                **next(filter(None, previews), {}),
            }


def _rows(comparison: Comparison, selection: Selection, places: Places) -> list[dict[str, Any]]:
    """The row that the page opens with is first, and the rest follow from the best."""
    metric, ood_set = comparison.lead
    shipped = comparison.to_ship(selection)
    ranked = sorted(comparison.ranked(metric, selection, ood_set), key=lambda row: row is not shipped)
    runs = {row: having.shipped(selection) for row in ranked if (having := row.having(selection)).stored}
    return [
        {
            "key": row.key,
            "label": wording.flagged(row, selection),
            "verdicts": _verdicts(run, selection, places) if comparison.is_for_shipping else "",
            **_answers(run, selection, places),
        }
        for row, run in runs.items()
    ]


def _verdicts(run: Run, selection: Selection, places: Places) -> str:
    """The first letter of what its export says of each sample."""
    if Role.VAL not in run.spec.evaluations[selection]:
        return ""
    return "".join(each[0] for role, some in places.items() for each in run.verdicts(selection, role)[some])


def _answers(run: Run, selection: Selection, places: Places) -> dict[str, Any]:
    """The threshold of step k accepts at least k% of the ID test samples. A sample goes by its number on the page."""
    scores, classes, probabilities, accepted = [], [], [], []
    test = run.predictions(selection)
    # In whole numbers, so that step 95 is exactly the threshold of FPR95.
    thresholds = np.sort(test.score)[-(-np.arange(1, 101) * len(test.score) // 100) - 1]

    def below(values: np.ndarray) -> list[int]:
        return np.searchsorted(np.sort(values), thresholds, "right").tolist()

    for role, some in places.items():
        made = run.predictions(selection, role)
        accepted.append(below(made.score))
        scores.append(made.score[some])
        classes.append(made.probs[some].argmax(1))
        probabilities.append(made.probs[some].max(1))
    wrong, known = mistakes(test), places[Role.TEST]
    return {
        "seed": run.spec.seed,
        "thresholds": [f"{each:.4g}" for each in thresholds],
        "accepted": accepted,
        "wrong": below(test.score[wrong]),
        "byScore": np.argsort(np.concatenate(scores), kind="stable").tolist(),
        "acceptedHere": below(np.concatenate(scores)),
        "mistakes": np.searchsorted(known, wrong[np.isin(wrong, known)]).tolist(),
        "answers": np.concatenate(classes).tolist(),
        "percent": np.round(100 * np.concatenate(probabilities)).astype(int).tolist(),
    }
