"""Grids, settings and keys. Nothing here trains."""

from collections import Counter
from pathlib import Path

import pytest

from bench import BenchError
from bench.tasks import outliers
from bench.tasks.models import Train
from tests.nets.given import GIVEN, given
from tests.support import digit_folder, method_source, planned, write


def fits(plan):
    return {run.row: run.model.fit for run in plan.runs if not run.sweep_of}


def changed_rows(before, after):
    return {row for row, fit in fits(after).items() if fits(before)[row] != fit}


def test_the_full_grid_is_the_papers_protocol():
    plan = planned("full", methods="ordinary,ensembles,dropout,edl,pn-gen,ae-dnn-gen,pn-av,ae-dnn-av")
    kinds = Counter(type(job.task) for job in plan.jobs)
    assert (
        sum(not run.sweep_of for run in plan.runs),
        kinds[Train],
        kinds[outliers.TrainGan],
        kinds[outliers.DrawBank],
    ) == (120, 165, 3, 0)
    run = next(run for run in plan.runs if (run.pair, run.row) == ("svhn-cifar10", "ae-dnn-gen"))
    assert run.params == {"lam": 0.090914, "id_prior": 2, "ood": "gen"}
    assert run.recipe == {
        "backbone": "lenet",
        "epochs": 50,
        "batch_size": 256,
        "lr": 1e-3,
        "weight_decay": 1e-3,
        "gan.width": 32,
        "gan.epochs": 50,
        "gan.batch_size": 256,
        "gan.ood_factor": 7.98354,
        "gan.bank": False,
    }


def test_no_two_jobs_have_one_title():
    titles = Counter(job.title for job in planned().jobs)
    assert titles["derive ensembles on digits, seed 0, members=2"] == 1
    assert titles["train dropout on digits, seed 0"] == 1
    assert max(titles.values()) == 1


def test_jobs_go_seed_by_seed_and_after_their_needs():
    jobs = planned().jobs
    seeds = [job.task.seed for job in jobs if hasattr(job.task, "seed")]
    position = {job.key: index for index, job in enumerate(jobs)}
    assert seeds == sorted(seeds)
    assert all(position[need.key] < position[job.key] for job in jobs for need in job.needs)


def test_later_seeds_are_the_same_jobs_with_or_without_the_earlier_ones():
    whole = [(run.key, run.jobs) for run in planned(seeds=4).runs if run.seed >= 2]
    for plan in (
        planned(seeds=2, first_seed=2),
        planned(write("g.toml", "seeds = 2\nfirst_seed = 2\nmethods = 'edl'")),
    ):
        later = [(run.key, run.jobs) for run in plan.runs]
        assert {job.task.seed for job in plan.jobs if hasattr(job.task, "seed")} == {2, 3}
        assert [each for each in whole if each in later] == later


def test_an_ensembles_first_member_is_the_ordinary_rows_network():
    runs = {run.row: run for run in planned(seeds=1).runs if not run.sweep_of}
    assert runs["ensembles"].model.parents[0] == runs["ordinary"].model


def test_members_of_nested_ensembles_are_all_different():
    grid = write(
        "g.toml", 'methods = "twice"\n[rows.twice]\nmethod = "ensembles"\nparams = {of = "ensembles", members = 2}'
    )
    members = [job.task.member for job in planned(grid, seeds=1).jobs if isinstance(job.task, Train)]
    assert members == list(range(10))


@pytest.mark.parametrize(
    ("setting", "rows"),
    [
        ("ae-dnn.lam=0.5", {"ae-dnn-gen", "ae-dnn-av"}),
        ("ae-dnn-av.lam=0.5", {"ae-dnn-av"}),
        ("gan.width=4", {"pn-gen", "ae-dnn-gen"}),
        ("pn-gen.gan.ood_factor=2", {"pn-gen"}),
        ("ordinary.lr=0.01", {"ordinary", "ensembles"}),
        ("lr=1e-3", set()),
        ("dropout.passes=7", {"dropout-off"}),
    ],
)
def test_a_setting_changes_only_the_fits_that_it_decides(setting, rows):
    assert changed_rows(planned(seeds=1), planned(seeds=1, set=setting)) == rows


def test_keys_do_not_depend_on_paths():
    here, there = (write(f"{name}/m.py", method_source("mine")) for name in ("here", "there"))
    assert fits(planned(plugins=here, data="a", out="x")) == fits(planned(plugins=there, data="b", out="y"))


def test_editing_code_changes_that_row_alone_and_a_comment_changes_none():
    write("methods/m.py", method_source("mine"))
    before = planned(seeds=1)
    write("methods/m.py", method_source("mine", top="# a comment"))
    assert changed_rows(before, planned(seeds=1)) == set()
    write("methods/m.py", method_source("mine", loss="2 * cross_entropy(net(batch.x), batch.y)"))
    assert changed_rows(before, planned(seeds=1)) == {"mine"}


@pytest.mark.parametrize(
    ("text", "options", "epochs"),
    [
        ("", {}, 30),
        ("epochs = 7", {}, 7),
        ("epochs = 7\n[per_pair.digits]\nepochs = 8", {}, 8),
        ('epochs = 7\nset = ["edl.epochs=9"]', {}, 9),
        ("[edl]\nepochs = 9", {"epochs": 4}, 4),
        ("epochs = 7", {"set": {"edl.epochs": 5}, "epochs": 4}, 5),
    ],
)
def test_later_settings_win(text, options, epochs):
    grid = write("g.toml", f'methods = ["edl"]\n{text}')
    assert planned(grid, **options).runs[0].recipe["epochs"] == epochs


def test_a_row_can_start_from_another_row():
    text = '[rows.bold]\nmethod = "ae-dnn-av"\nlabel = "Bold"\nparams = { lam = 0.5, lr = 0.01 }'
    run = planned(write("g.toml", text), methods="bold").runs[0]
    assert (run.label, run.params["ood"], run.params["lam"], run.recipe["lr"]) == ("Bold", "av", 0.5, 0.01)


def test_what_per_pair_says_of_a_row_wins_over_its_definition():
    text = '[rows.bold]\nmethod = "edl"\nparams = { lr = 0.01 }\n[per_pair.digits]\nlr = 0.5\n'
    rates = [
        planned(write("g.toml", text + more), methods="bold").runs[0].recipe["lr"] for more in ("", "bold.lr = 0.2")
    ]
    assert rates == [0.01, 0.2]


def test_a_row_says_how_it_was_tuned_and_what_was_changed_since():
    grid = write("g.toml", 'methods = "a"\n[rows.a]\nmethod = "edl"\ntuning = "9 trials"\nparams = { lr = 0.01 }')
    origins = [planned(grid, set=setting).runs[0].tuning for setting in ("epochs=3", "lr=1e-3")]
    assert origins == ["9 trials", "9 trials; set by the user"]


def test_a_shipped_grids_values_are_not_the_users_and_a_given_network_has_none():
    digit_folder("photos", {"a": 0, "b": 1, "c": 2})
    given("auxiliary")
    runs = planned("openood", methods="ordinary,energy,ash", seeds=1, **GIVEN).runs
    assert [each.tuning for each in runs] == ["none", "none", "set by the grid openood"]


def test_a_grids_row_that_cannot_run_is_left_out():
    assert set(fits(planned(backbone="resnet18", image_size=16))) == set(fits(planned())) - {"pn-gen", "ae-dnn-gen"}


def test_names_are_read_as_people_type_them():
    assert list(fits(planned("DEMO", methods="EDL, ae_dnn_gen,", pairs="Digits"))) == ["edl", "ae-dnn-gen"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_grid_file_is_read_as_windows_saves_it(encoding):
    Path("g.toml").write_bytes('# é\r\nMethods = ["edl"]\r\nseeds =\xa02\r\n'.encode(encoding))
    assert [(run.row, run.seed) for run in planned("g.toml").runs] == [("edl", 0), ("edl", 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "aednn"}, "no method named 'aednn'. Did you mean 'ae-dnn-gen', 'ae-dnn-av' or 'ae-dnn-syn'"),
        ({"methods": " , "}, "--methods is empty"),
        ({"pairs": "svhn"}, "Did you mean 'svhn-cifar10'"),
        ({"grid": "ful"}, "Did you mean 'full'"),
        ({"grid": "absent.toml"}, "there is no grid file"),
        ({"seeds": 0}, "--seeds .* must be from 1"),
        ({"epochs": 0}, "epochs must be from 1"),
        ({"workers": -1}, "--workers must be from 0"),
        ({"set": "gan.widht=8"}, "Did you mean 'gan.width'"),
        ({"set": "lam=0.1"}, "Did you mean .*'ae-dnn.lam'"),
        ({"set": "ae-dnn.lam=2"}, "ae-dnn.lam must be from 0 to 1"),
        ({"set": "ae-dnn.lambda=0.1"}, "Did you mean 'lam'"),
        ({"set": "lr"}, "KEY=VALUE"),
        ({"set": "seeds=2"}, "Give it as --seeds"),
        ({"set": "backbone=vgg"}, "no backbone named 'vgg'"),
        ({"set": "ensembles.lr=0.1"}, "It trains nothing"),
        ({"set": "ensembles.of=ensembles"}, "derived from itself"),
        ({"set": "ensembles.of=nothing"}, "no method named 'nothing'"),
        ({"devices": "cuda:99"}, "there is no device cuda:99"),
        ({"tracking": "localhost:5000"}, "not an MLflow store"),
        ({"plugins": "absent.py"}, "does not exist"),
        ({"image_size": 64}, "no row can run on digits. LeNet takes only 32×32"),
        ({"image_size": 64, "backbone": "resnet18", "methods": "pn-gen"}, "The GAN makes only 32×32"),
        ({"image_size": 5000}, "--image-size must be from 8 to 1024"),
        ({"set": "finetune=true"}, "no pretrained weights"),
        ({"ood": "somewhere"}, "--ood goes with your own data"),
        ({"images": "somewhere", "pairs": "digits"}, "takes the place of --pairs"),
        ({"shard": "0/3"}, "I from 1 to N"),
        ({"job_timeout": "soon"}, "such as 90s"),
    ],
)
def test_bad_options_are_refused_with_the_way_out(options, message):
    with pytest.raises(BenchError, match=message):
        planned(**options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the grid is empty"),
        ("methods = [edl]", "not valid TOML.*line 1"),
        ('method = ["edl"]', "Did you mean .*'methods'"),
        ("seeds = [0, 1]", "the number of seeds"),
        ("[rows.a]\nparams = {}", "needs a `method`"),
        ('[rows.a]\nmethod = "edl"\nkl_ceiling = 1', "a parameter goes in `params"),
        ('[rows.a]\nmethod = "a"', "defined by itself"),
        ('[rows.edl]\nmethod = "ordinary"', "in use"),
        ("[per_pair.digit]\nepochs = 1", "Did you mean 'digits'"),
    ],
)
def test_bad_grid_files_are_refused_with_the_way_out(text, message):
    with pytest.raises(BenchError, match=message):
        planned(write("g.toml", text))


def test_drawing_the_procedural_images_counts_as_training():
    (run,) = planned(methods="ae-dnn-syn", seeds=1).runs
    assert [address.partition("/")[0] for address in run.generators] == ["banks"]
