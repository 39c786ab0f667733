"""The sections of the report, from tables of known values and from a real run."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from scipy.stats import ttest_rel
from sklearn.metrics import average_precision_score, roc_auc_score

from bench import BenchError, Results
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.plugins.registry import Registry
from bench.reporting.build import write_report
from bench.reporting.sections import reports_in
from bench.results.view import View
from tests.reports.facts import leader_in, stated
from tests.support import FAILED_SECTION, cli

RECIPE = json.dumps({"epochs": 50, "batch_size": 256, "lr": 1e-3, "weight_decay": 1e-3})
WOBBLE = np.array([0.002, -0.001, 0.0, 0.001, -0.002])


def report_of(values, **view):
    """The report's folder for `{(row, selection, metric): [a value for each seed]}` on SVHN."""
    same = {"pair": "svhn-cifar10", "params": "{}", "backbone": "lenet", "recipe": RECIPE, "status": "done"}
    lines = [
        same
        | {"method": row, "selection": selection, "metric": metric, "seed": seed, "value": value}
        | {"ood_set": "cifar10" * (metric == "auroc")}
        for (row, selection, metric), seeds in values.items()
        for seed, value in enumerate(seeds)
    ]
    pd.DataFrame(lines).to_csv("given.csv", index=False)
    write_report(Results(Path("out"), [Path("given.csv")], View(**view)), Registry(), Console(quiet=True))
    assert FAILED_SECTION not in Path("out/report/index.html").read_text()
    return Path("out/report")


def given():
    return Results(Path("out"), [Path("given.csv")])


def table(report, name):
    return (report / f"tables/svhn-cifar10-{name}.md").read_text()


THREE_ROWS = {
    ("ordinary", "paper", "auroc"): 0.8 + WOBBLE,
    ("pn-av", "paper", "auroc"): 0.949 + WOBBLE[::-1],
    ("ae-dnn-av", "paper", "auroc"): 0.95 + 2 * WOBBLE,
}


def test_the_best_is_bold_the_second_underlined_and_the_finding_has_their_interval():
    report = report_of(THREE_ROWS)
    assert re.findall(r"\| (\S+) \|.*?(\*\*|<ins>)", table(report, "paper")) == [
        ("pn-av", "<ins>"),
        ("ae-dnn-av", "**"),
    ]
    low, high = ttest_rel(*list(THREE_ROWS.values())[:0:-1]).confidence_interval()
    found = leader_in(given(), "auroc")
    assert (found["row"], found["second"], found["gap"].seeds, found["gap"].is_clear) == (
        "ae-dnn-av",
        "pn-av",
        5,
        False,
    )
    assert (found["gap"].mean, found["gap"].margin) == pytest.approx(((low + high) / 2, (high - low) / 2))
    assert all(f"{each:.3f}".replace("-", "−") in (report / "index.html").read_text() for each in (low, high))
    assert "| ordinary | −0.150 | \\[−0.152, −0.148\\] | \\< 0.001 | 5 |" in table(report, "differences")


def test_marking_ties_gives_bold_to_all_that_do_not_differ_from_the_best():
    assert re.findall(r"\| (\S+) \|.*\*\*", table(report_of(THREE_ROWS, mark="ties"), "paper")) == [
        "pn-av",
        "ae-dnn-av",
    ]


def test_rows_are_ranked_on_the_seeds_that_they_share():
    report = report_of({("a", "paper", "auroc"): [0.7, 0.72, 0.99, 0.99, 0.99], ("b", "paper", "auroc"): [0.8, 0.81]})
    assert "| b | n/a | n/a | n/a | n/a | **0.805" in table(report, "paper")
    assert stated(given(), "poster", "seeds") == [{"unequal": True}]
    found = leader_in(given(), "auroc")
    assert (found["second"], found["gap"].mean) == ("a", pytest.approx(0.095))


@pytest.mark.parametrize(
    ("values", "marks"),
    [
        ([0.9, 0.9, 0.8, 0.8, 0.7], ["**", "**", "<ins>", "<ins>", ""]),
        ([0.8996, 0.9004, 0.8994], ["**", "**", "<ins>"]),
        ([0.9, 0.9001], ["", ""]),
    ],
    ids=["equal", "equal as printed", "all equal"],
)
def test_equal_values_get_equal_marks(values, marks):
    report = report_of({(f"row{at}", "paper", "auroc"): [value] for at, value in enumerate(values)})
    assert re.findall(r"\| row.*\| (\*\*|<ins>|)0\.", table(report, "paper")) == marks


def test_latex_in_percent_by_family_with_raw_labels_and_without_histograms(small_demo):
    options = ["--percent", "--families", "--no-histograms", "--latex-label", r"ordinary=Soft$_{\max}$"]
    assert cli("report", small_demo.out, *options, "--sections=poster", "--out=mine")[0] == 0
    text = Path("mine/report/tables/digits-paper.tex").read_text()
    accuracy = small_demo.comparisons[0].rows[0].mean("accuracy", "paper")
    assert f"{100 * accuracy:.1f} " in next(line for line in text.splitlines() if line.startswith(r"Soft$_{\max}$"))
    assert re.findall(r"\\textit\{(\w+)", text) == ["One", "Several", "Post", "Trained"]
    assert r"\rule" not in text


def test_the_terminal_gets_the_table_although_the_page_does_not():
    console = Console(record=True, width=300)
    write_report(Results(Path("out"), two_pairs(), View(sections=["findings"])), Registry(), console)
    assert "0.950 ± 0.003" in console.export_text()


def test_a_table_with_one_seed_has_no_spread_and_no_interval():
    report = report_of({place: seeds[:1] for place, seeds in THREE_ROWS.items()})
    assert "| **0.954** | 1 |" in table(report, "paper")
    assert np.isnan(leader_in(given(), "auroc")["gap"].margin)


def test_options_choose_rows_order_labels_metrics_and_digits():
    report = report_of(
        THREE_ROWS, rows=["AE_DNN_av", "ordinary"], labels={"ordinary": "Soft"}, metrics=["AUROC"], digits=2
    )
    lines = [line for line in table(report, "paper").splitlines() if line.startswith("|")][2:]
    assert lines == ["| ae-dnn-av | **0.95 ± 0.00** | 5 |", "| Soft | <ins>0.80 ± 0.00</ins> | 5 |"]
    assert set(pd.read_csv(report / "results.csv").method) == {"ordinary", "pn-av", "ae-dnn-av"}


@pytest.mark.parametrize(
    "view",
    [
        {"rows": ["edl"]},
        {"labels": {"edl": "x"}},
        {"metrics": ["f1"]},
        {"digits": 0},
        {"pairs": ["cifar5"]},
        {"selection": "id-only"},
    ],
)
def test_an_option_that_fits_no_result_is_refused(view):
    (value,) = view.values()
    with pytest.raises(BenchError, match=str(next(iter(value)) if isinstance(value, list | dict) else value)):
        report_of(THREE_ROWS, **view)


def two_pairs():
    """`ordinary` on both pairs, and `pn-av` and the selection `id-only` on SVHN alone."""
    report_of(THREE_ROWS | {("ordinary", "id-only", "auroc"): 0.7 + WOBBLE})
    svhn = pd.read_csv("given.csv")
    cifar = svhn.query("method == 'ordinary' and selection == 'paper'").assign(pair="cifar5")
    pd.concat([svhn, cifar]).to_csv("given.csv", index=False)
    return [Path("given.csv")]


@pytest.mark.parametrize(
    ("view", "absent"),
    [
        ({"pairs": ["cifar5"], "rows": ["pn-av"]}, "cifar5 and pn-av"),
        ({"pairs": ["cifar5"], "rows": ["pn-av", "ordinary"]}, "pn-av"),
        ({"pairs": ["cifar5", "svhn-cifar10"], "rows": ["pn-av"]}, "cifar5"),
        ({"pairs": ["cifar5"], "selection": "id-only"}, "cifar5"),
    ],
)
def test_options_that_rule_each_other_out_are_refused(view, absent):
    sources = two_pairs()
    with pytest.raises(BenchError, match=rf" {absent}\. .*cifar5.*ordinary.*paper"):
        Results(Path("out"), sources, View(**view))


def test_a_row_need_not_have_run_on_every_pair():
    results = Results(Path("out"), two_pairs(), View(rows=["pn-av", "ordinary"]))
    assert [[row.name for row in each.rows] for each in results.comparisons] == [["pn-av", "ordinary"], ["ordinary"]]


@pytest.mark.parametrize(("sections", "warned"), [(["poster", "histograms"], True), (["poster"], False), ([], False)])
def test_a_section_that_was_asked_for_and_is_empty_is_named(sections, warned):
    console = Console(record=True, width=300)
    write_report(Results(Path("out"), two_pairs(), View(sections=sections)), Registry(), console)
    warnings = [line for line in console.export_text().splitlines() if line.startswith("warning")]
    assert ["histograms" in line and "results.csv" in line for line in warnings] == [True] * warned


def test_the_gap_to_the_published_value_is_in_published_standard_deviations():
    ours = {"accuracy": 0.848, "ece": 0.012, "nll": 0.378, "brier": 0.0195, "auroc": 0.808}
    published = table(
        report_of({("ordinary", "paper", metric): [value] for metric, value in ours.items()}), "published"
    )
    assert "| gap, in std | −3.0 ‡ | +0.0 | −2.0 | +1.5 | −1.5 |" in published
    assert "4 of 5 cells" in published


def test_the_gain_of_selecting_with_ood_images_is_paired():
    report = report_of({("edl", "paper", "auroc"): [0.7, 0.9], ("edl", "id-only", "auroc"): [0.61, 0.79]})
    assert "| edl | +0.100 \\[−0.027, +0.227\\] |" in table(report, "selection-gain")


def test_further_metrics_agree_with_scikit_learn_and_an_absent_score_is_not_a_number(small_demo):
    run = next(run for run in small_demo.runs if run.spec.row == "pn-av")
    known, unknown = (run.predictions("paper", role) for role in ("test", "test-ood:digits-8-9"))
    is_ood = np.arange(len(known.score) + len(unknown.score)) >= len(known.score)
    expected = {
        "auroc_aleatoric": roc_auc_score(is_ood, [*known.aleatoric, *unknown.aleatoric]),
        "auroc_max_p": roc_auc_score(is_ood, -np.concatenate([known.probs, unknown.probs]).max(1)),
        "auroc_errors": roc_auc_score(known.probs.argmax(1) != known.labels, -known.probs.max(1)),
        "aupr_id": average_precision_score(~is_ood, -np.concatenate([known.score, unknown.score])),
    }
    measured = {each.metric: each.value for each in run.measurements if each.selection == "paper"}
    assert {name: measured[name] for name in expected} == pytest.approx(expected)
    scores = (small_demo.out / "report/tables/digits-scores.md").read_text()
    assert re.search(r"\| Ordinary( †)? \|[^|]+\|[^|]+\| n/a \|", scores)


def test_every_section_is_built_and_nothing_is_remote(small_demo):
    page = (small_demo.out / "report/index.html").read_text()
    assert set(re.findall(r'<section id="(.*?)"', page)) == set(reports_in(Registry())) - {
        "published",
        "texts",
        "tuning",
        "openood",
        "sweep",
        "matrix",
        "shift",
        "classes",
        "near-copies",
    }
    assert FAILED_SECTION not in page
    assert not re.findall(
        r"""<[a-z][^<>]* (?:src|href)="(?!data:|#|tables/|figures/|results.csv)""", page.partition("</main>")[0]
    )
    assert len(page.encode()) < 8e6
    assert page.count('<svg class="bars"') == 2 * 9


def test_the_sweep_is_on_the_curve_and_in_no_table(small_demo):
    rows = {row.name: row for row in small_demo.comparisons[0].rows}
    assert [each.label for each in rows["ensembles"].sweep] == ["members=1", "members=2"]
    assert rows["ensembles"].sweep[0].values("nll", "paper") == rows["ordinary"].values("nll", "paper")
    assert rows["dropout"].sweep[0].timing["flops"] * 4 == rows["dropout"].timing["flops"]
    assert small_demo.frame.run.nunique() == 9 * 2


def test_the_stored_pictures_are_the_extreme_images(small_demo):
    run, role = small_demo.runs[0], "test-ood:digits-8-9"
    images = load_pair(Registry().pairs["digits"].plugin, DataFolder.at(None)).sets[role].samples()
    trusted = run.pictures("paper", role)["trusted"]
    np.testing.assert_array_equal(trusted[0], images[run.predictions("paper", role).score.argmin()])


def test_what_each_row_saw_and_the_protocol_follow_the_runs(small_demo):
    tables = small_demo.out / "report/tables"
    exposure = (tables / "digits-exposure.md").read_text()
    assert "| Ensembles | none | digits (all; label 7), 143 images | none | changed |" in exposure
    assert "| PN (OOD av.) | digits (all; labels 5, 6), 363 images |" in exposure
    protocol = (tables / "digits-protocol.tex").read_text()
    assert all(each in protocol for each in ("for 3 epochs", "members = 3", "drawn once", "width 8", "over 2 seeds"))


def test_the_command_takes_the_options(small_demo):
    options = ["--methods", "edl, ordinary", "--label", "edl=Évidence", "--metrics", "aurc", "--selection", "id-only"]
    status, output = cli("report", small_demo.out, *options, "--sections", "poster", "--out", "mine")
    assert status == 0, output
    assert re.search(r"AURC ↓.*Évidence.*Ordinary", output, re.DOTALL)
    assert {file.name for file in Path("mine/report/tables").iterdir()} == {"digits-id-only.md", "digits-id-only.tex"}


def test_an_edited_table_gives_a_new_report():
    for value in (0.7, 0.8):
        assert f"| {value:.3f} | 1 |" in table(report_of({("edl", "paper", "auroc"): [value]}), "paper")


@pytest.mark.parametrize(("second", "noted"), [("AMD EPYC (AVX2)", True), ("AMD EPYC", False)])
def test_a_row_that_mixes_devices_says_so(second, noted):
    report_of({("edl", "paper", "auroc"): [0.7, 0.9]})
    pd.read_csv("given.csv").assign(device=["AMD EPYC (AVX512)", second]).to_csv("given.csv", index=False)
    assert bool(stated(given(), "poster", "devices")) == noted
