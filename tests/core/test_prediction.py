import math

import pytest
import torch
from scipy.stats import entropy
from torch import nn

from bench import Backbone, Batch, Prediction, metrics


def test_confident_scores_do_not_tie():
    known, unknown = (Prediction.from_logits(torch.tensor([[logit, 0.0]])) for logit in (30.0, 20.0))
    assert metrics.auroc(known.score, unknown.score) == 1
    assert Prediction.from_logits(torch.tensor([[60.0, 0.0]])).score.item() == pytest.approx(math.exp(-60), 1e-9, 0)


def test_a_softmax_has_no_epistemic_value():
    prediction = Prediction.from_logits(torch.tensor([[0.0, 0.0, 0.0], [1e4, 0.0, 0.0]]))
    assert prediction.epistemic is None
    assert prediction.aleatoric.tolist() == pytest.approx([1, 0])


def test_an_uncertainty_of_zero_has_no_sign():
    sure = torch.tensor([[1e4, 0.0]])
    members = Prediction.from_members(sure.softmax(1)[None])
    values = [Prediction.from_logits(sure).aleatoric, members.aleatoric, members.epistemic, members.score]
    assert [str(each.item()) for each in values] == ["0.0"] * 4


def test_members_are_averaged_as_probabilities():
    members = [[0.99, 0.01], [0.5, 0.5]]
    prediction = Prediction.from_members(torch.tensor(members)[:, None])
    aleatoric = entropy(members, base=2, axis=1).mean()
    assert prediction.probs[0, 0].item() == pytest.approx(0.745)
    assert prediction.score.item() == pytest.approx(0.255)
    assert prediction.aleatoric.item() == pytest.approx(aleatoric)
    assert prediction.epistemic.item() == pytest.approx(entropy([0.745, 0.255], base=2) - aleatoric)


def test_evidence_lowers_the_epistemic_value_at_equal_probabilities():
    prediction = Prediction.from_log_evidence(torch.tensor([[0.0, 0, 0], [9, 9, 9]]).log())
    assert prediction.epistemic.tolist() == pytest.approx([1, 0.1])
    assert prediction.aleatoric.tolist() == pytest.approx([1, 1])


class NormalisedNet(Backbone):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(4), nn.Dropout(0.5))
        self.head = nn.Linear(4, 3)

    def features(self, x):
        return self.body(x)


def test_sampling_turns_on_dropout_and_leaves_batch_norm_alone():
    torch.manual_seed(0)
    net = NormalisedNet().eval()
    before = {name: value.clone() for name, value in net.state_dict().items()}
    passes = net.sample(torch.rand(16, 1, 2, 2) + 5, passes=2)
    assert not torch.equal(*passes)
    torch.testing.assert_close(dict(net.state_dict()), before, rtol=0, atol=0)
    assert not any(layer.training for layer in net.modules())


def test_batch_norm_sees_id_and_ood_images_together():
    x = torch.tensor([[0.0], [1.0]])
    known, unknown = Batch(x, torch.zeros(2), x + 100, epoch=1).joint(nn.BatchNorm1d(1))
    assert known.flatten().tolist() == pytest.approx([-1, -1], abs=0.02)
    assert unknown.flatten().tolist() == pytest.approx([1, 1], abs=0.02)
