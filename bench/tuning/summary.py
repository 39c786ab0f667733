"""How `bench tune` ends."""

from collections.abc import Sequence

from bench.core.files import as_typed
from bench.reporting.layout import Layout
from bench.reporting.search_tables import summary_table
from bench.reporting.terminal import print_table
from bench.store.searches import Search
from bench.tuning.tuner import GRID_FILE, Tuner


def print_summary(tuner: Tuner, searches: Sequence[Search]) -> None:
    for info in (subject.data.info for subject in tuner.subjects):
        if on_data := [search for search in searches if search.data == info.key]:
            print_table(Layout.of(summary_table("searches", info.label, on_data)), tuner.console)
    tuner.say(f"\nCompare tuned with default rows: bench run --grid {as_typed(tuner.store.root / GRID_FILE)}")
