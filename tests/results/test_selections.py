"""Which selections a run has, which of them leads, and what `accuracy` keeps."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

import bench
from bench import Selection
from bench.common.errors import BenchError
from bench.config.grid import asked_grid, built_in_grids, load_grid
from bench.plugins.registry import Registry
from bench.reporting.build import write_report
from bench.reporting.sections import reports_in
from bench.results.view import View
from bench.tracking.mlflow_log import _metrics
from bench.workflows.export import Choice, export
from bench.workflows.tuning.tuner import Tuner
from tests.reports.facts import blocks_of, stated
from tests.support import ROOT, digit_folder, planned, run, stored, write

PEEKING = """
import torch
from bench import Derived, Prediction

class Peeking(Derived):
    name = "peeking"

    def derive(self, basis, data):
        return {"seen": torch.tensor(0.0 if data.val_ood is None else len(data.val_ood.labels))}

    def predict(self, basis, x):
        made = basis.predictions(x)[0]
        return Prediction(made.probs, made.score + basis.state["seen"])
"""
# At this rate the validation curves are rough, so the selections choose different epochs.
SMALL = {"backbone": "mlp", "image_size": 8, "epochs": 8, "set": ["lr=0.03", "batch_size=16"]}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("selections")
    options = {"plugins": write(home / "peeking.py", PEEKING), "seeds": 3, "stack": 3, **SMALL}
    return run(out=home / "out", methods="ordinary,peeking", selections="accuracy,paper", **options)


def seeds_of(results, row="ordinary"):
    return [each for each in results.runs if each.spec.row == row]


def test_accuracy_keeps_the_last_of_the_most_accurate_epochs(results):
    for seed in seeds_of(results):
        curve, val = [each["val_accuracy"] for each in seed.fit["history"]], seed.predictions("accuracy", "val")
        assert seed.fit["chosen"]["accuracy"] == len(curve) - np.argmax(curve[::-1])
        assert np.mean(val.probs.argmax(1) == val.labels) == pytest.approx(max(curve))
        assert seed.provenance["stack"] == 3
    for other in ("id-only", "paper"):
        assert any(seed.fit["chosen"]["accuracy"] != seed.fit["chosen"][other] for seed in seeds_of(results))


def test_a_row_derived_under_accuracy_sees_no_ood_image(results):
    plain, peeking = seeds_of(results)[0], seeds_of(results, "peeking")[0]
    seen = {
        name: round(float(np.mean(peeking.predictions(name).score - plain.predictions(name).score)))
        for name in plain.spec.evaluations
    }
    assert seen == {"accuracy": 0, "id-only": 0, "paper": plain.data.sets["val-ood"].count}


def test_accuracy_has_its_values_in_the_table_and_in_mlflow(results):
    seed = seeds_of(results)[0]
    test = seed.predictions("accuracy")
    expected = pytest.approx(np.mean(test.probs.argmax(1) == test.labels))
    lines = results.frame.query("run == @seed.spec.key and selection == 'accuracy' and metric == 'accuracy'")
    logged = {name: value for name, value, _ in _metrics(seed)}
    assert (lines.value.item(), logged["test/accuracy/accuracy"]) == (expected, expected)
    assert logged["chosen_epoch/accuracy"] == seed.fit["chosen"]["accuracy"]


def test_an_export_under_accuracy_is_of_the_most_accurate_seed(results):
    made = export(results.out, Choice("ordinary", selection="accuracy"), Path("model"), Registry())
    best = {seed.spec.seed: max(each["val_accuracy"] for each in seed.fit["history"]) for seed in seeds_of(results)}
    assert best[made.run.spec.seed] == max(best.values()) > min(best.values())
    assert Selection.ACCURACY.criterion in Path("model/README.md").read_text()


def test_a_later_report_leads_as_the_run_did_in_the_terminal_and_in_every_figure(results):
    for source in (results.out, results.out / "report/results.csv"):
        again, console = bench.Results(Path("again"), [source], View(sections=["poster"])), Console(record=True)
        write_report(again, Registry(), console)
        assert "Selection accuracy" in console.export_text().strip().splitlines()[0]
    reports = reports_in(Registry())
    for name in ("roc", "reliability", "more-metrics"):
        assert "Selection accuracy" in next(iter(reports[name].plugin().build(results))).caption
    (curves,) = reports["training-curves"].plugin().build(results)
    first = curves.figure.axes[0]
    assert first.texts[0].get_text() == "accuracy"
    assert first.lines[1].get_xdata() == [seeds_of(results)[0].fit["chosen"]["accuracy"]]


def test_the_last_command_says_what_leads_and_a_new_order_computes_nothing(results):
    shutil.copytree(results.out, "out")
    before = stored("out", "fits"), stored("out", "evaluations")
    run(methods="ordinary", selections="paper,accuracy", **SMALL)
    assert (stored("out", "fits"), stored("out", "evaluations")) == before
    assert bench.load("out").comparisons[0].selection == "paper"
    page = Path("out/report/index.html").read_text()
    assert page.index("Selection paper") < page.index("Selection accuracy")


def test_a_selection_that_a_seed_lacks_cannot_lead_and_is_shown_for_the_others(results):
    shutil.copytree(results.out, "out")
    mixed = run(methods="ordinary", selections="last", **SMALL)
    assert mixed.comparisons[0].selection == "id-only"
    (first,) = (seed for seed in seeds_of(mixed) if seed.spec.seed == 0)
    assert first.fit["chosen"]["last"] == SMALL["epochs"]
    assert {"rows": ["Ordinary"], "lacking": "accuracy"} in stated(mixed, "poster", "seeds")
    (shown,) = bench.Results(Path("out"), view=View(selection="accuracy")).comparisons
    assert [[seed.spec.seed for seed in row.stored] for row in shown.rows] == [[1, 2], [0, 1, 2]]
    assert export(Path("out"), Choice("ordinary", selection="accuracy"), Path("model"), Registry()).run.spec.seed > 0


def test_asking_for_a_selection_that_was_not_run_says_how_to_get_it(results):
    with pytest.raises(BenchError, match="--selections last"):
        bench.Results(results.out, view=View(selection="last"))
    with pytest.raises(BenchError, match="'accuracy'"):
        asked_grid("demo", selections="acuracy")


def test_a_search_is_judged_under_the_leading_selection_on_the_networks_of_the_run(results):
    shutil.copytree(results.out, "out")
    options = {"methods": "knn", "selections": "accuracy,paper", "tracking": "none", "devices": "cpu", **SMALL}
    tuner = Tuner(asked_grid(None, out="out", **options), Console(quiet=True), 1, None, None, download=False)
    (search,) = tuner.run()
    assert search.trials[0].measured["accuracy"] == max(e["val_accuracy"] for e in seeds_of(results)[0].fit["history"])
    assert tuner.searches[0].default.model.parents[0].fit == seeds_of(results)[0].spec.model.fit
    assert load_grid("out/tuned.toml").selections == ["accuracy", "paper"]


def test_a_given_model_can_gain_a_selection_in_the_same_folder():
    labels = np.arange(200) % 2
    logits = np.eye(2)[labels] * 3 + np.random.RandomState(0).randn(200, 2)
    write(
        "given.csv",
        "label,logit_0,logit_1\n" + "".join(f"{y},{a},{b}\n" for y, (a, b) in zip(labels, logits, strict=True)),
    )
    usual, asked = (
        run(features="given.csv", methods="energy", epochs=None, selections=each).runs[0] for each in (None, "accuracy")
    )
    np.testing.assert_array_equal(asked.predictions("accuracy").score, usual.predictions("id-only").score)


def test_only_the_papers_grids_lead_with_ood_images():
    leads = {name: grid.selections[0] for name, grid in built_in_grids().items()}
    others = {name: lead for name, lead in leads.items() if lead != "id-only"}
    assert others == dict.fromkeys(["demo", "quick", "cpu", "full"], "paper") | {"openood": "accuracy"}


def selections_of(grid=None, **options):
    return list(planned(grid, methods="ordinary", **options).runs[0].evaluations)


def test_a_grid_file_or_own_data_leads_with_ood_images_only_on_request():
    own = {"images": digit_folder("known", {"a": 0, "b": 1}), "val_ood": digit_folder("other", {"c": 2})}
    assert selections_of() == ["paper", "id-only"]
    assert selections_of(write("mine.toml", "seeds = 1")) == ["id-only", "paper"]
    assert selections_of(**own) == selections_of("demo", **own) == ["id-only", "paper"]
    assert selections_of(selections="paper", **own) == ["paper", "id-only"]
    assert selections_of("openood", pairs="digits", backbone="mlp") == ["accuracy", "id-only", "last"]


def test_fits_with_other_files_have_other_addresses():
    def fits(selections):
        model = planned(methods="knn", selections=selections).runs[0].model
        return model.parents[0].fit, model.fit

    usual, fewer, more = fits("paper"), fits("id-only"), fits("accuracy,paper")
    assert fits("id-only,paper") == usual
    assert (fewer[0] == usual[0], fewer[1] == usual[1]) == (True, False)
    assert not set(more) & set(usual)
    assert fits("accuracy")[1] != more[1]


def test_an_earlier_table_leads_with_paper_and_a_merge_that_disagrees_does_not():
    published = ROOT / "tests/formats/run-3/results.csv"
    (comparison,) = bench.Results(Path("out"), [published]).comparisons
    assert comparison.selections == ["paper", "id-only"]
    lines = bench.Results(Path("out"), [published]).frame.drop(columns="run").assign(seed=7).sort_values("selection")
    lines.to_csv("mine.csv", index=False)
    assert bench.Results(Path("out"), [published, Path("mine.csv")]).comparisons[0].selection == "id-only"


def test_the_findings_and_the_protocol_say_which_selection_their_figures_are_from(results):
    (setting, *_, advice, _), (protocol,) = (
        [each.text for each in blocks_of(results, n)] for n in ("findings", "protocol")
    )
    accuracy, id_only = Selection.ACCURACY.description, Selection.ID_ONLY.description
    assert (id_only in advice, accuracy in setting) == (True, True)
    assert protocol.index(accuracy) < protocol.index(id_only)
