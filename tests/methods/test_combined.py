"""`combined` is the mean of its parts' standard scores, from one pass, and ships like any row."""

import numpy as np
import pytest
import torch
from scipy.stats import zmap
from torch import nn

import bench
from tests.support import clusters, digit_folder, planned, run

PARTS = ["energy", "fdbd", "rmds", "mahalanobis-unit", "pnml", "nnguide-cosine"]


def scores(results, role):
    return {each.spec.row: each.predictions("id-only", role).score for each in results.runs}


def mean_standard_score(results, parts, role):
    val, asked = scores(results, "val"), scores(results, role)
    return np.mean([zmap(asked[name], val[name]) for name in parts], 0)


class Counted(nn.Module):
    def __init__(self, head):
        super().__init__()
        self.body, self.head = nn.ReLU(), head

    def forward(self, x):
        SEEN.append(len(x))
        return self.head(self.body(x))


SEEN = []


def evaluated(methods, **options):
    parent, train, test, unknown = clusters(4, 60, 16)
    train, test, unknown = ((each.stored.flatten(1), each.labels) for each in (train, test, unknown))
    val = (train[0] + 0.3 * torch.randn(train[0].shape, generator=torch.manual_seed(0)), train[1])
    model = Counted(parent.net.head)
    sets = {"train": train, "val": val, "test": test, "ood": {"other": unknown[0]}}
    return bench.evaluate(model, **sets, methods=methods, quiet=True, **options), test[0]


def test_it_is_the_mean_standard_score_and_an_export_runs_the_network_once():
    results, x = evaluated(["combined", *PARTS])
    for role in ("test", "test-ood:other"):
        np.testing.assert_allclose(
            scores(results, role)["combined"], mean_standard_score(results, PARTS, role), atol=1e-4
        )
    passes = {}
    for name in ("combined", "energy"):
        shipped = results.export(name, method=name)
        shipped.predict(x)
        SEEN.clear()
        answers, passes[name] = shipped.predict(x), sum(SEEN)
        np.testing.assert_allclose([each.score for each in answers], scores(results, "test")[name], atol=1e-3)
    assert passes["combined"] == passes["energy"] == len(x)


def test_a_part_that_is_constant_counts_for_nothing():
    class Constant(bench.Detector):
        name = "constant"

        def score(self, basis, features, logits):
            return 3 + 1e-9 * logits[:, 0].double()

    results, _ = evaluated(["combined", "energy", Constant], set="combined.scores=energy,constant")
    np.testing.assert_allclose(
        2 * scores(results, "test")["combined"], mean_standard_score(results, ["energy"], "test"), atol=1e-6
    )


@pytest.mark.parametrize(
    "written", ["energy,knn", "energy, KNN,knn", '["energy", "knn"]', "[energy, knn]", ("energy", "knn")]
)
def test_its_parts_are_named_as_people_type_them(written):
    (spec,) = planned(methods="combined@focal", seeds=1, set={"combined.scores": written}).runs
    assert [(each.method, each.parents[0].method) for each in spec.model.parents] == [
        ("energy", "focal"),
        ("knn", "focal"),
    ]


@pytest.mark.parametrize("written", ["[]", "enrgy", "combined"])
def test_parts_that_are_no_rows_are_refused(written):
    with pytest.raises(bench.BenchError):
        planned(methods="combined", set={"combined.scores": written})


@pytest.mark.slow
def test_rows_with_networks_of_their_own_can_be_joined_and_cost_their_passes():
    grid = {"methods": "combined,energy,knn,focal,lac", "workers": 0, "sections": "inference-time"}
    for parts, passes in ((["energy", "knn"], 1), (["energy", "focal"], 2), (["energy", "lac"], 2)):
        results = run(**grid, set={"combined.scores": parts}, out=parts[1])
        np.testing.assert_allclose(
            scores(results, "test")["combined"], mean_standard_score(results, parts, "test"), atol=1e-4
        )
        flops = {row.name: row.timing["flops"] for row in results.comparisons[0].rows}
        assert round(flops["combined"] / flops["energy"]) == passes


@pytest.mark.slow
def test_its_onnx_graph_gives_its_answers():
    pytest.importorskip("onnxruntime")
    images, other = digit_folder("digits", {"a": 0, "b": 1, "c": 2}, 60), digit_folder("other", {"d": 7}, 30)
    results = run(images=images, ood=other, methods="combined", epochs=5)
    # An export is refused unless ONNX gives the same values and verdicts.
    shipped = results.export("model", method="combined", onnx=True)
    assert sum(each.verdict == "unknown" for each in shipped.predict(other)) > 15
