"""The address of each stored result: a hash of all that decides it, and of nothing else."""

from collections.abc import Iterable, Mapping

from bench.common.hashing import digest
from bench.core.roles import Role, Selection
from bench.nets.architectures import Weights
from bench.nets.cut import Cut
from bench.plugins.code import engine_digest
from bench.store.folder import Address
from bench.training.recipe import GanRecipe
from bench.training.spec import ModelSpec


def code(models: Iterable[ModelSpec]) -> str:
    return _key(sorted({each for model in models for each in (model.code, model.definition) if each}))


def fit(method: str, code: str, params: object, fingerprints: Mapping[Role, str], inputs: object) -> Address:
    """`inputs` has the recipe and the outliers, or the parents; then the seed and the member."""
    return f"fits/{_key(method, code, params, fingerprints, inputs)}"


def evaluation(model: ModelSpec, selection: Selection, fingerprint: str) -> Address:
    return f"evaluations/{_key(model.key, selection, fingerprint)}"


def gan(fingerprint: str, recipe: GanRecipe) -> Address:
    settings = recipe.stated()
    # These two only say how images are drawn from the trained GAN.
    del settings["ood_factor"], settings["bank"]
    return f"gans/{_key(fingerprint, *sorted(settings.items()))}"


def gan_bank(gan: Address, ood_factor: float) -> Address:
    return f"banks/{_key(gan, ood_factor)}"


def procedural_bank(fingerprint: str) -> Address:
    return f"banks/{_key('procedural', fingerprint)}"


def pretrained(
    backbone: str,
    shape: tuple[int, int, int],
    definition: str,
    weights: Weights,
    with_head: bool,
    cut: Cut,
) -> Address:
    network = backbone, shape, definition, cut.layer, cut.output, cut.affine
    return f"pretrained/{_key(*network, weights.checksum, weights.key, with_head)}"


def features(weights: Address, fingerprint: str) -> Address:
    return f"features/{_key(weights, fingerprint)}"


def _key(*parts: object) -> str:
    return digest(engine_digest(), *parts)
