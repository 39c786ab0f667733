"""A row together with the rows that it is derived from. Building one needs no data, so it is checked first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from bench.common import limits
from bench.common.checksums import sha256
from bench.common.errors import BenchError
from bench.common.hashing import digest
from bench.common.words import listed
from bench.core.derived import Derived
from bench.core.pair import Pair
from bench.core.parameters import parameters_of
from bench.core.roles import Role
from bench.data.image_lists import AbsentSet
from bench.data.info import DataInfo
from bench.data.pairs import PairData
from bench.data.resizing import IMAGE_SIZE
from bench.nets.architectures import Traits
from bench.nets.cut import Cut
from bench.nets.names import FOR_VECTORS
from bench.planning import trials
from bench.planning.given_heads import has_head_for
from bench.planning.rows import ResolvedRow, Rows
from bench.plugins.loading import describe_failure
from bench.training.models import needs_one_network
from bench.training.ood import SOURCE_NAMES

_DEEPEST = 8
_NO_FEATURES = (
    "It reads the features, and no single layer of this network turns them into its logits. Put the steps from the "
    "features to the logits into one submodule."
)
_FINETUNE = "--set finetune=true trains the whole network instead."


class Unsupported(BenchError):
    """A valid row that cannot run on this data or backbone."""

    def __init__(self, row: str, pair: str, reason: str) -> None:
        super().__init__(f"the row {row!r} cannot run on {pair}. {reason}")
        self.reason = reason


class Use(Enum):
    """What a trained row does with its backbone."""

    FROM_SCRATCH = auto()
    FINE_TUNED = auto()
    FROZEN = auto()
    """It trains a new head on the features."""
    AS_GIVEN = auto()


@dataclass(frozen=True)
class RowTree:
    row: ResolvedRow
    ood: str
    parents: Sequence["RowTree"]
    sweep: Sequence["RowTree"] = ()
    """The same row at cheaper settings."""
    use: Use | None = None
    """None for a derived row."""

    def traits(self, size: int) -> list[Traits]:
        """Those of a trained row's network, under each of its given weights."""
        architecture, keeps_head = self.row.architecture, self.use is Use.AS_GIVEN
        given = [architecture.given(size, each, keeps_head=keeps_head) for each in self.row.checkpoints]
        return given or [architecture.traits(size)]

    @property
    def reads_data(self) -> bool:
        return getattr(self.row.found.plugin, "derive", None) is not Derived.derive

    @property
    def derives_from_train(self) -> bool:
        return self.reads_data and bool(getattr(self.row.method, "reads_train", True))

    @property
    def needs_train(self) -> bool:
        """Whether it or an ancestor opens the training images: to train, to derive, or to make outliers of them."""
        if not self.parents:
            return self.use is not Use.AS_GIVEN
        return self.derives_from_train or self.ood == "syn" or any(each.needs_train for each in self.parents)

    @property
    def halves_val(self) -> bool:
        """Whether it needs validation images that chose nothing, and an ancestor would choose with them."""
        ancestors = list(self.lineage())[1:]
        chooses = any(each.reads_data if each.parents else each.use is not Use.AS_GIVEN for each in ancestors)
        return chooses and getattr(self.row.found.plugin, "needs_unseen_val", False)

    @cached_property
    def fits(self) -> int:
        return 1 + sum(parent.fits for parent in self.parents)

    @property
    def encoder(self) -> str | None:
        """The frozen backbone whose features it takes."""
        if self.parents:
            return self.parents[0].encoder
        return self.row.recipe.backbone if self.use is Use.FROZEN else None

    @property
    def has_given_network(self) -> bool:
        return any(each.use is Use.AS_GIVEN for each in self.lineage())

    @property
    def reads_features(self) -> bool:
        """Whether stored features may spare it the pass through its only network."""
        method = self.row.method
        plain = not getattr(method, "needs_pixels", False) and (
            self.parents or not getattr(method, "stochastic", False)
        )
        return bool(plain) and not self.encoder and all(len(each.parents) <= 1 for each in self.lineage())

    def lineage(self) -> Iterator["RowTree"]:
        yield self
        for parent in self.parents:
            yield from parent.lineage()

    def params(self) -> dict[str, Any]:
        inherited = {f"{each.row.name}.{k}": v for each in self.parents for k, v in each.params().items()}
        # A grid can define a parent's name anew, so its method is part of what this row is.
        methods = {each.row.name: each.row.found.plugin.name for each in self.parents}
        return {**self.row.params, **inherited, **{f"{row}.method": m for row, m in methods.items() if m != row}}

    def tuning(self) -> set[str]:
        """Where its tunable values come from. A network that is used as given has none."""
        return {origin for each in self.lineage() if each.use is not Use.AS_GIVEN for origin in each.row.tuning}

    def recipe(self) -> dict[str, Any]:
        """A derived row has its first parent's, and what differs in the others under their names."""
        if not self.parents:
            given = {"weights": digest(list(map(sha256, self.row.weights)))[:8]} if self.row.weights else {}
            given |= {"weights_key": self.row.recipe.weights_key} if self.row.recipe.weights_key else {}
            if self.use is Use.AS_GIVEN:
                return {"backbone": self.row.recipe.backbone, **given, "trained": False}
            gan = {f"gan.{name}": value for name, value in self.row.gan.stated().items()}
            return self.row.recipe.stated() | given | (gan if self.ood == "gen" else {})
        first = self.parents[0].recipe()
        others = ((each.row.name, key, value) for each in self.parents for key, value in each.recipe().items())
        return first | {f"{name}.{key}": value for name, key, value in others if first.get(key) != value}


def row_tree(name: str, pair: type[Pair], rows: Rows, data: DataInfo | None = None, *, sweep: bool = True) -> RowTree:
    """Without `data`, what depends on its classes and channels is left open."""
    row = rows.resolve(name, pair)
    cheaper = [
        replace(row, label=f"{key}={value}", params={**row.params, key: parameter.read(value, key)})
        for key, parameter in parameters_of(row.found.plugin).items()
        for value in parameter.rules.sweep
        if sweep and value < row.params[key]
    ]
    return replace(_tree(row, pair, rows, data, ()), sweep=[_tree(each, pair, rows, data, ()) for each in cheaper])


def _tree(row: ResolvedRow, pair: type[Pair], rows: Rows, data: DataInfo | None, above: tuple[str, ...]) -> RowTree:
    if (name := row.name) in above:
        raise BenchError(f"the row {name!r} is derived from itself ({' → '.join([*above, name])}). Change its `of`.")
    if len(above) > _DEEPEST:
        raise BenchError(f"the row {above[0]!r} is derived through more than {_DEEPEST} others. Shorten that chain.")
    try:
        method = row.method
        named = method.parents() if isinstance(method, Derived) else ()
    except Exception as error:
        raise BenchError(f"the row {name!r} cannot be made. {describe_failure(error, row.found.file)}") from None
    if isinstance(method, Derived):
        if isinstance(named, str) or not named:
            raise BenchError(f"`parents` of {name!r} must return a list of rows, such as ['ordinary'].")
        resolved = {each: rows.resolve(rows.choose(each), pair) for each in dict.fromkeys(named)}
        built = {each: _tree(parent, pair, rows, data, (*above, name)) for each, parent in resolved.items()}
        tree = RowTree(row, method.ood if method.ood in ("av", "syn") else "none", [built[each] for each in named])
    elif (ood := getattr(method, "ood", "none")) in SOURCE_NAMES:
        tree = RowTree(row, ood, (), use=_use(row, data))
    else:
        raise BenchError(f"`ood` of {name!r} must be {listed(map(repr, SOURCE_NAMES), 'or')}, not {ood!r}.")
    if tree.fits > limits.JOBS:
        raise BenchError(f"the row {name!r} needs {tree.fits:,} fits; the limit is {limits.JOBS:,}. Use fewer members.")
    for reason in _reasons_against(tree, pair, rows, data):
        raise Unsupported((*above, name)[0], pair.name, reason)
    return tree


def lacks_classes(data: PairData) -> bool:
    """Whether a class has no training sample, as where a given model knows more classes than the data has."""
    return data.info.is_own and len(set(data.sets[Role.TRAIN].labels().tolist())) < data.info.classes


def check_absent_classes(tree: RowTree, pair: type[Pair]) -> None:
    if any(each.reads_data and trials.needs_every_class(each) for each in tree.lineage()):
        reason = "It needs training samples of every class that the model can answer. Add some for the other classes."
        raise Unsupported(tree.row.name, pair.name, reason)


def check_training_images(tree: RowTree, data: PairData) -> None:
    if isinstance(train := data.sets.get(Role.TRAIN), AbsentSet) and tree.needs_train:
        raise Unsupported(tree.row.name, data.info.pair, f"It needs the training images, but {train.reason}")


def _own_cuts(tree: RowTree, size: int) -> list[Cut]:
    """Those of the networks in its lineage that keep their module's own head."""
    networks = (each for each in tree.lineage() if not each.parents and each.use is not Use.FROZEN)
    traits = (found for each in networks if each.row.architecture.network() for found in each.traits(size))
    return [found.cut for found in traits if found.cut]


def _reasons_against_head(tree: RowTree, size: int) -> Iterator[str]:
    """For a derived row."""
    cuts = _own_cuts(tree, size)
    if not all(cut.has_features for cut in cuts) and trials.reads_features(tree):
        yield _NO_FEATURES
    if not all(cut.affine for cut in cuts) and trials.reads_weights(tree):
        yield "It reads the head's weights, and this network's head is not affine. Add --set new_head=true."
    if any(trials.changes_head(each.row.method) for each in list(tree.lineage())[1:]) and trials.lacks_affine_parent(
        tree
    ):
        yield "It reads the head's weights, and its parent has no linear head. Change its `of`."


def _reasons_against_network(tree: RowTree, size: int) -> Iterator[str]:
    """For a trained row on a user's or a published module."""
    method, architecture, traits = tree.row.method, tree.row.architecture, tree.traits(size)
    yield from (each.fault for each in traits if each.fault)
    cuts = [each.cut for each in traits if each.cut]
    if tree.use is Use.AS_GIVEN:
        return
    needs_features = tree.use is Use.FROZEN or getattr(method, "dropout", 0) > 0 or trials.changes_head(method)
    if needs_features and not all(cut.has_features for cut in cuts):
        yield _NO_FEATURES
    if tree.use is Use.FROZEN:
        return
    if (new := architecture.traits(size).cut) and any(cut.layer != new.layer for cut in cuts):
        yield "Its head is another layer under the given weights than under new ones. Name it in the network's `head`."
    if not all(cut.affine and cut.has_features for cut in cuts) and trials.reads_weights(tree):
        yield "It needs a linear head, and this network has another kind. Choose another backbone for it."


def _use(row: ResolvedRow, data: DataInfo | None) -> Use:
    keeps_head = row.found.plugin.name == "ordinary" and not row.recipe.new_head
    if data and data.vectors and data.vectors.logits and row.recipe.backbone == "linear" and keeps_head:
        return Use.AS_GIVEN
    if not row.pretrained:
        return Use.FROM_SCRATCH
    if row.recipe.finetune:
        return Use.FINE_TUNED
    fits = keeps_head and (row.weights or (data and has_head_for(row.architecture, data)))
    return Use.AS_GIVEN if fits else Use.FROZEN


def _reasons_against_vectors(tree: RowTree) -> Iterator[str]:
    recipe = tree.row.recipe
    if getattr(tree.row.method, "needs_pixels", False) or getattr(tree.row.method, "needs_maps", False):
        yield "It needs pixels, and --features gives vectors."
    if not tree.parents and recipe.backbone not in FOR_VECTORS:
        yield f"{recipe.backbone} takes images. For --features, use --backbone {listed(FOR_VECTORS, 'or')}."
    if not tree.parents and recipe.augments:
        yield "Vectors cannot be flipped or cropped. Leave out those settings."
    if tree.ood == "gen":
        yield "The GAN makes images, not vectors. The -syn rows have outliers that are made for vectors."


def _reasons_against(tree: RowTree, pair: type[Pair], rows: Rows, data: DataInfo | None) -> Iterator[str]:
    recipe, size, method = tree.row.recipe, rows.resize(pair).size, tree.row.method
    if rows.grid.features:
        yield from _reasons_against_vectors(tree)
    if tree.encoder and getattr(method, "needs_pixels", False):
        yield f"It needs the pixels, and a frozen backbone gives it features. {_FINETUNE}"
    if len({parent.encoder for parent in tree.parents}) > 1:
        yield "Its parents take different inputs. Give them all the same frozen backbone, or none."
    given = [parent.row.name for parent in tree.parents if parent.has_given_network]
    if len(set(given)) < len(given):
        yield "Its members would all be the same given network. --set new_head=true trains a head for each."
    traits = (found for each in tree.lineage() if not each.parents for found in each.traits(size))
    if getattr(method, "needs_maps", False) and any(each.stages < 2 for each in traits):
        yield (
            "It reads the feature maps of several stages, and this backbone has none. A network can name its `stages`."
        )
    if tree.ood == "av" and pair.train_ood is None:
        own = "give --train-ood FILE" if rows.grid.features else "give --train-ood DIR"
        fix = own if rows.grid.own() else "give the pair a `train_ood`"
        yield f"There are no available OOD {'samples' if rows.grid.features else 'images'} to train on: {fix}."
    if isinstance(method, Derived):
        most = max(sum(not each.parents for each in parent.lineage()) for parent in tree.parents)
        if most > 1 and needs_one_network(method, len(tree.parents), most):
            yield f"It reads one network, and its parent has {most}. Set its `of` to a trained row."
        yield from _reasons_against_head(tree, size)
        return
    if recipe.backbone == "lenet" and size != IMAGE_SIZE:
        yield f"LeNet takes only 32×32 images, not {size}×{size}. Use --backbone resnet18 or timm/NAME."
    if network := tree.row.architecture.network(size):
        if tree.row.pretrained and rows.resize(pair, tree.row.architecture) != rows.resize(pair):
            yield f"{recipe.backbone} takes other pixels than the grid's backbone. Run it with --backbone on its own."
        yield from _reasons_against_network(tree, size)
        if data and data.shape[0] > len(network.mean):
            yield f"{recipe.backbone} takes grey images, and these have colour. Give it a `mean` of three channels."
    if recipe.finetune and not tree.row.pretrained:
        yield f"{recipe.backbone} has no pretrained weights to fine-tune. Use --backbone timm/NAME, or give --weights."
    if tree.use is Use.FROZEN and recipe.augments:
        yield f"A frozen backbone sees each image once, so it takes no flips or crops. {_FINETUNE}"
    if tree.ood == "gen" and size != IMAGE_SIZE:
        yield f"The GAN makes only 32×32 images, not {size}×{size}. The -syn rows work at any size."
    if tree.ood == "gen" and tree.use is Use.FROZEN and not tree.row.gan.bank:
        yield "A frozen backbone sees each image once, so the GAN's must be drawn once: --set gan.bank=true."
