"""`tuning/searches.json`: what each search tried and found, for the report and for MLflow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass

from bench.common.checksums import read_checked, write_checked
from bench.common.stored import from_json
from bench.legacy.run_folder import upgraded_search
from bench.store.folder import FORMAT, Address, Store

_FILE = "tuning/searches.json"


@dataclass(frozen=True)
class Trial:
    number: int
    """From 1. The first has the default setting."""
    values: Mapping[str, float | None]
    fit: Address
    measured: Mapping[str, float]
    """On validation data. It is empty if the trial failed."""
    objective_value: float | None
    """What the search maximises."""
    note: str
    """Why it failed, or why it cannot win."""

    @property
    def eligible(self) -> bool:
        """Whether it finished, reached the accuracy floor and did not collapse."""
        return self.objective_value is not None and not self.note

    @property
    def is_below_chance(self) -> bool:
        return self.measured.get("auroc", 0.5) < 0.5

    @property
    def setting(self) -> str:
        given = (f"{name} = {value:g}" for name, value in self.values.items() if value is not None)
        return ", ".join(given) or "the default"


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
        finished = [each for each in self.trials if each.objective_value is not None]
        return max(finished, key=lambda trial: trial.objective_value or 0, default=None)


def read_searches(store: Store) -> list[Search]:
    stored = read_checked(store.path(_FILE)) or {"searches": []}
    return from_json(list[Search], list(map(upgraded_search, stored["searches"])))


def check_searches(store: Store, say: Callable[[str], None]) -> None:
    if store.path(_FILE).exists() and read_checked(store.path(_FILE)) is None:
        say(f"warning: {_FILE} is damaged; moved to {store.set_aside(_FILE)}. `bench tune` makes it again")


def add_searches(store: Store, searches: Sequence[Search]) -> None:
    """The last search of a row on the same data counts."""
    latest = {(each.data, each.row): each for each in [*read_searches(store), *searches]}
    write_checked(store.path(_FILE), {"format": FORMAT, "searches": list(map(asdict, latest.values()))})
