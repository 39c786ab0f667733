"""What a row would do on the test sets, if it were exported with the default thresholds."""

import math
from dataclasses import dataclass

from bench.core.roles import Role, Selection
from bench.results.gaps import Weights
from bench.results.rows import Row
from bench.shipping.verdicts import fit_thresholds, rates


@dataclass(frozen=True)
class Answers:
    """Shares, for the seed that an export takes. One that cannot be measured is NaN."""

    answered: float = math.nan
    """Of the ID samples, those with the verdict reliable."""
    wrong: float = math.nan
    """Of those."""
    passed: float = math.nan
    """Of the OOD samples, those with that verdict, as the mean over the sets."""
    count: int = 0
    """The number of ID samples."""
    wrong_interval: str = ""


def answers(row: Row, selection: Selection, weights: Weights) -> Answers:
    if not (row := row.having(selection)).stored or Role.VAL not in row.spec.evaluations[selection]:
        return Answers()
    run = row.shipped(selection)
    thresholds = fit_thresholds(run.without_copies(selection, Role.VAL))

    def reliable(role: Role) -> float:
        return rates(run.without_copies(selection, role), thresholds)["reliable"].hits.mean()

    errors = rates(run.without_copies(selection, Role.TEST), thresholds)["reliable errors"]
    return Answers(
        errors.counted.mean(),
        errors.hits.sum() / errors.counted.sum() if errors.counted.any() else math.nan,
        sum(weight * reliable(Role.ood_test(name)) for name, weight in weights.items()) if weights else math.nan,
        len(errors.counted),
        errors.interval,
    )
