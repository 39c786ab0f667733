"""ResNet-18, and timm's pretrained networks. The slow tests download resnet18.a1_in1k once."""

import numpy as np
import pytest
import torch
from pandas import read_csv
from PIL import Image
from rich.console import Console
from safetensors.torch import load_file
from torch.utils.flop_counter import FlopCounterMode

import bench
from bench.config.grid import asked_grid, load_grid
from bench.nets.pooled import ResNet18
from bench.workflows.run import GridRun
from tests.support import cli, digit_folder, planned, run, stored

TIMM = "timm/resnet18.a1_in1k"
SMALL = {"ensembles.members": 2, "dropout.passes": 3, "gan.epochs": 1}


@pytest.mark.parametrize(("size", "classes", "parameters"), [(32, 10, 11_173_962), (224, 1000, 11_689_512)])
def test_resnet18_has_the_known_size_for_cifar_and_for_imagenet(size, classes, parameters):
    assert sum(each.numel() for each in ResNet18((3, size, size), classes).parameters()) == parameters


def test_dropout_passes_share_one_pass_of_the_body():
    net, x = ResNet18((1, 8, 8), 3, dropout=0.5).eval(), torch.rand(2, 1, 8, 8)
    with FlopCounterMode(display=False) as once:
        plain = net(x)
    with FlopCounterMode(display=False) as sampled:
        outputs = net.sample(x, 2000)
    assert sampled.get_total_flops() == once.get_total_flops() + 1999 * 2 * 2 * 512 * 3
    assert not torch.equal(outputs[0], outputs[1])
    assert ((outputs.mean(0) - plain).abs() < 5 * outputs.std(0) / 2000**0.5).all()


@pytest.fixture
def photos():
    near = digit_folder("near", {"x": 5, "y": 6}, count=10)
    images = digit_folder("photos", {"a": 0, "b": 1, "c": 2}, count=20)
    return {"images": images, "hold_out": "c", "train_ood": near / "x", "val_ood": near / "y"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({"backbone": "resnet18", "image_size": 8, "set": {"flip": True, "crop": True}}, {"pn-gen", "ae-dnn-gen"}),
        ({"backbone": "mlp", "set": {}}, set()),
        ({"backbone": TIMM, "image_size": 32, "set": {}}, {"odin"}),
    ],
    ids=["resnet18", "mlp", "frozen"],
)
def test_every_method_runs_on_a_backbone_or_is_refused_with_the_reason(photos, options, refused):
    if options["backbone"] == TIMM:
        pytest.importorskip("timm")
    # 26 training images in batches of 25 leave one over, which batch norm cannot take.
    options = options | photos | {"set": SMALL | {"batch_size": 25} | options["set"], "seeds": 1, "epochs": 1}
    session = GridRun(asked_grid("field", **options), Console(quiet=True))
    assert session.runner.run(session.plan.jobs) == []
    assert set(session.pairs[0].data.info.left_out) == refused
    assert {each.row for each in session.plan.runs} == set(load_grid("field").methods) - refused
    # Every row is timed on the small networks; on ResNet-18 that would take minutes.
    if options["backbone"] != "resnet18":
        assert all(each.timing for each in run("field", **options, out=session.store.root).runs)


@pytest.mark.slow
def test_frozen_features_are_timms_own_are_computed_once_and_travel_with_the_export(photos):
    timm = pytest.importorskip("timm")
    options = photos | {"backbone": "timm/ResNet18", "image_size": 48, "epochs": 40, "sections": "poster,protocol"}
    results = run(methods="ordinary", **options)
    features = stored("out", "features")
    (ordinary,) = results.runs
    assert ordinary.spec.model.backbone == TIMM
    assert ordinary.timing["flops"] > 1e8
    assert f"{TIMM} (frozen) is pretrained" in (results.out / "report/index.html").read_text()
    run(methods="knn,edl", **options)
    assert stored("out", "features") == features

    files = read_csv(next(results.out.glob("files/*.csv"))).query("set == 'test'").file
    config = timm.data.resolve_data_config({"img_size": 48}, timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict())
    x = torch.stack([timm.data.create_transform(**config)(Image.open(each).convert("RGB")) for each in files])
    head = load_file(results.out / ordinary.spec.model.fit / "id-only.safetensors")
    with torch.no_grad():
        theirs = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()(x)
    expected = (theirs @ head["head.weight"].T + head["head.bias"]).softmax(1)
    np.testing.assert_allclose(ordinary.predictions("id-only").probs, expected, atol=1e-4)

    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": "nothing here"}
    assert cli("export", "out", "--method", "ordinary", "--out", "model", "--onnx", env=offline)[0] == 0
    np.testing.assert_allclose([each.probs for each in bench.load_model("model").predict(files)], expected, atol=1e-4)


@pytest.mark.slow
def test_fine_tuning_starts_from_the_pretrained_weights(photos):
    timm = pytest.importorskip("timm")
    settings = {"finetune": True, "lr": 1e-5, "batch_size": 25, "crop": True}
    results = run(methods="odin", backbone=TIMM, image_size=32, set=settings, **photos)
    (parent,) = results.runs[0].spec.model.parents
    ours = load_file(results.out / parent.fit / "id-only.safetensors")["body.net.conv1.weight"]
    assert 0 < (ours - timm.create_model("resnet18.a1_in1k", pretrained=True).conv1.weight).abs().max() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "timm/resnet18.a1_in2k"}, "'resnet18.a1_in1k'"),
        ({"backbone": "timm/local-dir:somewhere"}, "local-dir:somewhere"),
        ({"backbone": TIMM, "set": "flip=true"}, "flips.*finetune=true"),
        ({"backbone": TIMM, "methods": "odin"}, "'odin'.*finetune=true"),
        ({"backbone": "timm/inception_v3", "image_size": 16}, "16×16.*--image-size 299"),
    ],
)
def test_what_a_pretrained_backbone_cannot_do_is_refused_at_planning(options, message):
    pytest.importorskip("timm")
    with pytest.raises(bench.BenchError, match=message):
        planned(**options)
