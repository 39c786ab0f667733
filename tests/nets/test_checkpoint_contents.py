"""Checkpoints that spell their weights or class names in other ways, or that hold more than one network."""

import numpy as np
import pytest
import torch
from rich.console import Console
from safetensors.torch import save_model
from torch.optim.swa_utils import AveragedModel

import bench
from bench.config.grid import asked_grid
from bench.nets.checkpoints import read_class_names
from bench.workflows.run import GridRun
from tests.nets.given import GIVEN, given, loaded, plain_logits
from tests.support import digit_folder, planned

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
X = torch.rand(5, 1, 8, 8, generator=torch.Generator().manual_seed(0))


def said(**options):
    """What the command prints, and what the report repeats."""
    digit_folder("photos", {"a": 0, "b": 1, "c": 2})
    console = Console(record=True, width=10_000)
    plan = GridRun(asked_grid(None, methods="ordinary", **GIVEN | options), console).plan
    return console.export_text(), plan.data[0].note


@pytest.mark.parametrize("kind", ["tied", "two-names"])
def test_weights_that_safetensors_stores_once_go_to_each_of_their_names(kind):
    save_model(module := given(kind), "tied.safetensors")
    torch.testing.assert_close(loaded("tied.safetensors")(X), plain_logits(module, X))


def test_two_values_for_a_tied_weight_are_refused():
    torch.save(given("tied").state_dict() | {"b.weight": torch.ones(10, 10)}, "w.pt")
    with pytest.raises(bench.BenchError, match=r"a\.weight"):
        loaded()


@pytest.mark.parametrize(
    ("saved", "built"),
    [
        ("weight-norm", "new-weight-norm"),
        ("new-weight-norm", "weight-norm"),
        ("new-spectral-norm", "spectral-norm"),
        ("spectral-norm", "new-spectral-norm"),
        *((each, "plain") for each in ("weight-norm", "new-weight-norm", "spectral-norm", "pruned")),
    ],
)
def test_a_reparametrised_weight_loads_in_either_spelling_or_as_a_plain_one(saved, built):
    torch.save((module := given(saved)).state_dict(), "saved.pt")
    given(built)
    torch.testing.assert_close(loaded("saved.pt")(X), plain_logits(module, X))


def test_an_averaged_model_loads():
    (average := AveragedModel(module := given("plain"))).update_parameters(module)
    torch.save(average.state_dict(), "w.pt")
    torch.testing.assert_close(loaded()(X), plain_logits(module, X))


@pytest.mark.parametrize(
    "beside",
    [
        {"label2id": {"c": "2", "a": "1", "b": "0"}},
        {"id2label": {"2": "c", "0": "b", "1": "a"}},
        {"idx_to_class": {2: "c", 0: "b", 1: "a"}},
        {"class_to_idx": {"c": np.int64(2), "a": np.int64(1), "b": np.int64(0)}},
        {"classes": np.array(["b", "a", "c"])},
        {"classes": np.array(["b", "a", "c"], object)},
        {"classes": list(np.array(["b", "a", "c"]))},
        {"classes": 3, "hyper_parameters": {"class_names": ("b", "a", "c")}},
    ],
)
def test_class_names_are_read_as_people_save_them(beside, tmp_path):
    given("plain", **beside)
    assert read_class_names(tmp_path / "w.pt") == ["b", "a", "c"]


def test_image_folders_numerals_are_names_and_not_places(tmp_path):
    names = sorted(map(str, range(12)))
    given("plain", 12, class_to_idx={name: place for place, name in enumerate(names)})
    assert read_class_names(tmp_path / "w.pt") == names


def test_a_second_network_in_the_file_is_named_and_can_be_chosen():
    ema = given("plain")
    with torch.no_grad():
        ema.fc.bias += torch.arange(3.0)
    module = given("plain", state_dict_ema=ema.state_dict())
    assert all("weights_key=state_dict_ema" in text for text in said())
    torch.testing.assert_close(loaded()(X), plain_logits(module, X))
    torch.testing.assert_close(loaded(key="state_dict_ema")(X), plain_logits(ema, X))
    fits = (
        planned(methods="ordinary", set=each, **GIVEN).runs[0].model.fit for each in ([], "weights_key=state_dict_ema")
    )
    assert len(set(fits)) == 2
    with pytest.raises(bench.BenchError, match="state_dict_ema"):
        loaded(key="ema")


def test_a_weight_that_is_not_loaded_is_named_and_an_optimisers_state_is_not():
    module = given("plain")
    module(X).sum().backward()
    (optimizer := torch.optim.Adam(module.parameters())).step()
    tensors = {f"model.{name}": each for name, each in module.state_dict().items()} | {"temperature": torch.ones(1)}
    torch.save({"state_dict": tensors, "optimizer": optimizer.state_dict()}, "w.pt")
    assert [("temperature" in text, "exp_avg" in text) for text in said()] == [(True, False)] * 2
