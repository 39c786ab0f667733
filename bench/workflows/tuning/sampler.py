"""Optuna's TPE, made to propose the same points whatever the number of workers and however often it is interrupted."""

from collections.abc import Iterator, Sequence

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from bench.common.hashing import derive_seed
from bench.store.searches import Trial
from bench.workflows.tuning.space import Dimension, Space, Values

RANDOM_TRIALS, ROUND = 8, 4
_REDRAWS = 20


def rounds(budget: int) -> Iterator[range]:
    """The numbers of the trials that run side by side. A larger budget only adds to them."""
    starts = [1, *range(RANDOM_TRIALS + 1, budget + 1, ROUND)]
    return map(range, starts, [*starts[1:], budget + 1])


def propose(space: Space, finished: Sequence[Trial], running: Sequence[Values]) -> Values:
    """The next point, from the rounds that are `finished` and the points of this round so far."""
    if not (number := len(finished) + len(running)):
        return space.defaults
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    taken = [*(trial.values for trial in finished), *running]
    known = [trial.objective_value for trial in finished if trial.objective_value is not None]
    # TPE ignores failed trials, and would go on proposing the rates that diverge.
    worst = min(known, default=0.0) - 1
    history = [as_optuna(space, t.values, worst if t.objective_value is None else t.objective_value) for t in finished]
    for redraw in range(_REDRAWS):
        # A sampler that is seeded once would repeat its first points after a resume.
        seed = derive_seed(number, redraw, "tuning") % 2**32
        startup = RANDOM_TRIALS if redraw < _REDRAWS // 2 else number + 1
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=startup, constant_liar=False)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(history)
        drawn = study.ask({name: _distribution(each) for name, each in space.dimensions.items()}).params
        if (values := {name: _rounded(drawn[name], each) for name, each in space.dimensions.items()}) not in taken:
            break
    return values


def as_optuna(
    space: Space, values: Values, objective_value: float | None, notes: dict[str, object] | None = None
) -> FrozenTrial:
    """A default may be None or lie outside the range that is searched, and Optuna is then not told of that value."""
    ranges = {name: each.search for name, each in space.dimensions.items()}
    given = {name: value for name, value in values.items() if value is not None}
    inside = {name: value for name, value in given.items() if ranges[name].low <= value <= ranges[name].high}
    return optuna.trial.create_trial(
        state=TrialState.FAIL if objective_value is None else TrialState.COMPLETE,
        value=objective_value,
        params=inside,
        distributions={name: _distribution(space.dimensions[name]) for name in inside},
        user_attrs=notes,
    )


def _distribution(dimension: Dimension) -> BaseDistribution:
    search = dimension.search
    if dimension.whole:
        return IntDistribution(int(search.low), int(search.high), log=search.log)
    return FloatDistribution(search.low, search.high, log=search.log)


def _rounded(value: float, dimension: Dimension) -> float:
    """To the digits that a paper would print."""
    return value if dimension.whole else min(max(float(f"{value:.4g}"), dimension.search.low), dimension.search.high)
