"""Fills `docs/results-tables.md` and the README from the committed results: `python -m tests.reports.results_page`.

A table stands between `<!-- NAME of ROW,ROW,… -->` and `<!-- end -->`, where NAME is its file in `report/tables/`.
`<!-- PAIR-gaps of ROW/ROW,… -->` gives the paired differences on which the verdicts rest; `ROW:epistemic` is that
row with its epistemic value as the OOD score. `PAIR-headline` gives the README's table, and `lambda` and `disentangle`
the tables of those studies. `post-hoc of BACKBONE,…` has the detectors on those networks. `networks of FILE` has the
rows of that CSV file, and `shift of TABLE` a table of `shift.csv`. `targets of METHOD` has those of
one of our own methods. `by-pair of ROW,…` has those rows' AUROC on each pair, and `ablation` is that of Outlier odds.
"""

import re
import tempfile
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import pandas as pd
from rich.console import Console

from bench import Column, Results, Table, stats, tables as report_tables
from bench.plugins.registry import Registry
from bench.reporting import wording
from bench.reporting.build import write_report
from bench.results.measures import METRICS
from bench.results.view import View
from bench.typesetting.layout import TableLayout
from bench.typesetting.markdown import table_to_markdown
from bench.workflows.studies import disentangle, trade_off
from bench.workflows.studies.readings import StudyTable
from tests.reports.targets import POST_HOC, committed, target_rows
from tests.support import ROOT

README, PAGE, RESULTS = ROOT / "README.md", ROOT / "docs/results-tables.md", ROOT / "docs/results/results.csv"
BLOCK = re.compile(r"^(<!-- (\S+) of (\S+) -->\n).*?^(?=<!-- end -->)", re.DOTALL | re.MULTILINE)
GAPS = [("auroc", "paper"), ("auroc", "id-only"), ("accuracy", "paper"), ("ece", "paper")]


@cache
def tables(rows):
    with tempfile.TemporaryDirectory() as out:
        results = Results(Path(out), [RESULTS], View(rows=rows.split(","), sections=["poster", "published"]))
        write_report(results, Registry(), Console(quiet=True))
        return {file.stem: file.read_text(encoding="utf-8").splitlines() for file in Path(out).rglob("tables/*.md")}


def markdown(columns, lines):
    return table_to_markdown(TableLayout.of(Table("", "", columns, lines))).splitlines()


@cache
def comparison_of(pair):
    (comparison,) = [each for each in Results(RESULTS.parent, [RESULTS]).comparisons if each.name == pair]
    return comparison


def row_of(pair, name):
    (row,) = [row for row in comparison_of(pair).rows if row.name == name]
    return row


def by_seed(pair, name, metric, selection):
    name, _, score = name.partition(":")
    _, ood_set = comparison_of(pair).columns([metric])[0]
    return row_of(pair, name).by_seed(f"auroc_{score}" if score and metric == "auroc" else metric, selection, ood_set)


def label_of(pair, name):
    name, _, score = name.partition(":")
    return row_of(pair, name).label + f", {score} value" * bool(score)


def headline_lines(pair, names):
    shown = [*((metric, "paper") for metric in ("accuracy", "ece", "nll", "auroc")), ("auroc", "id-only")]
    columns = ["Method", *(METRICS[metric].title + f" ({kind})" * (kind != "paper") for metric, kind in shown)]
    lines = [
        [
            wording.flagged(row_of(pair, name), "paper"),
            *(wording.mean_and_std(list(by_seed(pair, name, *column).values())) for column in shown),
        ]
        for name in names.split(",")
    ]
    return markdown(columns, lines)


def gap_lines(pair, matches):
    def gap(first, second, metric, selection):
        ours, theirs = (by_seed(pair, name, metric, selection) for name in (first, second))
        assert ours.keys() == theirs.keys()
        found = stats.paired(list(ours.values()), [theirs[seed] for seed in ours])
        return f"{wording.number(found.mean, 3, signed=True)} {wording.interval(found.low, found.high, 3)}"

    columns = [Column(title, align="left") for title in ("Row", "Compared with")]
    columns += [Column(selection, group=METRICS[metric].title) for metric, selection in GAPS]
    lines = []
    for match in matches.split(","):
        names = match.split("/")
        lines.append([*(label_of(pair, name) for name in names), *(gap(*names, *column) for column in GAPS)])
    return markdown(columns, lines)


def post_hoc_lines(backbones):
    files = ["dinov2.csv"] if "dinov2" in backbones else POST_HOC
    (comparison,) = Results(RESULTS.parent, list(map(RESULTS.with_name, files))).comparisons
    labels, columns = {row.name: row.spec.label for row in comparison.rows}, {}
    for backbone in backbones.split(","):
        own = replace(comparison, rows=[row for row in comparison.rows if row.spec.model.backbone == backbone])
        for (metric, title), group in product({"auroc": "AUROC ↑", "fpr95_ood": "FPR95 ↓"}.items(), ("near", "far")):
            cells = report_tables.metric_cells(own, metric, "id-only", group, 3, percent=True)
            columns[Column(f"{group} {title}", group=backbone.rpartition("/")[2])] = dict(
                zip((r.name for r in own.rows), cells, strict=True)
            )
    flagged = {row.name for row in comparison.rows if row.score_faults("id-only")}
    lines = [
        [label + " §" * (name in flagged), *(cells.get(name, "not run") for cells in columns.values())]
        for name, label in sorted(labels.items(), key=lambda row: row[0].endswith("-tuned"))
    ]
    return markdown(["Method", *columns], lines)


def network_lines(file):
    (comparison,) = Results(RESULTS.parent, [RESULTS.with_name(file)]).comparisons
    shown = ("accuracy", "ece", "nll", "auroc", "auroc_epistemic")
    table = report_tables.metric_table("", "", comparison, "id-only", shown, 3)
    # The last column is the number of seeds, which the text gives where all rows have the same.
    end = -1 if len({len(row.values("accuracy", "id-only")) for row in comparison.rows}) == 1 else None
    return markdown(table.columns[:end], [line[:end] for line in table.rows])


def by_pair_lines(names):
    found = committed("results.csv", "odds-pairs.csv").query("metric == 'auroc'")
    labels, names = dict(zip(found.method, found.label, strict=True)), names.split(",")
    pairs = {
        "svhn-cifar10": "SVHN against CIFAR-10",
        "mnist-notmnist": "MNIST against notMNIST",
        "mnist6": "MNIST's digits 0–5 against 6–9",
        "cifar5": "CIFAR-10 classes 5–9 against 0–4",
    }
    values = found.groupby(["pair", "method"]).value.apply(list)
    lines = [
        [title, *(wording.mean_and_std(values[pair, name]) for name in names), str(len(values[pair, names[-1]]))]
        for pair, title in pairs.items()
    ]
    return markdown(["Pair", *(labels[name] for name in names), "n"], lines)


def shift_lines(kind):
    (clean,) = Results(RESULTS.parent, [RESULTS.with_name("shift.csv")]).comparisons
    sets = kind == "sets"
    clean = replace(clean, rows=[row for row in clean.rows if bool(row.values("coverage", "id-only")) == sets])
    remade = [name for name in clean.shifts if name != "cifar10h"]
    under = {
        "Corrupted": remade,
        "Severity 5": [name for name in remade if name.endswith("5")],
        "CIFAR-10H": ["cifar10h"],
    }
    shown = (
        {"Test set": "coverage coverage_worst set_size", "Corrupted": "coverage set_size", "Severity 5": "coverage"}
        if sets
        else {
            "Test set": "accuracy nll ece ece_classwise",
            "Corrupted": "accuracy ece",
            "CIFAR-10H": "votes_correlation votes_cross_entropy",
        }
    )
    columns = {}
    for group, names in shown.items():
        own = replace(clean, rows=[row.under(*under[group]) for row in clean.rows]) if group in under else clean
        for name in names.split():
            columns[Column(METRICS[name].title, group=group)] = report_tables.metric_cells(own, name, "id-only", "", 3)
    return markdown(["Method", *columns], list(zip([row.label for row in clean.rows], *columns.values(), strict=True)))


def readings_of(study):
    readings = StudyTable()
    readings.lines += pd.read_csv(RESULTS.with_name(f"{study}.csv")).to_dict("records")
    return readings


def lambda_lines(row):
    readings = readings_of("lambda")
    lines = [
        [f"{lam:g}", *(wording.mean_and_std(readings.values("lambda", row, name, lam)) for name in trade_off.SHOWN)]
        for lam in trade_off.LAMBDAS
    ]
    return markdown(["λ", *trade_off.SHOWN.values()], lines)


def disentangle_lines(names):
    readings = readings_of("disentangle")
    labels = {name: row_of("svhn-cifar10", name).label for name in names.split(",")}
    table = disentangle.changes(readings, labels, "", ())
    return markdown(table.columns, table.rows)


def target_lines(rows):
    return markdown([Column(title, align="left") for title in ("Where", "Target", "Measured", "")], target_rows(rows))


def ablation_lines(selection):
    (comparison,) = Results(RESULTS.parent, [RESULTS.with_name("odds-ablation.csv")]).comparisons
    table = report_tables.metric_table("", "", comparison, selection, ("accuracy", "nll", "auroc"), 3)
    return markdown(table.columns[:-1], [line[:-1] for line in table.rows])


OWN_FILES = {"post-hoc": post_hoc_lines, "networks": network_lines, "shift": shift_lines}
OWN_FILES |= {"targets": target_lines, "ablation": ablation_lines, "by-pair": by_pair_lines}


def lines_of(name, rows):
    if name in OWN_FILES:
        return OWN_FILES[name](rows)
    pair, _, kind = name.rpartition("-")
    if pair:
        own = {"gaps": gap_lines, "headline": headline_lines}
        return own[kind](pair, rows) if kind in own else tables(rows)[name]
    return {"lambda": lambda_lines, "disentangle": disentangle_lines}[name](rows)


def filled(page):
    """A note is given only under the first table that has it."""
    notes = set()

    def fill(block):
        opening, name, rows = block.groups()
        lines = [line for line in lines_of(name, rows) if line not in notes]
        notes.update(line for line in lines if line.startswith("- "))
        return opening + "\n".join(lines).strip() + "\n\n"

    return BLOCK.sub(fill, page)


if __name__ == "__main__":
    for file in (README, PAGE):
        file.write_text(filled(file.read_text(encoding="utf-8")), encoding="utf-8")
