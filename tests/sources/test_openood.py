"""The grid `openood` runs OpenOOD's algorithms, and a leaderboard figure stands only beside one of those."""

from types import SimpleNamespace

import pytest

from bench.config.grid import asked_grid
from bench.core.parameters import defaults_of, parameters_of
from bench.planning.building import row_tree
from bench.planning.rows import Rows
from bench.plugins.registry import Registry
from bench.reports.openood import LEADERBOARD, entry_of
from tests.sources.recorded import RECORDS, record_of
from tests.support import write

SETTINGS = {
    file.stem: source.settings
    for file in sorted(RECORDS.glob("*.json"))
    for source in record_of(file.stem)[0]
    if source.repository == "Jingkang50/OpenOOD" and file.stem in Registry().methods
}


def resolved(grid, names, **options):
    rows = Rows(asked_grid(grid, **options), Registry())
    return {name: row_tree(name, rows.pair("openood-cifar10"), rows) for name in names}


def with_figures(trees):
    specs = {
        name: SimpleNamespace(
            model=SimpleNamespace(method=tree.row.found.plugin.name), params=tree.params(), recipe=tree.recipe()
        )
        for name, tree in trees.items()
    }
    return {name: entry.near for name, spec in specs.items() if (entry := entry_of(SimpleNamespace(spec=spec)))}


def test_the_grid_has_the_settings_under_which_each_method_gave_openoods_numbers():
    # The pair has no outliers to train on.
    trees = resolved("openood", SETTINGS.keys() - {"outlier-exposure"})
    for name, tree in trees.items():
        assert tree.row.params == defaults_of(tree.row.found.plugin) | SETTINGS[name], name
    # These two were entered by their authors, with their own code.
    assert with_figures(trees).keys() == LEADERBOARD.keys() - {"nac", "weiper"}


@pytest.mark.parametrize("name", LEADERBOARD)
def test_an_entry_fixes_every_parameter_that_openood_does_not_search(name):
    parameters = parameters_of(Registry().methods[name].plugin)
    free = {key for key, each in parameters.items() if not (each.rules.search and each.rules.search.grid)}
    # ASH-B does not read `fewest`.
    assert free - {"of", "fewest"} <= LEADERBOARD[name].settings.keys()


def test_the_authors_defaults_get_no_figure_where_openood_differs():
    figures = with_figures(resolved("post-hoc", [*LEADERBOARD, "gram"]))
    differing = {"temperature-scaling", "openmax", "ash", "mahalanobis", "mahalanobis-layers", "regmixup", "godin"}
    assert figures.keys() == LEADERBOARD.keys() - differing


def test_a_figure_follows_the_method_its_settings_and_its_parent_but_not_the_rows_name():
    rows = """
        [rows]
        neighbours = { method = "knn", params.k = 200 }
        plain = { method = "ordinary" }
        on-plain = { method = "knn", params.of = "plain" }
        knn-tuned = { method = "knn", params.of = "logit-norm" }
        warm = { method = "energy", params.temperature = 2 }
    """
    trees = resolved(write("grid.toml", rows), ["neighbours", "on-plain", "knn-tuned", "warm"])
    assert with_figures(trees) == {"neighbours": 90.64, "on-plain": 90.64}


def test_an_augmented_row_has_the_figure_of_that_pairing_or_none():
    names = ["ordinary", "rotpred", "knn", "energy", "knn@rotpred"]
    assert with_figures(resolved("openood", names, set="augment=pixmix")) == {
        "ordinary": 93.07,
        "rotpred": 94.86,
        "knn": 93.10,
    }
    assert with_figures(resolved("openood", names, set="augment=randaugment")) == {"ordinary": 90.15}
    assert with_figures(resolved("post-hoc", names, set="augment=randaugment")) == {}
