"""The row to ship. It is chosen from validation predictions alone, by the score that its export would use."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from bench import metrics
from bench.common import limits
from bench.common.words import counted, listed, plural, some
from bench.core.roles import Role, Selection
from bench.results.measures import collapse_of, score_fault
from bench.results.rows import Row
from bench.results.runs import Run
from bench.shipping.verdicts import unknown_score
from bench.store.arrays import load_predictions

KEPT_ACCURACY = 0.95
# Within this of the best value, the simplest row wins.
AUROC_TIE, NLL_TIE = 0.002, 0.01


class Advantage(Enum):
    """What makes one row simpler than another."""

    LESS_ARITHMETIC = "needs less arithmetic for an answer"
    FEWER_PARTS = "is made of fewer fitted parts"
    NO_OUTLIERS = "needs no outliers to train on"


# Arithmetic counts first in whole multiples of the cheapest row's, as passes do, and last in its small differences.
_COSTS = (Advantage.LESS_ARITHMETIC, Advantage.FEWER_PARTS, Advantage.NO_OUTLIERS, Advantage.LESS_ARITHMETIC)


@dataclass(frozen=True)
class Recommendation:
    row: Row
    selection: Selection
    metric: str
    """The one that chose: auroc, or without OOD samples nll."""
    values: dict[Row, float]
    """Each row that could be chosen, with its mean on the validation data."""
    basis: str
    """What it was measured on."""
    leader: Row
    """The row with the best value."""
    advantage: Advantage | None
    """Why `row` is preferred to the leader; None if it is the leader."""

    def reason(self, digits: int = 3) -> str:
        """Why this row was chosen, as a whole sentence."""
        ours, best = (f"{self.values[row]:.{digits}f}" for row in (self.row, self.leader))
        skill = f"detects OOD {self.row.stored[0].data.noun}s" if self.metric == "auroc" else "predicts the classes"
        start, metric = f"On {self.basis}, {self.row.label} {skill}", self.metric.upper()
        if self.advantage is None:
            return f"{start} best ({metric} {ours})."
        values = f"{metric} {ours} against {best}"
        return f"{start} about as well as the best row, {self.leader.label} ({values}), and {self.advantage.value}."


def recommend(rows: Sequence[Row], selection: Selection) -> Recommendation | None:
    """None where no row is fit to ship."""
    rows = [row for row in rows if all(Role.VAL in run.spec.evaluations.get(selection, ()) for run in row.runs)]
    rows = [row for row in rows if row.stored]
    # Such a row may have learnt the validation samples by heart, and would also make the others seem inaccurate.
    rows = [row for row in rows if all(run.optimism <= limits.OPTIMISM for run in row.stored)] or rows
    # A conformal row has its parent's probabilities and score.
    rows = [row for row in rows if not row.values("set_size", selection)] or rows
    if not (rows := _sound(rows, selection)):
        return None
    tried = {row: [run for run in row.stored if any(_contrasts(run, selection))] for row in rows}
    if detecting := {row: runs for row, runs in tried.items() if runs}:
        values = _means(detecting, lambda run: _auroc(run, selection))
        untried = [row.label for row in rows if row not in values]
        lacking = f" (run {some(untried)} again to include {'it' if len(untried) == 1 else 'them'})" if untried else ""
        return _simplest(values, selection, "auroc", _basis(next(iter(detecting.values()))[0]) + lacking)
    values = _means(
        {row: row.stored for row in rows}, lambda run: _on_validation(metrics.nll, run, selection) + run.optimism
    )
    data = rows[0].stored[0].data
    return _simplest(values, selection, "nll", counted(data.sets[Role.VAL].count, f"validation {data.noun}"))


def _simplest(values: dict[Row, float], selection: Selection, metric: str, basis: str) -> Recommendation:
    """Among the rows that are about as good as the best."""
    sign, tie = (-1, AUROC_TIE) if metric == "auroc" else (1, NLL_TIE)
    lowest = min(sign * each for each in values.values())
    costs = _costs([row for row in values if sign * values[row] <= lowest + tie])
    chosen = min(costs, key=lambda row: (costs[row], sign * values[row]))
    leader = min(costs, key=lambda row: (sign * values[row], costs[row]))
    compared = zip(_COSTS, costs[chosen], costs[leader], strict=True)
    advantage = next((name for name, ours, theirs in compared if ours < theirs), None)
    return Recommendation(chosen, selection, metric, values, basis, leader, advantage)


def _costs(rows: Sequence[Row]) -> dict[Row, tuple[int, ...]]:
    """In the order of `_COSTS`. FLOPs are counted on the model itself and, unlike its times, never vary."""
    flops = [(row.timing or {}).get("flops", 0) for row in rows]
    flops = flops if all(flops) else [1] * len(rows)
    return {
        row: (round(own / min(flops)), len(list(row.spec.model.lineage())), bool(row.spec.ood), own)
        for row, own in zip(rows, flops, strict=True)
    }


def _sound(rows: Sequence[Row], selection: Selection) -> list[Row]:
    """Those that have learnt something in every seed, and are about as accurate as the best."""
    finished = (row for row in rows if len(row.done) == len(row.runs))
    rows = [row for row in finished if not any(_is_faulty(run, selection) for run in row.stored)]
    accuracy = metrics.balanced_accuracy if any(row.setting("balance") for row in rows) else metrics.accuracy
    values = _means({row: row.stored for row in rows}, lambda run: _on_validation(accuracy, run, selection))
    return [row for row in rows if values[row] >= KEPT_ACCURACY * max(values.values())]


def _is_faulty(run: Run, selection: Selection) -> bool:
    """With OOD samples at hand, a score is judged by those, and not by whether it also finds the errors."""
    val = run.predictions(selection, Role.VAL)
    return bool(collapse_of(val) or (not run.data.can_choose_by_ood and score_fault(val, None)))


def _means(runs: dict[Row, list[Run]], measure: Callable[[Run], float]) -> dict[Row, float]:
    """Over the seeds that the rows share, if they share any."""
    seeds = [{run.spec.seed for run in each} for each in runs.values()]
    shared = set.intersection(*seeds) if seeds else set()
    return {
        row: statistics.fmean(measure(run) for run in each if run.spec.seed in shared or not shared)
        for row, each in runs.items()
    }


def _on_validation(metric: Callable[..., float], run: Run, selection: Selection) -> float:
    val = run.predictions(selection, Role.VAL)
    return metric(val.probs, val.labels)


def _contrasts(run: Run, selection: Selection) -> Iterator[tuple[str, str]]:
    """Where the predictions on ID validation samples are, with those on each set of OOD ones."""
    sets = run.spec.second_fit.get(selection) or run.spec.evaluations[selection]
    return ((sets[Role.VAL], address) for role, address in sets.items() if role.stage == Role.VAL and role.is_ood)


def _auroc(run: Run, selection: Selection) -> float:
    def scores(address: str) -> np.ndarray:
        return unknown_score(load_predictions(run.store, address))

    return statistics.fmean(metrics.auroc(*map(scores, each)) for each in _contrasts(run, selection))


def _basis(run: Run) -> str:
    data = run.data
    if held := data.held_from_second_fit:
        classes = f"the {plural('class', len(held))} {some(held)}"
        return f"the validation {data.noun}s, with {classes} held out of a second fit as OOD"
    sets = {role: each for role, each in data.sets.items() if role.stage == Role.VAL and role.is_ood}
    count = counted(sum(each.count for each in sets.values()), f"OOD {data.noun}")
    origins = listed(each.origin for each in sets.values())
    how = f"of {origins}" if Role.VAL_OOD in sets else f"that were set aside from {origins}"
    return f"the validation {data.noun}s and {count} {how}"
