"""The sentence, the chart and the main table say the same, and fit what is compared."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t as student
from sklearn.metrics import brier_score_loss

import bench
from bench.core.blocks import Widget
from bench.results.view import View
from tests.reports.facts import blocks_of, main_table, stated
from tests.support import mixed_rows, run, write

SETS = {"a": "near", "b": "near", "c": "far", "near": "near", "far": "far"}
MINE = """
from bench import Detector

class Mine(Detector):
    name = "mine"

    def score(self, basis, features, logits):
        return features.norm(dim=1)
"""


def chart_of(results, selection):
    (widget,) = [each for each in blocks_of(results, "overview") if isinstance(each, Widget)]
    return widget.data["keys"], widget.data["selections"][selection]


def post_hoc(aurocs, nlls=None, **view):
    """Results from a table, in which each row has its AUROC on `a`, 0.02 more on `b` and 0.04 more on `c`."""
    lines = []
    for row, auroc in aurocs.items():
        by_set = {"a": auroc, "b": auroc + 0.02, "c": auroc + 0.04, "near": auroc + 0.01, "far": auroc + 0.04}
        values = {(name, ""): each for name, each in {"accuracy": 0.9, "ece": 0.05, "brier_sum": 0.15}.items()}
        values |= {("nll", ""): (nlls or {}).get(row, 0.3)} | {("auroc", name): each for name, each in by_set.items()}
        values |= {("fpr95_ood", name): 1 - each for name, each in by_set.items()}
        values |= {("auroc_max_p", name): each if row in (nlls or {}) else 0.5 for name, each in by_set.items()}
        same = {"pair": "p", "method": row, "backbone": "net", "recipe": '{"trained": false}', "status": "done"}
        same |= {"params": json.dumps({} if row == "ordinary" else {"of": "ordinary"}), "selection": "id-only"}
        lines += [
            same | {"seed": 0, "metric": metric, "ood_set": name, "ood_group": SETS.get(name), "value": value}
            for (metric, name), value in values.items()
        ]
    pd.DataFrame(lines).to_csv("given.csv", index=False)
    return bench.Results(Path("out"), [Path("given.csv")], View(**view))


@pytest.mark.parametrize("selection", ["paper", "id-only"])
def test_a_pair_opens_with_the_leader_of_its_chart_and_its_table(small_demo, selection):
    lines = small_demo.frame.query("metric == 'auroc' and selection == @selection")
    flagged = set(lines.query("flag in ('collapsed', 'at-chance')").method)
    means = lines.groupby("method").value.mean().sort_values(ascending=False, kind="stable")
    leading = means.drop(list(flagged))
    (headline,) = [each for each in stated(small_demo, "overview", "headline") if each["selection"] == selection]
    assert headline["value"] == pytest.approx(leading.iloc[0])
    keys, view = chart_of(small_demo, selection)
    points = view["points"]["auroc"]["digits-8-9"]
    assert {keys[row]: mean for row, mean, *_ in points} == pytest.approx(dict(means))
    assert [mean for _, mean, *_ in points[: len(leading)]] == pytest.approx(list(leading))
    assert view["labels"][points[0][0]].startswith(headline["row"])
    assert main_table(small_demo, selection)[leading.index[0]]["Epistemic", "AUROC ↑"][:5] == f"{leading.iloc[0]:.3f}"


def test_an_interval_is_that_of_the_seeds_and_wider_where_the_test_samples_add_to_it(small_demo):
    keys, view = chart_of(small_demo, "paper")
    for metric, ood_set, is_wider in [("ece", "", False), ("nll", "", True)]:
        values = small_demo.frame.query("metric == @metric and selection == 'paper' and method == 'ordinary'").value
        ((_, mean, _, high),) = [each for each in view["points"][metric][ood_set] if keys[each[0]] == "ordinary"]
        of_seeds = student.ppf(0.975, len(values) - 1) * values.sem()
        assert (high - mean > of_seeds + 1e-6) if is_wider else high == pytest.approx(min(1, mean + of_seeds), abs=1e-6)


def test_the_papers_pair_keeps_the_posters_order_headings_and_brier_score(small_demo):
    table = main_table(small_demo)
    assert list(table) == [row.name for row in small_demo.comparisons[0].rows]
    assert [group for group, _ in table["edl"]] == ["Generalization", *["Aleatoric"] * 3, "Epistemic", "Epistemic", ""]
    values = small_demo.frame.query("method == 'edl' and selection == 'paper'").groupby("metric").value.mean()
    assert table["edl"]["Aleatoric", "Brier ↓"][:5] == f"{values['brier']:.3f}"


def test_the_usual_brier_score_is_scikit_learns(small_demo):
    run_ = small_demo.runs[0]
    test, values = run_.predictions("paper"), {m.metric: m.value for m in run_.measurements if m.selection == "paper"}
    assert values["brier_sum"] == pytest.approx(brier_score_loss(test.labels, test.probs))


def test_detectors_on_one_network_are_ranked_with_each_set_and_say_their_shared_values_once():
    results = post_hoc(
        {"ordinary": 0.8, "knn": 0.9, "vim": 0.85, "temperature-scaling": 0.81}, {"temperature-scaling": 0.25}
    )
    table, (block,) = main_table(results), blocks_of(results, "poster")
    assert list(table) == ["knn", "vim", "temperature-scaling", "ordinary"]
    assert [float(each) for each in table["knn"].values()] == pytest.approx(
        [value for auroc in (0.925, 0.91, 0.94, 0.9, 0.92, 0.94) for value in (auroc, 1 - auroc)]
    )
    assert all(block.caption.count(each) == 1 for each in ("0.900", "0.050", "0.300", "0.150"))
    assert sum("temperature-scaling" in note and "0.250" in note for note in block.notes) == 1


def test_calibrators_are_ranked_by_their_nll_and_keep_their_columns():
    nlls = {"ordinary": 0.3, "isotonic": 0.28, "temperature-scaling": 0.25}
    table = main_table(post_hoc({"ordinary": 0.9, "isotonic": 0.85, "temperature-scaling": 0.8}, nlls))
    assert [(row, cells["Probabilities", "NLL ↓"]) for row, cells in table.items()] == [
        (row, f"{nll:.3f}") for row, nll in reversed(nlls.items())
    ]


def test_the_users_order_and_metrics_stand():
    table = main_table(post_hoc({"ordinary": 0.8, "knn": 0.9}, rows=["ordinary", "knn"], metrics=["brier", "nll"]))
    assert [list(cells.values()) for cells in table.values()] == [["0.150", "0.300", "1"]] * 2
    assert list(table) == ["ordinary", "knn"]


def test_a_method_that_no_built_in_grid_names_stands_out():
    results = post_hoc({"ordinary": 0.8, "knn": 0.9, "mine": 0.7})
    (table,) = blocks_of(results, "poster")
    keys, view = chart_of(results, "id-only")
    assert [table.keys[at] for at in table.tags] == [key for key, tag in zip(keys, view["tags"], strict=True) if tag]
    assert [table.keys[at] for at in table.tags] == ["mine"]


def test_no_shipped_method_is_taken_for_the_users():
    from bench.plugins.published import published_methods
    from bench.plugins.registry import Registry

    assert set(Registry().methods) - published_methods() == set()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    home = tmp_path_factory.mktemp("table")
    rows = mixed_rows(500).assign(secret=lambda frame: "private-" + frame.customer_id)
    rows.loc[::9, "churn"] = "left"
    rows.to_csv(home / "customers.csv", index=False, sep=";")
    mixed_rows(120, 1).assign(age=lambda frame: frame.age + 25).to_csv(home / "others.csv", index=False)
    files = {"features": home / "customers.csv", "ood": home / "others.csv", "plugins": write(home / "mine.py", MINE)}
    options = {"target": "churn", "ignore": "secret", "methods": "ordinary,knn,mine", "epochs": 8}
    return run(out=home / "out", sections="overview,poster,samples", **files, **options)


def test_own_data_opens_with_what_its_export_then_does(own):
    (headline,) = stated(own, "overview", "headline")
    model, rows = own.export("model"), pd.read_csv(own.out.parent / "customers.csv", sep=";", dtype={"plan": str})
    tested = rows.iloc[[int(name.rpartition(":")[2]) - 2 for name in own.predictions("ordinary").ids]]
    answers = model.predict(tested.drop(columns="churn"))
    reliable = np.array([each.verdict == "reliable" for each in answers])
    wrong = np.array([each.label for each in answers]) != tested.churn.to_numpy()
    assert 0 < wrong[reliable].mean() < 1
    assert (headline["answered"], headline["wrong"]) == pytest.approx((reliable.mean(), wrong[reliable].mean()))
    (table,) = blocks_of(own, "poster")
    (shipped,) = [table.keys[at] for at, tag in table.tags.items() if tag == "recommended"]
    assert own.table().recommended[shipped]
    assert main_table(own)[shipped]["As exported", "Wrong ↓"] == f"{wrong[reliable].mean():.1%}"


def test_the_samples_have_the_verdicts_of_the_export(own):
    (widget,) = blocks_of(own, "samples")
    shipped, others = widget.data["selections"]["id-only"][0], own.out.parent / "others.csv"
    given = {Path(each.file).name: each.verdict[0] for each in own.export("model").predict(others)}
    shown = {
        each["name"]: at for each, at in zip(widget.data["samples"], shipped["verdicts"], strict=True) if each["set"]
    }
    assert len(set(shown.values())) > 1
    assert shown.items() <= given.items()


def test_without_the_recommended_row_the_page_names_the_option_that_exports_its_own_choice(own):
    others = [row.name for row in own.comparisons[0].rows if row is not own.comparisons[0].recommendation.row]
    fewer = bench.Results(own.out, view=View(rows=others[:1]))
    assert ["--method" in blocks_of(each, "overview")[0].lead for each in (own, fewer)] == [False, True]


def test_a_table_shows_its_cells_as_written_with_the_id_and_without_ignored_columns(own):
    (widget,) = blocks_of(own, "samples")
    files = {name: (own.out.parent / name).read_text().splitlines() for name in ("customers.csv", "others.csv")}
    for sample in widget.data["samples"]:
        name, _, line = sample["name"].partition(":")
        written = files[name][int(line) - 1].replace(";", ",").split(",")
        assert [sample["id"], *(cell for _, cell in sample["cells"])] == written[:6]
    assert len(widget.data["samples"]) == widget.data["total"]
    assert "private-" not in (own.out / "report/index.html").read_text()
