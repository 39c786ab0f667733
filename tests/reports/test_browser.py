"""The page in Chromium: each interaction, with its numbers checked against `results.csv` and the predictions."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

import bench
from bench import figures
from bench.data.previews import of_pictures
from bench.plugins.registry import Registry
from bench.reporting.build import write_report
from bench.results.view import View
from bench.store.folder import Store
from bench.workflows.listings import keep_previews
from tests.reports.browser import chromium, opened
from tests.reports.enlarged import enlarged
from tests.support import FAILED_SECTION, ROOT, digit_folder, mixed_rows, run, write

pytestmark = pytest.mark.slow

AWKWARD = '</script><img src=x onerror=alert(1)><a href="x">$a$ %{y} &amp; 中'
CHART, TABLE, SAMPLES = "#overview .chart:visible", "#poster table:visible", "[data-widget=samples]:visible"


@pytest.fixture
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def two_pairs(small_demo, tmp_path_factory):
    """Two OOD sets each, two selections and two seeds."""
    out = enlarged(small_demo, tmp_path_factory.mktemp("pairs") / "out", {"one": 150, "two": 200}, 2, 2, rows=9)
    return reported(out)


def reported(out, *sources, **view):
    results = bench.Results(out, sources, View(**view))
    write_report(results, Registry(), Console(quiet=True))
    assert FAILED_SECTION not in page_of(results).read_text()
    return results


def page_of(results):
    return results.out / "report/index.html"


def means(results, **where):
    """By each row's label, from the CSV file."""
    lines = pd.read_csv(results.out / "report/results.csv", keep_default_na=False, na_values={"value": ""})
    for name, value in where.items():
        lines = lines[lines[name] == value]
    return lines.groupby("label").value.mean().dropna()


def control(tab, name):
    return tab.locator(f"[name={name}]:visible")


def charted(tab):
    """The drawn labels, each with its dot's value."""
    labels = tab.locator(f"{CHART} .ytick text").all_text_contents()
    values = tab.locator(CHART).evaluate("chart => chart.data[0].x")
    assert tab.locator(f"{CHART} .point").count() == len(values)
    return pd.Series(values, [label.rstrip(" †§") for label in labels])


def column(tab, number):
    lines = tab.locator(TABLE).first.locator("tbody tr:visible")
    cells = [each.locator("td").all_text_contents() for each in lines.all()]
    return pd.Series({each[0].rstrip(" †§"): float(each[number].split()[0]) for each in cells})


def rates(tab):
    return [float(each.rstrip("%")) / 100 for each in tab.locator(f"{SAMPLES} [data-rate]").all_text_contents()]


def listed(tab, name):
    """The names of all its samples."""
    part = tab.locator(f"{SAMPLES} [data-list={name}]")
    while part.get_by_role("button").is_visible():
        part.get_by_role("button").click()
    return part.locator("code").all_text_contents()


def test_the_first_screen_has_the_sentence_the_chart_and_the_table_of_each_selection(browser, small_demo):
    with opened(browser, page_of(small_demo)) as tab:
        for selection in ("paper", "id-only"):
            control(tab, "selection").select_option(selection)
            expected, chart = means(small_demo, metric="auroc", selection=selection), charted(tab)
            assert dict(chart) == pytest.approx(dict(expected))
            assert dict(column(tab, 5)) == pytest.approx(dict(expected), abs=5.1e-4)
            sentence = tab.locator("#overview p:visible").inner_text()
            assert sentence.startswith(chart.index[0]) and f"{chart.iloc[0]:.3f}" in sentence
            box = tab.locator(TABLE).bounding_box()
            assert box["y"] + box["height"] < 800


def test_the_pair_the_ood_set_and_the_metric_change_the_chart_and_the_tables_order(browser, two_pairs):
    with opened(browser, page_of(two_pairs)) as tab:
        assert dict(charted(tab)) == pytest.approx(
            dict(means(two_pairs, pair="one", metric="auroc", selection="paper"))
        )
        control(tab, "pair").select_option("two")
        control(tab, "selection").select_option("id-only")
        control(tab, "ood").select_option("other-set-1")
        for metric, ood_set, rises in [("fpr95_ood", "other-set-1", True), ("accuracy", "", False)]:
            control(tab, "metric").select_option(metric)
            expected, chart = (
                means(two_pairs, pair="two", selection="id-only", metric=metric, ood_set=ood_set),
                charted(tab),
            )
            assert dict(chart) == pytest.approx(dict(expected))
            assert list(chart) == pytest.approx(sorted(expected, reverse=not rises))
            assert list(column(tab, 1).index) == list(chart.index)
            sentence = tab.locator("#overview p:visible").inner_text()
            assert sentence.startswith(chart.index[0]) and f"{chart.iloc[0]:.3f}" in sentence
        assert dict(column(tab, 1)) == pytest.approx(dict(expected), abs=5.1e-4)
        control(tab, "selection").select_option("paper")
        assert list(column(tab, 1).index) == list(charted(tab).index) != list(chart.index)
        assert {
            "two" in each for each in tab.locator("figcaption:visible:has(a[href*=tables])").all_text_contents()
        } == {True}


def test_the_keyboard_sorts_filters_and_leads_to_a_rows_samples(browser, two_pairs):
    expected = means(two_pairs, pair="one", selection="paper", metric="nll").round(3)
    with opened(browser, page_of(two_pairs)) as tab:

        def reach(text):
            for _ in range(40):
                tab.keyboard.press("Tab")
                if tab.evaluate("document.activeElement.name || document.activeElement.textContent") == text:
                    return
            pytest.fail(f"the Tab key does not reach {text}")

        reach("filter")
        tab.keyboard.type("PN, ensem")
        kept = expected[["PN (OOD gen.)", "PN (OOD av.)", "Ensembles"]]
        assert set(column(tab, 3).index) == set(charted(tab).index) == set(kept.index)
        reach("NLL ↓")
        for falls in (False, True):
            tab.keyboard.press("Enter")
            assert list(column(tab, 3)) == sorted(kept, reverse=falls)
        reach("Ensembles")
        tab.keyboard.press("Enter")
        assert control(tab, "row").input_value() == "ensembles"
        assert 0 <= control(tab, "row").bounding_box()["y"] < 400
        reach("step")
        tab.keyboard.press("End")
        assert rates(tab)[0] == 1


def test_the_threshold_gives_the_shares_of_the_csv_file_and_of_the_predictions(browser, two_pairs):
    (row,) = [row for row in two_pairs.comparisons[0].rows if row.name == "edl"]
    run_ = row.shipped("paper")
    own = {"pair": "one", "selection": "paper", "seed": run_.spec.seed}
    with opened(browser, page_of(two_pairs)) as tab:
        control(tab, "row").select_option("edl")
        assert rates(tab)[2] == pytest.approx(means(two_pairs, **own, metric="fpr95_id")["EDL"], abs=5.1e-4)
        control(tab, "ood").select_option("other-set-0")
        passed = means(two_pairs, **own, metric="fpr95_id", ood_set="other-set-0")["EDL"]
        assert rates(tab)[2] == pytest.approx(passed, abs=5.1e-4)
        control(tab, "step").fill("100")
        assert rates(tab)[:2] == pytest.approx([1, 1 - means(two_pairs, **own, metric="accuracy")["EDL"]], abs=5.1e-4)
        control(tab, "step").fill("60")
        test, ood = (run_.predictions("paper", role) for role in ("test", "test-ood:other-set-0"))
        limit = np.quantile(test.score, 0.6, method="inverted_cdf")
        wrong = (test.probs.argmax(1) != test.labels)[test.score <= limit]
        assert rates(tab) == pytest.approx([0.6, wrong.mean(), (ood.score <= limit).mean()], abs=5.1e-4)


def test_the_lists_have_the_samples_that_fool_a_row_and_not_another(browser, two_pairs):
    rows = {row.name: row.shipped("paper") for row in two_pairs.comparisons[0].rows}

    def fooled_by(name):
        test, ood = (rows[name].predictions("paper", role) for role in ("test", "test-ood:other-set-1"))
        limit = np.quantile(test.score, 0.8, method="inverted_cdf")
        wrong = (test.probs.argmax(1) != test.labels) & (test.score <= limit)
        passes = [f"other-set-1 #{at}" for at in np.argsort(ood.score) if ood.score[at] <= limit]
        return passes, [f"test #{at}" for at in np.argsort(-test.probs.max(1)) if wrong[at]]

    (passes, mistakes), others = fooled_by("edl"), fooled_by("pn-av")
    assert len(passes) > 12 and len(mistakes) > 1
    with opened(browser, page_of(two_pairs)) as tab:
        for name, value in {"ood": "other-set-1", "row": "edl", "other": "pn-av"}.items():
            control(tab, name).select_option(value)
        control(tab, "step").fill("80")
        assert (listed(tab, "passes"), listed(tab, "mistakes")) == (passes, mistakes)
        assert set(listed(tab, "only")) == {*passes, *mistakes} - {*others[0], *others[1]}


def test_the_page_alone_has_its_pictures_and_figures_and_in_its_folder_its_files(browser, small_demo):
    with opened(browser, shutil.copy(page_of(small_demo), "alone.html")) as tab:
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        tab.wait_for_function("[...document.images].every(image => image.naturalWidth > 0)")
        assert tab.locator(".cards img").count() >= 12
        assert tab.locator("img.figure").count() == sum(
            "ranking" not in file.name for file in small_demo.out.glob("report/*/*.png")
        )
        links = tab.evaluate("[...document.links].map(link => link.getAttribute('href'))")
        assert [each for each in links if each[0] == "#" and not tab.locator(each).count()] == []
    assert [each for each in links if each[0] != "#" and not (small_demo.out / "report" / each).is_file()] == []


def test_without_scripts_every_table_reads_and_the_chart_is_a_figure(browser, small_demo):
    with opened(browser, page_of(small_demo), java_script_enabled=False) as tab:
        assert [tab.locator(each).count() for each in (TABLE, "#overview img:visible", "#overview p:visible")] == [
            2,
            1,
            1,
        ]
        assert dict(column(tab, 5)) == pytest.approx(
            dict(means(small_demo, metric="auroc", selection="paper")), abs=6e-4
        )
        assert tab.locator("select:visible, input:visible, button:visible").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_in_both_schemes(browser, small_demo, scheme):
    def luminance(colour):
        parts = np.array(re.findall(r"\d+", colour)[:3], float) / 255
        return np.where(parts <= 0.04045, parts / 12.92, ((parts + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]

    with opened(browser, page_of(small_demo), color_scheme=scheme) as tab:
        styles = {"body": "backgroundColor", "td.right": "color", "td button": "color", ".notes": "color"}
        styles[".chart .ytick text"] = "fill"
        paper, *inks = (
            luminance(tab.locator(where).first.evaluate(f"node => getComputedStyle(node).{style}"))
            for where, style in styles.items()
        )
    assert (paper < 0.05) == (scheme == "dark")
    assert min((max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) for ink in inks) > 4.5


def test_users_text_stays_text(browser):
    rows = mixed_rows(300).rename(columns={"age": AWKWARD}).replace({"left": f"{AWKWARD}!", "pro": "<b>pro</b>"})
    rows.assign(customer_id="<i>" + rows.customer_id).to_csv("<u>.csv", index=False)
    mixed_rows(90, 1).rename(columns={"age": AWKWARD}).assign(plan="<b>pro</b>").to_csv("__proto__.csv", index=False)
    run(features="<u>.csv", ood="__proto__.csv", target="churn", id="customer_id", methods="ordinary,knn", epochs=3)
    label = '<a href="x">$a$ %{y} &amp;</script>'
    results = reported(Path("out"), labels={"knn": label, "ordinary": AWKWARD})
    with opened(browser, page_of(results)) as tab:
        control(tab, "step").fill("100")
        assert label in [each.removesuffix(" (recommended)").rstrip(" †§") for each in charted(tab).index]
        for at in range(2):
            tab.locator(f"{CHART} .point").nth(at).scroll_into_view_if_needed()
            box = tab.locator(f"{CHART} .point").nth(at).bounding_box()
            tab.mouse.move(box["x"] + 4, box["y"] + 4)
            tab.wait_for_timeout(300)
            assert tab.locator(f"{CHART} .hovertext").text_content().startswith((label, AWKWARD))
        cards = tab.locator(".cards").all_inner_texts()
        assert all(any(text in each for each in cards) for text in (AWKWARD[:50], "<b>pro</b>", "<i>", "<u>.csv"))
        assert tab.locator("[onerror], a[href=x], .chart a, .cards :is(b, i, u)").count() == 0


def test_own_images_are_shown_under_their_files(browser):
    digit_folder("photos", {"one": 1, "eight": 8, "nine": 9}, count=60)
    results = run(images="photos", hold_out="nine", methods="ordinary,energy", epochs=10, sections=None)
    made = results.predictions("energy", "held-out")
    with opened(browser, page_of(results)) as tab:
        tab.locator(TABLE).get_by_role("button", name="Energy").click()
        control(tab, "step").fill("100")
        first = tab.locator("[data-list=passes] li").first
        assert made.ids[made.score.argmin()].endswith(first.locator("code").inner_text())
        assert first.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 32


def test_a_notebook_shows_the_page_and_its_links_stay_inside(browser, small_demo):
    import nbclient
    import nbformat

    code = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r})\nimport bench\nbench.load({str(small_demo.out)!r}).report('r')"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    (output,) = nbclient.NotebookClient(notebook).execute().cells[0].outputs
    Path("notebook.html").write_text('<meta charset="utf-8">' + output["data"]["text/html"], encoding="utf-8")
    with opened(browser, "notebook.html") as tab:
        frame = tab.frame_locator("iframe")
        control(frame, "selection").select_option("id-only")
        frame.get_by_role("link", name="What does it cost?").click()
        assert dict(charted(frame)) == pytest.approx(dict(means(small_demo, metric="auroc", selection="id-only")))


def test_seventy_rows_on_125000_samples_fit_the_screen_and_25_mb_and_say_what_was_drawn(browser, small_demo, capsys):
    out = enlarged(small_demo, Path("out").absolute(), {"wide": 13_900}, seeds=1, ood_sets=8, rows=70)
    # Photographs take several times the bytes of CIFAR's images.
    photos = extract_patches_2d(load_sample_image("china.jpg"), (224, 224), max_patches=64, random_state=0)
    (comparison,) = (results := bench.load(out)).comparisons
    keep_previews(results, comparison.data.key, Store(out), lambda _, at: of_pictures(photos, at % 64, np.asarray))
    page = page_of(reported(out))
    with capsys.disabled():
        print(f"\n70 rows and 125,100 samples: {page.stat().st_size / 1e6:.1f} MB")
    assert page.stat().st_size < 25e6
    assert len({str(figures.line_of(row)) for row in comparison.figure_rows}) == 10
    with opened(browser, page) as tab:
        assert tab.locator(TABLE).first.bounding_box()["y"] < 620
        assert [tab.locator(f"{CHART} {each}:visible").count() for each in (".point", ".xtick text")] == [70, 70]
        assert all(each in tab.locator(".sampled").inner_text() for each in ("2,400", "125,100"))
        assert tab.locator("[data-list=passes] img").count() == 12
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        excess = tab.evaluate("[...document.querySelectorAll('html, .scroll')].map(e => e.scrollWidth - e.clientWidth)")
    assert len(excess) > 10
    assert max(excess) == 0


@pytest.mark.parametrize(
    "fault",
    ['<img src="http://127.0.0.1:9/x.png">', '<script>throw Error("e")</script>', "<script>console.error(1)</script>"],
)
def test_the_browser_check_sees_each_fault(browser, fault):
    with pytest.raises(AssertionError), opened(browser, write("bad.html", fault)):
        pass


def test_without_a_browser_these_tests_fail():
    test = f"{__file__}::test_the_browser_check_sees_each_fault"
    command = [sys.executable, "-m", "pytest", "-m", "slow", "-p", "no:cacheprovider", test]
    done = subprocess.run(command, env={"PATH": "", "PLAYWRIGHT_BROWSERS_PATH": str(Path.cwd())}, capture_output=True)
    assert (done.returncode, b"3 errors" in done.stdout) == (1, True)
