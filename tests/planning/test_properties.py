"""What must hold for any grid file, any option and any key."""

import json
from pathlib import Path

import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings, strategies as st

from bench import BenchError
from bench.common.files import file_name
from bench.common.hashing import derive_seed, digest
from bench.config.grid import GRID_KEYS, load_grid
from bench.planning.rows import RECIPE_KEYS, Rows
from bench.plugins.registry import Registry
from tests.support import planned

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
words = st.sampled_from([*GRID_KEYS, *RECIPE_KEYS, "edl", "digits", "method", "params", "gan", "of", "", "~x", "\0"])
scalars = st.one_of(words, st.text(max_size=5), st.integers(), st.floats(), st.booleans(), st.dates())
tables = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3))
plain = st.recursive(
    st.one_of(st.none(), st.integers(), st.text(), st.floats(allow_nan=False, allow_infinity=False)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@pytest.fixture(scope="module")
def registry():
    return Registry()


@in_one_folder
@given(st.binary(max_size=40) | st.dictionaries(words, tables, max_size=2).map(lambda t: tomli_w.dumps(t).encode()))
def test_any_file_is_a_grid_or_is_refused_in_a_sentence(registry, content):
    Path("g.toml").write_bytes(content)
    try:
        assert Rows(load_grid("g.toml"), registry).asked()
    except BenchError as error:
        assert str(error).endswith((".", "?"))


@in_one_folder
@given(
    st.integers(1, 99),
    st.floats(1e-6, 1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_a_grid_means_the_same_however_it_is_saved(registry, seeds, rate, encoding, ending, case):
    lines = ["# Größe", f"{case('seeds')} = {seeds}", f"{case('lr')} = {rate}", case('methods = "edl, ae_dnn_gen"')]
    Path("g.toml").write_bytes(ending.join(lines).encode(encoding))
    rows = Rows(load_grid("g.toml"), registry)
    assert (rows.grid.seeds, rows.asked()) == (seeds, ["edl", "ae-dnn-gen"])
    assert rows.resolve("edl", rows.pair("digits")).recipe.lr == rate


@given(plain, plain)
def test_a_key_depends_on_the_value_alone(first, second):
    reordered = json.loads(json.dumps(first), object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    assert digest(first) == digest(reordered)
    assert first == second or digest(first) != digest(second)


@given(st.sets(st.tuples(st.integers(0, 99), st.integers(0, 99), st.sampled_from(["order", "weights"]))))
def test_seeds_differ_and_fit_a_generator(purposes):
    seeds = {derive_seed(*each) for each in purposes}
    assert len(seeds) == len(purposes)
    assert all(0 <= seed < 2**63 for seed in seeds)


@given(st.sets(st.text(max_size=100) | st.text("aA./ ", max_size=3)))
def test_file_names_are_plain_and_distinct(names):
    made = set(map(file_name, names))
    assert len(made) == len(names)
    assert all(Path(each).name == each and each.isascii() and "." not in each for each in made)


@pytest.mark.parametrize("written", ["lr=1e-3", " LR = 0.001 ", "lr='1E-3'", "edl.lr=.001", {"lr": 1e-3}])
def test_one_rate_is_one_key_however_it_is_typed(written):
    assert planned(methods="edl", set=written).runs == planned(methods="edl").runs


def test_paths_may_start_at_home_and_hold_spaces_and_accents(monkeypatch):
    monkeypatch.setenv("HOME", str(Path("mön home").absolute()))
    grid = load_grid("demo").with_options(out="~/mes résultats", data="~draft")
    assert (grid.out, grid.data) == (Path("mön home/mes résultats").absolute(), Path("~draft"))
