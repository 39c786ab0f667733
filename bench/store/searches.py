"""`tuning/searches.json`: what each search tried and found, for the report and for MLflow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass

from bench.core.checksums import read_sealed, write_sealed
from bench.store.folder import FORMAT, Address, Store

_FILE = "tuning/searches.json"


@dataclass(frozen=True)
class Trial:
    number: int
    """From 1. The first has the default setting."""
    values: Mapping[str, float]
    fit: Address
    measured: Mapping[str, float]
    """On validation data. It is empty if the trial failed."""
    merit: float | None
    """What the search maximises."""
    note: str
    """Why it failed, or why it cannot win."""


@dataclass(frozen=True)
class Search:
    key: str
    pair: str
    data: str
    row: str
    label: str
    code: str
    """As in a run's spec."""
    objective: str
    """The metric: auroc or nll."""
    rule: str
    """The objective in words."""
    ranges: Mapping[str, str]
    trials: Sequence[Trial]

    @property
    def best(self) -> Trial | None:
        """A tie goes to the earlier trial, and so to the default."""
        return max((each for each in self.trials if each.merit is not None), key=lambda t: t.merit or 0, default=None)


def read_searches(store: Store) -> list[Search]:
    stored = read_sealed(store.path(_FILE)) or {"searches": []}
    return [Search(**each | {"trials": [Trial(**trial) for trial in each["trials"]]}) for each in stored["searches"]]


def check_searches(store: Store, say: Callable[[str], None]) -> None:
    if store.path(_FILE).exists() and read_sealed(store.path(_FILE)) is None:
        say(f"warning: {_FILE} is damaged; moved to {store.set_aside(_FILE)}. `bench tune` makes it again")


def add_searches(store: Store, searches: Sequence[Search]) -> None:
    """The last search of a row on the same data counts."""
    latest = {(each.data, each.row): each for each in [*read_searches(store), *searches]}
    write_sealed(store.path(_FILE), {"format": FORMAT, "searches": list(map(asdict, latest.values()))})
