"""The Optuna studies in `tuning/optuna.db`, and their sampler.

The sampler proposes the same points whatever the number of workers and however often it is interrupted. A trial is
added whole when it has ended, so a kill leaves none running.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import OperationalError

from bench.common.errors import BenchError, first_line
from bench.common.files import atomic_file, sqlite_uri
from bench.common.hashing import derive_seed, digest
from bench.store.folder import Store
from bench.store.searches import Trial
from bench.workflows.tuning.space import Dimension, Space, Values

RANDOM_TRIALS, ROUND = 8, 4
_REDRAWS = 20
_FILE = "tuning/optuna.db"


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


class OptunaStorage:
    def __init__(self, store: Store, say: Callable[[str], None]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        path = store.path(_FILE)
        if path.exists() and not _is_intact(path):
            say(f"warning: {_FILE} is damaged; moved to {store.set_aside(_FILE)}, and made again from the stored fits")
        if not path.exists():
            # Half of the tables would be a database that Optuna can neither use nor complete.
            with atomic_file(path, store.scratch) as draft:
                optuna.storages.RDBStorage(sqlite_uri(draft)).engine.dispose()
        self._storage = optuna.storages.RDBStorage(sqlite_uri(path))

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

    def points(self, name: str) -> list[Values]:
        """The values of the trials that have ended, up to the first whose record has been altered."""
        notes = (trial.user_attrs for trial in self._open(name).trials)
        return [each["values"] for each in takewhile(lambda n: n.get("check") == digest(n.get("values")), notes)]

    def record(self, name: str, space: Space, trials: Sequence[Trial]) -> None:
        """Where the study disagrees, as when a trial that failed has now succeeded, it is written anew."""
        study = self._open(name)
        stored = [(each.user_attrs.get("values"), each.user_attrs.get("check"), each.value) for each in study.trials]
        wanted = [(each.values, digest(each.values), each.objective_value) for each in trials]
        if stored[: len(wanted)] != wanted[: len(stored)]:
            optuna.delete_study(study_name=name, storage=self._storage)
            study, stored = self._open(name), []
        for trial in trials[len(stored) :]:
            notes = {"values": trial.values, "check": digest(trial.values), "note": trial.note, **trial.measured}
            study.add_trial(as_optuna(space, trial.values, trial.objective_value, notes))

    def _open(self, name: str) -> optuna.Study:
        return optuna.create_study(storage=self._storage, study_name=name, direction="maximize", load_if_exists=True)


@contextmanager
def open_storage(store: Store, say: Callable[[str], None]) -> Iterator[OptunaStorage]:
    try:
        with closing(OptunaStorage(store, say)) as storage:
            yield storage
    except (optuna.exceptions.StorageInternalError, OperationalError) as error:
        cause = first_line(error.__cause__ or error)
        raise BenchError(
            f"{store.path(_FILE)} cannot be written ({cause}). Free some space, then run the same command again."
        ) from None


def _is_intact(path: Path) -> bool:
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as database:
        database.execute("SELECT count(*) FROM trials")
        return bool(database.execute("PRAGMA integrity_check").fetchone() == ("ok",))
    return False
