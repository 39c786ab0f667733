"""The tables of `docs/results.md` are those that the committed results give."""

import pandas as pd

from tests.reports.results_page import BLOCK, PAGE, RESULTS, filled


def test_the_page_has_the_tables_and_notes_of_the_committed_results():
    page = PAGE.read_text(encoding="utf-8")
    assert filled(BLOCK.sub(r"\1", page)) == page


def test_no_committed_row_is_left_off_the_page():
    shown = {row for _, _, rows in BLOCK.findall(PAGE.read_text(encoding="utf-8")) for row in rows.split(",")}
    assert shown == set(pd.read_csv(RESULTS).method)
