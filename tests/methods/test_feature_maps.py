"""The detectors on inner feature maps against their formulas, written anew with NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.covariance import EmpiricalCovariance
from torch import nn
from torch.nn.functional import conv2d, gelu, max_pool2d
from torchvision.models.resnet import Bottleneck, ResNet

from bench import Basis
from bench.nets.lenet import LeNet
from bench.nets.pooled import Pooled
from bench.shipping.graph import _PortableFunctions
from bench.training.batches import DeviceSamples
from bench.training.models import TrainedModel
from bench.training.stored_features import LazyBatch, use_stored_features
from tests.support import derived, scores, shipped


def nearest_class(train, labels, x):
    means = np.stack([train[labels == k].mean(0) for k in np.unique(labels)])
    shared = EmpiricalCovariance(assume_centered=True).fit(train - means[labels])
    return np.min([shared.mahalanobis(x - mean) for mean in means], 0)


class TestOnFeatureMaps:
    @pytest.fixture(autouse=True)
    def network(self):
        torch.manual_seed(0)
        layers = [nn.Conv2d(3, 5, 3, 1, 1), nn.ReLU(), nn.Conv2d(5, 6, 3, 2, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
        self.body = nn.Sequential(*layers, nn.Flatten())
        net = Pooled(self.body, nn.Linear(6, 2), 0.0).eval().requires_grad_(False)
        self.model = TrainedModel(shipped("ordinary"), net)
        self.train, self.val, self.test = (
            DeviceSamples(spread * torch.randn(count, 8, 8, 3), torch.arange(count) % 2)
            for count, spread in ((300, 1), (50, 1.2), (20, 2))
        )

    def maps(self, images, ends):
        return [images.map(self.body[:end]).flatten(2).double().numpy() for end in ends]

    def scores(self, file, **params):
        return scores(derived(file, self.model, self.train, self.val, **params), self.test)

    def test_a_batch_with_stored_features_shows_the_same_layers_as_its_pixels(self):
        net, x = self.model.net, torch.rand(4, 3, 8, 8)
        use_stored_features(net)

        def lazy():
            return LazyBatch.of(net.features(x), x.shape[1:], lambda count: x[:count].clone(), spot_check=False)

        torch.testing.assert_close(net.layer_maps(lazy())[0], [self.body[:end](x) for end in (1, 2, 3, 4)])
        torch.testing.assert_close(net.first_activation(lazy()), self.body[:2](x))

    @pytest.mark.parametrize(("stages", "ends"), [(True, (2, 2, 4)), (False, (2,))])
    def test_multi_layer_mahalanobis_without_ood_images_weighs_the_layers_the_same(self, stages, ends):
        layers = zip(self.maps(self.train, ends), self.maps(self.test, ends), strict=True)
        expected = sum(nearest_class(a.mean(2), self.train.labels.numpy(), b.mean(2)) for a, b in layers) / 2
        np.testing.assert_allclose(self.scores("mahalanobis_layers", stages=stages), expected, rtol=1e-3)

    @pytest.mark.parametrize(("blocks", "ends"), [(1, (4,)), (2, (2, 4)), (5, (2, 4))])
    def test_rankfeat_takes_the_mean_of_its_blocks_logits(self, blocks, ends):
        def logits(maps, end):
            u, s, v = np.linalg.svd(maps, full_matrices=False)
            rest = torch.from_numpy(u[:, :, 1:] * s[:, None, 1:] @ v[:, 1:]).float()
            return self.model.net.head(self.body[end:](rest.unflatten(2, (16 // end, -1))))

        fused = sum(map(logits, self.maps(self.test, ends), ends)) / len(ends)
        actual = self.scores("rankfeat", blocks=blocks, temperature=2.0)
        np.testing.assert_allclose(actual, -2 * (fused / 2).logsumexp(1), atol=1e-4)

    def test_gram_gives_a_class_that_is_never_predicted_the_range_of_all_images(self):
        self.model.net.head.bias[1] = -100
        state = derived("gram", self.model, self.train, self.val, powers=1).basis.state
        (maps,) = self.maps(self.train, [1])
        sums = (maps @ maps.transpose(0, 2, 1)).sum(2)
        np.testing.assert_allclose([state["0.amin"][1], state["0.amax"][1]], [sums.min(0), sums.max(0)], rtol=1e-4)

    @pytest.mark.slow
    @pytest.mark.parametrize("file", ["gram", "rankfeat", "mahalanobis_layers"])
    def test_an_onnx_graph_gives_the_same_scores_for_a_batch_of_any_size(self, file, tmp_path):
        onnxruntime = pytest.importorskip("onnxruntime")
        model, x = derived(file, self.model, self.train, self.val), next(self.test.batches()).contiguous()

        class Graph(nn.Module):
            net = self.model.net

            def forward(self, x):
                with _PortableFunctions():
                    return model.predict(x).score

        batch = ({0: torch.export.Dim("N")},)
        torch.onnx.export(Graph().eval(), (x[:4],), tmp_path / "model.onnx", dynamo=True, dynamic_shapes=batch)
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        for part in (x, x[:1]):
            np.testing.assert_allclose(session.run(None, {"x": part.numpy()})[0], model.predict(part).score, 2e-3)


@pytest.mark.parametrize("size", [1e-8, 1, 1e8])
def test_grams_tenth_powers_keep_their_digits_in_strong_faint_and_dead_channels(size):
    strengths = size * np.array([1, 1e-3, 1e-7, 0])[:, None]
    maps = np.random.RandomState(0).rand(70, 4, 1024) * strengths
    expected = np.hstack([(maps**p @ maps.transpose(0, 2, 1) ** p).sum(2) ** (1 / p) for p in range(1, 11)])
    actual = shipped("gram").row_sums(torch.from_numpy(maps).float().view(70, 4, 32, 32))
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_layer_maps_of_lenet_are_its_layers_outputs_though_its_kernels_are_fused():
    net, x = LeNet((1, 32, 32), 3).eval(), torch.rand(16, 1, 32, 32)
    expected, inputs = [], x
    for conv in (net.conv1, net.conv2, net.conv3):
        expected += [conv(inputs), conv(inputs).relu()]
        inputs = max_pool2d(expected[-1], 2, ceil_mode=True)
    torch.testing.assert_close(net.layer_maps(x), (expected, net.features(x)))
    torch.testing.assert_close(net.layer_maps(x, activations=False)[0], expected[::2])
    torch.testing.assert_close(net.first_activation(x), expected[1])
    assert not net.reference_layers


@pytest.mark.parametrize("count", [1, 3])
def test_layer_maps_are_read_before_they_are_overwritten_and_are_all_of_the_image(count):
    kernel, x = torch.randn(3, 3, 1, 1), torch.randn(count, 3, 4, 4)

    class Awkward(nn.Module):
        def forward(self, x):
            conv2d(torch.ones(1, 3, 4, 4), kernel).relu()
            x = conv2d(x, kernel).relu_()
            gelu(x.permute(0, 2, 3, 1))
            conv2d(x.reshape(-1, 3, 2, 2), kernel)
            return x.add_(1).mean((2, 3))

    maps, _ = Pooled(Awkward(), nn.Linear(3, 2), 0.0).layer_maps(x)
    torch.testing.assert_close(maps, [conv2d(x, kernel), conv2d(x, kernel).relu()])


def test_rankfeat_edits_the_third_block_of_a_bottleneck_network_not_a_layer_inside_the_fourth():
    body = ResNet(Bottleneck, [1, 1, 1, 1], 4, width_per_group=4)
    net, x = Pooled(body, nn.Linear(4, 3), 0.0).eval().requires_grad_(False), torch.rand(2, 3, 64, 64)
    assert net.find_blocks(x)[1:] == [f"body.layer{block}" for block in (1, 2, 3, 4)]
    named = Pooled(body, net.head, 0.0).eval()
    named.stage_names = ["body.layer3", "body.layer4"]
    found, expected = (Basis([TrainedModel(shipped("ordinary"), each)], 3) for each in (net, named))
    torch.testing.assert_close(*(shipped("rankfeat").predict(each, x).score for each in (found, expected)))
