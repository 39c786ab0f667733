"""How `bench tune` ends."""

from collections.abc import Sequence

from bench.common.files import as_typed
from bench.reporting.tables import search_table
from bench.reporting.terminal import print_table
from bench.store.searches import Search
from bench.typesetting.layout import TableLayout
from bench.workflows.tuning.tuner import GRID_FILE, Tuner


def print_summary(tuner: Tuner, searches: Sequence[Search]) -> None:
    for info in (on_pair.data.info for on_pair in tuner.pairs):
        if on_data := [search for search in searches if search.data == info.key]:
            print_table(TableLayout.of(search_table("searches", info.label, on_data)), tuner.console)
    tuner.say(f"\nCompare tuned with default rows: bench run --grid {as_typed(tuner.store.root / GRID_FILE)}")
