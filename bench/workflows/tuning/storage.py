"""The Optuna studies in `tuning/optuna.db`. A trial is added whole when it has ended, so a kill leaves none running."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

import optuna
from sqlalchemy.exc import OperationalError

from bench.common.errors import BenchError, first_line
from bench.common.files import atomic_file, sqlite_uri
from bench.common.hashing import digest
from bench.store.folder import Store
from bench.store.searches import Trial
from bench.workflows.tuning.sampler import as_optuna
from bench.workflows.tuning.space import Space, Values

_FILE = "tuning/optuna.db"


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
