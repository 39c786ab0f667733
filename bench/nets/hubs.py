"""The pretrained networks of timm, torchvision and Hugging Face, each as a `Network` with its own preprocessing."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from bench.common.checksums import sha256
from bench.common.errors import BenchError, choose, first_line
from bench.common.extras import hub_library
from bench.common.words import listed, some
from bench.core.network import Network
from bench.nets.processors import Colours, Processor


class HubNetwork(Network):
    classes = 0
    """The outputs of its published head, if it has one."""
    bgr = False
    remarks: tuple[str, ...] = ()
    """What `published` found to say of the weights."""

    def published(self) -> nn.Module:
        """With its weights, which may be downloaded."""
        raise NotImplementedError

    def processor(self) -> Processor:
        """Its own. `crop` and `interpolation` are only what its configuration suggests."""
        raise NotImplementedError


class Timm(HubNetwork):
    def __init__(self, model: str, size: int | None) -> None:
        config = hub_library("timm", "timm").get_pretrained_cfg(model)
        self.model, self.image_size, self.classes = model, size or config.input_size[-1], config.num_classes
        self.mean, self.std, self.interpolation = config.mean, config.std, config.interpolation
        self.crop = None if config.crop_mode == "squash" else min(1.0, config.crop_pct)

    def build(self, outputs: int) -> nn.Module:
        return self._create(num_classes=outputs)

    def published(self) -> nn.Module:
        return self._create(pretrained=True)

    def processor(self) -> Processor:
        timm = hub_library("timm", "timm")
        steps = timm.data.create_transform(
            **timm.data.resolve_data_config(timm.get_pretrained_cfg(self.model).to_dict())
        )
        return lambda picture: steps(picture).numpy()

    def _create(self, **options: object) -> nn.Module:
        try:
            # Transformers must be told the size, and convolutional networks refuse to be.
            return hub_library("timm", "timm").create_model(self.model, img_size=self.image_size, **options)
        except TypeError:
            return hub_library("timm", "timm").create_model(self.model, **options)


class Torchvision(HubNetwork):
    def __init__(self, model: str) -> None:
        from torchvision import models

        name, _, tag = model.partition(".")
        self.weights, self._create = models.get_model_weights(name)[tag], models.get_model_builder(name)
        steps, self.classes = self.weights.transforms(), len(self.weights.meta["categories"])
        self.image_size, self.crop = steps.crop_size[0], min(1.0, steps.crop_size[0] / steps.resize_size[0])
        self.mean, self.std, self.interpolation = steps.mean, steps.std, steps.interpolation.value

    def build(self, outputs: int) -> nn.Module:
        return self._create(num_classes=outputs)

    def published(self) -> nn.Module:
        return self._create(weights=self.weights, progress=False)

    def processor(self) -> Processor:
        return lambda picture: self.weights.transforms()(picture).numpy()


class HuggingFace(HubNetwork):
    """Built from its `definition` alone, so that neither a worker nor an export needs the hub."""

    def __init__(self, source: str, definition: str) -> None:
        self.source, stored = source, json.loads(definition)
        self.config, self.classes = stored["config"], stored["classes"]
        vars(self).update(stored["preprocessing"], class_names=stored.get("names", ()))

    def build(self, outputs: int) -> nn.Module:
        library = hub_library("transformers", "hf")
        config = library.AutoConfig.for_model(**self.config, num_labels=outputs)
        return library.AutoModelForImageClassification.from_config(config).float()

    def published(self) -> nn.Module:
        models = hub_library("transformers", "hf").AutoModelForImageClassification
        model, report = models.from_pretrained(self.source, output_loading_info=True)
        # A model without a head is meant to lack the classifier's weights, and to have others of its own.
        lacking, unused = (sorted(report[kind]) if self.classes else [] for kind in ("missing_keys", "unexpected_keys"))
        if lacking:
            raise BenchError(f"{self.source} has no weights for {some(lacking)}. Save the whole model again.")
        if unused:
            self.remarks = (f"The model that its config.json describes does not use the weights {some(unused)}.",)
        return model.float()

    def processor(self) -> Processor:
        return _as_processor(_hf_steps(self.source))


def hub_network(name: str, definition: str, size: int | None = None, folder: Path | None = None) -> HubNetwork:
    hub, _, model = name.partition("/")
    if hub == "hf":
        return HuggingFace(str(folder or model), definition)
    return Timm(model, size) if hub == "timm" else Torchvision(model)


@cache
def timm_name(written: str) -> str:
    """With the tag of its weights. Only timm's own list is searched, so a name can never point at a path."""
    timm, name = hub_library("timm", "timm"), written.lower()
    known = timm.list_pretrained()
    if "." not in name and any(each.startswith(f"{name}.") for each in known):
        name = f"{name}.{timm.get_pretrained_cfg(name).tag}"
    return choose("pretrained timm model", name, known, "`timm.list_pretrained()` has them all.")


@cache
def torchvision_name(written: str) -> str:
    """With the tag of its weights, since torchvision may change its default ones."""
    from torchvision import models

    model, _, tag = written.partition(".")
    # These two only match their published weights with arguments that `build` cannot know.
    known = set(models.list_models(models)) - {"googlenet", "inception_v3"}
    model = choose("torchvision model", model, known, "`torchvision.models.list_models()` has them all.")
    weights = models.get_model_weights(model).__members__
    tag = choose(f"weights of {model}", tag or "DEFAULT", weights, f"It has {listed(weights)}.")
    return f"{model}.{weights[tag].name}"


def hf_definition(source: str) -> str:
    """The configuration and preprocessing of a model on the hub or in a folder. A folder adds its weights' hashes."""
    files = [file for pattern in ("*.safetensors", "*.bin") for file in sorted(Path(source).glob(pattern))]
    return _hf_definition(source, tuple(map(sha256, files)), tuple(map(sha256, sorted(Path(source).glob("*.json")))))


@cache
def _hf_definition(source: str, weights: tuple[str, ...], _configs: tuple[str, ...]) -> str:
    library = hub_library("transformers", "hf")
    try:
        config, _ = library.PretrainedConfig.get_config_dict(source)
        parsed = library.AutoConfig.from_pretrained(source, trust_remote_code=False)
        steps = _hf_steps(source)
    except (OSError, ValueError) as error:
        raise BenchError(
            f"{source} is not a Hugging Face image model that can be read ({first_line(error)}). Check the name and "
            "the connection, or give a folder with its config.json, preprocessor_config.json and weights."
        ) from None
    has_head = any("ImageClassification" in name for name in config.get("architectures") or ())
    ignored = ("id2label", "label2id", "num_labels", "transformers_version", "dtype", "torch_dtype")
    kept = {key: value for key, value in config.items() if key not in ignored and not key.startswith("_")}
    described = {"config": kept, "classes": parsed.num_labels if has_head else 0, "weights": weights}
    if has_head and parsed.id2label[0] != "LABEL_0":
        described["names"] = [str(parsed.id2label[number]) for number in range(parsed.num_labels)]
    return json.dumps(described | {"preprocessing": _hf_preprocessing(steps, source)}, sort_keys=True)


def _hf_steps(source: str) -> Any:
    """Its Pillow version, since we resize with Pillow. torchvision's differs from that by its rounding."""
    processors = hub_library("transformers", "hf").AutoImageProcessor
    return processors.from_pretrained(source, trust_remote_code=False, backend="pil")


def _as_processor(steps: Any) -> Processor:
    return lambda picture: steps(picture, return_tensors="pt")["pixel_values"][0].numpy()


def _hf_preprocessing(steps: Any, source: str) -> dict[str, object]:
    """Where the configuration's own numbers are right it has those, since measured ones are rounded."""
    colours, stated = Colours.of(_as_processor(steps), source), steps.to_dict()
    sides = stated.get("size") if isinstance(stated.get("size"), dict) else {}
    side = sides.get("shortest_edge") or sides.get("height") or colours.size
    # ConvNeXt's processor, which the ResNets share, crops only below this size.
    crop = (
        min(1.0, colours.size / side)
        if stated.get("do_center_crop")
        else stated.get("crop_pct")
        if side < 384
        else None
    )
    interpolation = Image.Resampling(stated.get("resample", Image.Resampling.BILINEAR)).name.lower()
    found = {"image_size": colours.size, "crop": crop, "interpolation": interpolation}
    for name, measured, neutral in (("mean", colours.mean, 0), ("std", colours.std, 1)):
        own = stated.get(f"image_{name}", ()) if stated.get("do_normalize") else ()
        if np.shape(own) == (3,) and np.allclose(own, measured, 1e-5, 1e-6):
            found[name] = own
        elif not np.allclose(neutral, measured, 1e-5, 1e-6):
            found[name] = [float(f"{each:.6g}") for each in measured]
    return found | ({"bgr": True} if colours.bgr else {})
