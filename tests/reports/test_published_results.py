"""The tables of `docs/results-tables.md` and the README are those that the committed results give."""

import re

import pandas as pd
import pytest
from scipy.stats import ttest_rel

from tests.reports.results_page import BLOCK, OWN_FILES, PAGE, README, RESULTS, disentangle_lines, filled, gap_lines


@pytest.mark.parametrize("file", [README, PAGE], ids=lambda file: file.name)
def test_the_page_has_the_tables_and_notes_of_the_committed_results(file):
    page = file.read_text(encoding="utf-8")
    assert BLOCK.search(page)
    assert filled(BLOCK.sub(r"\1", page)) == page


def test_no_committed_row_is_left_off_the_page():
    blocks = BLOCK.findall(PAGE.read_text(encoding="utf-8"))
    shown = {(name, row) for _, name, rows in blocks for row in rows.split(",") if name not in OWN_FILES}
    committed = pd.read_csv(RESULTS)[["pair", "method"]].drop_duplicates()
    assert not [(pair, row) for pair, row in committed.to_numpy() if (f"{pair}-paper", row) not in shown]
    assert {row.partition(":")[0] for _, rows in shown for row in rows.split("/")} == set(committed.method)


@pytest.mark.parametrize(("other", "metric"), [("ensembles", "auroc"), ("ensembles:epistemic", "auroc_epistemic")])
def test_a_gap_is_the_paired_t_interval_of_the_committed_values(other, metric):
    lines = pd.read_csv(RESULTS).query("pair == 'svhn-cifar10' and selection == 'id-only'").sort_values("seed")
    first, second = (
        lines[(lines.method == row) & (lines.metric == name)].value.to_numpy()
        for row, name in [("knn", "auroc"), ("ensembles", metric)]
    )
    interval = ttest_rel(first, second).confidence_interval()
    cell = gap_lines("svhn-cifar10", f"knn/{other}")[-1].split("|")[4].replace("−", "-")
    expected = [(first - second).mean(), interval.low, interval.high]
    assert [float(number) for number in re.findall(r"-?\d\.\d+", cell)] == pytest.approx(expected, abs=5e-4)


def test_a_change_of_the_study_is_the_paired_t_interval_of_its_committed_values():
    readings = pd.read_csv(RESULTS.with_name("disentangle.csv"))
    noisy = readings.query("part == 'label_noise' and method == 'ae-dnn-av' and metric == 'epistemic'")
    after, before = (noisy[noisy.level == level].sort_values("seed").value.to_numpy() for level in (0.4, 0))
    cell = disentangle_lines("ae-dnn-av")[-1].split("|")[3]
    expected = [(after - before).mean(), *ttest_rel(after, before).confidence_interval()]
    assert [float(number) for number in re.findall(r"\d\.\d+", cell)] == pytest.approx(expected, abs=5e-4)
