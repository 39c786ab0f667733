"""Builds a row's tree, or says why the row cannot run. Most of that is known before any data is read."""

from collections.abc import Iterator
from dataclasses import replace

from bench.common import limits
from bench.common.errors import BenchError
from bench.common.words import listed
from bench.config.grid import Settings
from bench.core.derived import Derived
from bench.core.pair import Pair
from bench.core.parameters import parameters_of
from bench.core.roles import Role
from bench.data.image_lists import AbsentSet
from bench.data.info import DataInfo
from bench.data.kinds import InputKind, kind_named
from bench.data.pairs import PairData
from bench.data.resizing import IMAGE_SIZE
from bench.planning import trials
from bench.planning.origins import FINETUNE, NO_FEATURES, ONLY_PROBABILITIES, origin_of
from bench.planning.rows import ResolvedRow, Rows
from bench.planning.trees import RowTree
from bench.plugins.loading import describe_failure
from bench.training.ood import SOURCE_NAMES

_DEEPEST = 8


class Unsupported(BenchError):
    """A valid row that cannot run on this data or backbone."""

    def __init__(self, row: str, pair: str, reason: str) -> None:
        super().__init__(f"the row {row!r} cannot run on {pair}. {reason}")
        self.reason = reason


def row_tree(
    name: str,
    pair: type[Pair],
    rows: Rows,
    data: PairData | None = None,
    *,
    sweep: bool = True,
    values: Settings | None = None,
) -> RowTree:
    """Without `data`, what depends on its classes and channels is left open."""
    row, info = rows.resolve(name, pair, values), data.info if data else None
    cheaper = [
        replace(row, label=f"{key}={value}", params={**row.params, key: parameter.read(value, key)})
        for key, parameter in parameters_of(row.found.plugin).items()
        for value in parameter.rules.sweep
        if sweep and value < row.params[key]
    ]
    tree = _tree(row, pair, rows, info, ())
    for reason in _reasons_in_data(tree, data) if data else ():
        raise Unsupported(name, pair.name, reason)
    return replace(tree, sweep=[_tree(each, pair, rows, info, ()) for each in cheaper])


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
        tree = RowTree(row, None, [built[each] for each in named])
    elif row.ood in SOURCE_NAMES:
        tree = RowTree(row, origin_of(row, data))
    else:
        raise BenchError(f"`ood` of {name!r} must be {listed(map(repr, SOURCE_NAMES), 'or')}, not {row.ood!r}.")
    if tree.fits > limits.JOBS:
        raise BenchError(f"the row {name!r} needs {tree.fits:,} fits; the limit is {limits.JOBS:,}. Use fewer members.")
    for reason in _reasons_against(tree, pair, rows, data):
        part = f"It rests on {name}, which cannot run. " if above and not tree.origin else ""
        raise Unsupported((*above, name)[0], pair.name, part + reason)
    return tree


def _reasons_against(tree: RowTree, pair: type[Pair], rows: Rows, data: DataInfo | None) -> Iterator[str]:
    row, kind, size = tree.row, type(data.kind) if data else kind_named(pair.kind), rows.resize(pair).size
    yield from _reasons_in_kind(tree, kind)
    if tree.frozen_backbone and getattr(row.method, "needs_pixels", False):
        yield f"It needs the pixels, and a frozen backbone gives it features. {FINETUNE}"
    traits = (found for each in tree.origins for found in each.traits(size))
    if getattr(row.method, "needs_maps", False) and any(each.stages < 2 for each in traits):
        yield "It reads several stages' feature maps, and this backbone has none. A network can name its `stages`."
    if row.ood == "av" and pair.train_ood is None:
        fix = (
            f": give --train-ood {kind.metavar}"
            if rows.grid.own()
            else ": give the pair a `train_ood`" * kind.has_pixels
        )
        yield f"There are no available OOD {kind.noun}s to train on{fix}."
    if not tree.origin:
        yield from _reasons_in_parents(tree, size)
        return
    name, network = row.recipe.backbone, row.architecture.network(size)
    if name == "lenet" and size != IMAGE_SIZE:
        yield f"LeNet takes only 32×32 images, not {size}×{size}. Use --backbone resnet18 or timm/NAME."
    if row.pretrained and rows.resize(pair, row.architecture) != rows.resize(pair):
        yield f"{name} takes other pixels than the grid's backbone. Run it with --backbone on its own."
    if network and data and not kind.needs_model and data.shape[0] > len(network.mean):
        yield f"{name} takes grey images, and these have colour. Give it a `mean` of three channels."
    if row.ood == "gen" and size != IMAGE_SIZE:
        yield f"The GAN makes only 32×32 images, not {size}×{size}. The -syn rows work at any size."
    yield from tree.origin.reasons_against(tree, size)


def _reasons_in_kind(tree: RowTree, kind: type[InputKind]) -> Iterator[str]:
    recipe, method = tree.row.recipe, tree.row.method
    if not kind.has_pixels and (getattr(method, "needs_pixels", False) or getattr(method, "needs_maps", False)):
        yield f"It needs the pixels of images, and these samples are {kind.name}."
    if tree.origin and kind.backbones and recipe.backbone not in kind.backbones:
        yield f"{recipe.backbone} takes images. For --{kind.option}, use --backbone {listed(kind.backbones, 'or')}."
    if not kind.has_pixels and tree.origin and tree.row.changes_pixels:
        yield f"{kind.name.capitalize()} cannot be flipped, cropped or augmented as images. Leave out those settings."
    if not kind.has_pixels and tree.row.ood == "gen":
        others = f" The -syn rows have outliers that are made for {kind.name}." if kind.about_outliers else ""
        yield f"The GAN makes images, not {kind.name}.{others}"
    source = tree.row.augmentation.source if tree.origin and tree.row.augmentation else "none"
    if not kind.has_pixels and (source == "folder" or (source == "syn" and not kind.about_outliers)):
        yield f"Its augmentation mixes in pictures, and these samples are {kind.name}."
    if tree.row.ood == "syn" and not kind.about_outliers:
        yield f"No procedure draws outliers that are like {kind.name}. The -av rows train on real ones."


def _reasons_in_parents(tree: RowTree, size: int) -> Iterator[str]:
    if len({parent.frozen_backbone for parent in tree.parents}) > 1:
        yield "Its parents take different inputs. Give them all the same frozen backbone, or none."
    given = [parent.row.name for parent in tree.parents if parent.has_given_network]
    if len(set(given)) < len(given):
        yield "Its members would all be the same given network. --set new_head=true trains a head for each."
    most = max(len(parent.origins) for parent in tree.parents)
    if most > 1 and trials.needs_one_network(tree):
        yield f"It reads one network, and its parent has {most}. Set its `of` to a trained row."
    traits = [found for each in tree.origins for found in each.traits(size)]
    if any(each.gives_probabilities for each in traits) and trials.reads_logits(tree):
        yield ONLY_PROBABILITIES
    # On a frozen network the head is a new one, and so is linear.
    cuts = [cut for each in tree.origins if not each.takes_features for cut in each.cuts(size)]
    if not all(cut.has_features for cut in cuts) and trials.reads_features(tree):
        yield NO_FEATURES
    if not all(cut.affine for cut in cuts) and trials.reads_weights(tree):
        yield "It reads the head's weights, and this network's head is not affine. Add --set new_head=true."
    ancestors = list(tree.lineage())[1:]
    if any(trials.changes_head(each.row.method) for each in ancestors) and trials.lacks_affine_parent(tree):
        yield "It reads the head's weights, and its parent has no linear head. Give it another, in `of` or after @."


def _reasons_in_data(tree: RowTree, data: PairData) -> Iterator[str]:
    if data.lacks_classes and any(each.reads_data and trials.needs_every_class(each) for each in tree.lineage()):
        yield "It needs training samples of every class that the model can answer. Add some for the other classes."
    if isinstance(train := data.sets[Role.TRAIN], AbsentSet) and tree.needs_train:
        yield f"It needs the training images, but {train.reason}"
    for augmentation in (each.row.augmentation for each in tree.origins if each.trains and each.row.augmentation):
        if held_out := augmentation.held_out_sets(data):
            yield f"Its augmentation would train on images of the sets {listed(held_out)}. Give it other pictures."
    halvings = sum(each.halves_val for each in tree.lineage())
    if halvings and 0 < data.sets[Role.VAL].count < 2**halvings:
        yield f"Too few validation {data.info.noun}s are there both to choose its parent and to calibrate. Give more."
