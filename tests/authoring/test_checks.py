from pathlib import Path

import pytest
import torch

from bench import BenchError, Family
from bench.config.grid import Grid, load_grid
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.planning.building import row_tree
from bench.planning.rows import Rows
from bench.plugins.registry import Registry
from bench.workflows.authoring.check import check_row
from bench.workflows.authoring.scaffold import write_plugin
from bench.workflows.authoring.toy_fit import ToyFit
from bench.workflows.catalogue import entries
from tests.methods.methods_page import PAGE, page
from tests.support import cli, documented, method_source, write

PLAIN = "Prediction.from_logits(net(x))"
LOSS = "cross_entropy(net(batch.x), batch.y)"


def faults(name):
    verdicts = dict(check_row(name, Grid("check", overrides={"ensembles.members": 2, "dropout.passes": 8})))
    assert verdicts
    return {title: fault for title, fault in verdicts.items() if fault}


# Rows of one kind share one path through the checks, so a few stand for them in the quick suite.
QUICK = {"ordinary", "ensembles", "dropout", "edl", "pn-av", "ae-dnn-av", "odin", "laplace", "label-smoothing"}
QUICK |= {"ddu", "swa", "vbll", "isotonic", "aps", "pixmix"}
ROWS = Rows(Grid("list"), Registry(look_here=False))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow)
        for name in [*ROWS.names, *ROWS.registry.augmentations]
    ],
)
def test_every_built_in_method_passes(name):
    assert faults(name) == {}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "entry"), entries(ROWS).items(), ids=list(entries(ROWS)))
def test_a_method_gives_what_the_list_says(name, entry):
    pair = ROWS.pair("digits")
    toy = ToyFit(row_tree(name, pair, ROWS, sweep=False), load_pair(pair, DataFolder.at(None)))
    for each in (toy, *toy.parents):
        each.epochs = 1
    model = toy.model
    with torch.no_grad():
        made = model.predict(x := toy.batch().x)
        own = not toy.parents or not torch.allclose(made.probs, toy.parents[0].model.predict(x).probs, atol=1e-6)
    has = {"epistemic": made.epistemic is not None, "sets": made.sets is not None, "probabilities": own}
    assert has == {each: each in entry.gives for each in has}


def test_the_page_of_methods_is_current_and_the_demo_takes_up_none_of_them():
    assert PAGE.read_text(encoding="utf-8") == page()
    assert Family.OWN not in {each.family for each in entries(ROWS).values()}
    assert Rows(load_grid("demo"), ROWS.registry).asked() == list(load_grid("demo").methods)


@pytest.mark.parametrize(
    ("declared", "listed"),
    [
        ("", (Family.OWN, "", "")),
        ("cost: float = 2.0", (Family.OWN, "", "")),
        ('family, cost, gives = Family.ENSEMBLES, "3 passes", "score"', (Family.ENSEMBLES, "3 passes", "score")),
        ('family = "Ours"', ("Ours", "", "")),
    ],
)
def test_a_users_method_is_listed_with_what_it_declares_itself(declared, listed):
    source = method_source("mine", top="from bench import Family")
    write("methods/mine.py", source.replace("\n\n    def loss", f"\n    {declared}\n\n    def loss"))
    entry = entries(Rows(Grid("list"), Registry()))["mine"]
    assert (entry.family, entry.cost, entry.gives) == listed


def test_the_documented_methods_pass():
    for name in ("poly-loss", "ema", "margin"):
        write(f"methods/{name}.py", documented(name))
        assert faults(name) == {}


@pytest.mark.parametrize(
    ("source", "title", "advice"),
    [
        ({"loss": "net(batch.z)"}, "fits", "broken.py, line 11: AttributeError"),
        ({"predict": f"{PLAIN}.with_score(net(x))"}, "shapes", "`score` has shape"),
        ({"predict": f"{PLAIN}.with_score(-net(x).amax(1).squeeze())"}, "shapes", "must be (1,)"),
        ({"predict": "Prediction(net(x).sigmoid(), -net(x).amax(1))"}, "sum to one", "do not sum to one"),
        ({"loss": "torch.nn.functional.nll_loss(net(batch.x).softmax(1).log(), batch.y)"}, "extreme", "`loss` or its"),
        ({"predict": f"{PLAIN}.with_score(-net(x).exp().sum(1))"}, "extreme", "`predict` is not finite"),
        ({"loss": f"0 * {LOSS} + 1"}, "loss falls", "cuts it off"),
        ({"loss": "net(batch.x).square().mean()"}, "loss falls", "accuracy on easy digits"),
        ({"predict": f"{PLAIN}.with_score(torch.ones(len(x)))"}, "constant", "is the same"),
        ({"predict": f"{PLAIN}.with_score(net(x).softmax(1).amax(1))"}, "upside down", "negate it"),
        ({"predict": "Prediction.from_logits(net(x) - net(x).mean(0))"}, "rest of its batch", "dimension 1"),
        ({"predict": "Prediction.from_logits(net(x) + torch.rand(len(x), 5))"}, "repeat", "stochastic = True"),
        (
            {"predict": "Prediction.from_logits(net(x) * random.uniform(1, 2))", "top": "import random"},
            "repeat",
            "NumPy",
        ),
        ({"loss": f"{LOSS} * random.SystemRandom().uniform(1, 2)", "top": "import random"}, "repeat", "two fits"),
        (
            {"loss": f"SEEN.append(1) or {LOSS}", "predict": "Prediction.from_logits(net(x) * (2 if SEEN else 1))"}
            | {"top": "SEEN = []"},
            "saving and loading",
            "State belongs in the network",
        ),
    ],
)
def test_each_check_catches_a_plugin_that_is_broken_in_its_way(source, title, advice):
    write("methods/broken.py", method_source("broken", **source))
    assert any(title in failed and advice in fault for failed, fault in faults("broken").items())


def test_a_new_method_passes_and_an_edit_can_fail():
    name, path = write_plugin("method", "My_Method", Registry())
    assert (name, path, faults(name)) == ("my-method", Path("methods/my_method.py"), {})
    path.write_text(path.read_text().replace("return cross_entropy", "return -cross_entropy"))
    status, output = cli("check", "my-method")
    assert status == 1
    assert "FAILED  its loss falls" in output


@pytest.mark.parametrize(
    ("name", "cause"), [("mine", "exists"), ("EDL", "in use"), ("pn-av", "in use"), ("../x", "letters")]
)
def test_new_overwrites_nothing_and_takes_no_name_in_use(name, cause):
    mine = write("methods/mine.py", "# precious")
    with pytest.raises(BenchError, match=cause):
        write_plugin("method", name, Registry())
    assert (list(Path().rglob("*.py")), mine.read_text()) == ([Path("methods/mine.py")], "# precious")


COUNTING = """
import torch
from torch.nn.functional import cross_entropy
from bench import Method, Prediction

class Counting(Method):
    name = "counting"
    seen = [0]

    def adapt(self, net):
        net.register_buffer("steps", torch.zeros(()))
        return net

    def loss(self, net, batch):
        {count} += 1
        return cross_entropy(net(batch.x), batch.y) * (1 + float({count}) % 7)

    def predict(self, net, x):
        return Prediction.from_logits(net(x))
"""


@pytest.mark.parametrize(
    ("count", "title"), [("self.seen[0]", "stopping and resuming"), ("self.extra_outputs", "fits")]
)
def test_state_outside_the_network_fails_with_where_it_belongs(count, title):
    write("methods/counting.py", COUNTING.format(count=count))
    assert any(
        title in each and "`net.register_buffer` in `adapt`" in fault for each, fault in faults("counting").items()
    )


def test_state_in_a_buffer_passes():
    write("methods/counting.py", COUNTING.format(count="net.steps"))
    assert faults("counting") == {}


@pytest.mark.slow
def test_a_new_augmentation_passes_and_fails_without_its_clamp():
    name, file = write_plugin("augmentation", "my-noise", Registry())
    assert faults(name) == {}
    file.write_text(file.read_text().replace(".clamp(0, 1)", ""))
    assert len(faults(name)) == 1
