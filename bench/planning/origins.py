"""Where a row's network comes from. Each origin says what it needs, and plans its own jobs."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

from bench.common.checksums import sha256
from bench.common.hashing import digest
from bench.core.roles import USUAL_SELECTIONS, Role, Selection
from bench.data.info import DataInfo
from bench.data.pairs import PairData
from bench.nets.architectures import Traits
from bench.nets.cut import Cut
from bench.planning import keys, trials
from bench.planning.fits import FeatureSource, Fit, FitRequest, inputs
from bench.planning.given_heads import has_head_for, matching
from bench.planning.job import Job
from bench.planning.outliers import gan_work, plan_outliers, plan_pictures
from bench.planning.rows import ResolvedRow
from bench.store.folder import Address
from bench.tasks.given import Adopt, AdoptLogits, StoreWeights
from bench.tasks.models import Train
from bench.tasks.outliers import FreshOutliers
from bench.tasks.work import EncodeWork, NetWork, Work
from bench.training.recipe import Recipe
from bench.training.spec import EncoderSpec, ModelSpec

NO_FEATURES = (
    "It reads the features, and no single layer of this network turns them into its logits. Put the steps from the "
    "features to the logits into one submodule."
)
ONLY_PROBABILITIES = "It needs logits or features, and this model gives only probabilities."
FINETUNE = "--set finetune=true trains the whole network instead."


@dataclass(frozen=True)
class Origin:
    row: ResolvedRow

    trains: ClassVar[bool] = True
    """If not, the network is used as it was given, with its own head."""
    takes_features: ClassVar[bool] = False
    """Whether the method is handed a frozen network's features in place of the samples."""

    def plan(self, request: FitRequest) -> Fit:
        raise NotImplementedError

    def reasons_against(self, tree: trials.Tree, size: int) -> Iterator[str]:
        """Why the row cannot have its network this way, on images of this size."""
        return (each.fault for each in self.traits(size) if each.fault) if self.row.architecture.network() else iter(())

    def traits(self, size: int) -> list[Traits]:
        """Those of the network, under each of its given weights."""
        architecture = self.row.architecture
        given = [architecture.given(size, each, keeps_head=not self.trains) for each in self.row.checkpoints]
        return given or [architecture.traits(size)]

    def cuts(self, size: int) -> list[Cut]:
        """Where its module is cut into a body and a head. A network that is written as a `Backbone` has no cut."""
        return [each.cut for each in self.traits(size) if each.cut] if self.row.architecture.network() else []

    def recipe(self) -> dict[str, Any]:
        """As reports state it."""
        row = self.row
        checksum = digest(list(map(sha256, row.weights))) if row.weights else row.architecture.checksum
        given = {"weights": checksum[:8]} if checksum else {}
        given |= {"weights_key": row.recipe.weights_key} if row.recipe.weights_key else {}
        if not self.trains:
            return {"backbone": row.recipe.backbone, **given, "trained": False}
        gan = {f"gan.{name}": value for name, value in row.gan.stated().items()}
        augmentation = row.augmentation.stated() if row.augmentation else {}
        return row.recipe.stated() | augmentation | given | (gan if row.ood == "gen" else {})

    def remarks(self, data: PairData) -> Iterator[str]:
        """What the user must know of how their weights were read."""
        return (remark for each in self.traits(data.info.shape[1]) for remark in each.remarks)

    def storing_weights(self, info: DataInfo, number: int) -> StoreWeights:
        """`number` chooses among the user's checkpoints."""
        network, weights, size = self.row.architecture, self.row.checkpoint(number), info.shape[1]
        cut = network.given(size, weights, keeps_head=not self.trains).cut
        assert cut is not None
        with_head = not weights.file and network.published_classes(size) == info.classes
        module = network.name, network.definition, info.shape, cut.layer, cut.output, cut.affine
        address = keys.address("pretrained", module, weights.checksum, weights.key, with_head)
        encoder = EncoderSpec(network.name, info.shape, address, network.definition, cut, info.kind.name)
        return StoreWeights(encoder, not self.trains, network, weights)

    def _given_network(self, request: FitRequest) -> tuple[EncoderSpec, FeatureSource]:
        task = self.storing_weights(request.info, request.number)
        encoder = task.encoder
        job = Job(f"{'read' if task.is_local else 'fetch'} the weights of {encoder.backbone}", task, [encoder.weights])
        weights, title = dict.fromkeys(Selection, encoder.weights), f"{encoder.backbone} on {request.info.pair}"
        return encoder, FeatureSource(encoder, weights, job, EncodeWork("encode", 1, encoder), title)

    def _own_features(self, model: ModelSpec, job: Job, selections: tuple[Selection, ...], title: str) -> FeatureSource:
        weights = {each: f"{model.fit}/{each}" for each in selections}
        return FeatureSource(model, weights, job, self._work("validate", 1, model), title)

    def _work(self, activity: str, count: int, model: ModelSpec) -> NetWork:
        batch_size = self.row.recipe.batch_size if self.trains else Recipe.batch_size
        return NetWork(activity, count, model, batch_size, self.row.passes or 1)


class FromScratch(Origin):
    def plan(self, request: FitRequest) -> Fit:
        return self._train(request)

    def reasons_against(self, tree: trials.Tree, size: int) -> Iterator[str]:
        yield from super().reasons_against(tree, size)
        method, cuts = self.row.method, self.cuts(size)
        has_features = all(cut.has_features for cut in cuts)
        if not has_features and (getattr(method, "dropout", 0) > 0 or trials.changes_head(method)):
            yield NO_FEATURES
        if cuts and (new := self.row.architecture.traits(size).cut) and any(cut.layer != new.layer for cut in cuts):
            yield "Given and new weights have their heads in different layers. Name it in `head`."
        if not (has_features and all(cut.affine for cut in cuts)) and trials.reads_weights(tree):
            yield "It needs a linear head, and this network has another kind. Choose another backbone for it."
        if self.row.recipe.finetune and not self.row.pretrained:
            name = self.row.recipe.backbone
            yield f"{name} has no pretrained weights to fine-tune. Use --backbone timm/NAME, or give --weights."

    def _train(
        self,
        request: FitRequest,
        start: FeatureSource | None = None,
        frozen: FeatureSource | None = None,
        encoder: EncoderSpec | None = None,
    ) -> Fit:
        """The network's body has the weights of `start` at first, or is that of `frozen` and `encoder` throughout."""
        row, recipe, seed, member = self.row, self.row.recipe, request.seed, request.member
        outliers = plan_outliers(row.ood, request.data, row.gan, frozen)
        augmentation = row.augmentation.spec if row.augmentation else None
        pictures = plan_pictures(row, request.data, frozen)
        # Keeping the usual selections costs little, and spares a second training when they are asked for.
        kept = tuple(sorted({*USUAL_SELECTIONS, *request.selections}))
        initial: Address | None = start.network.weights if start else None
        deciding = asdict(recipe), row.architecture.definition, initial, encoder and encoder.weights, outliers.key, kept
        model = request.model(row, *deciding, augmentation and asdict(augmentation), pictures.key, encoder=encoder)
        sets, makers = inputs(request.sets, frozen)
        counts = {role: recipe.epochs * each.count for role, each in sets.items()}
        steps = counts.pop(Role.TRAIN)
        work: list[Work] = [self._work("step", steps, model), self._work("validate", sum(counts.values()), model)]
        if isinstance(outliers.source, FreshOutliers):
            work.append(gan_work("generate", recipe.epochs, request.data, row.gan))
        task = Train(replace(model, params=row.fit_params), recipe, sets, outliers.source, seed, member, kept, initial)
        task = replace(task, augmentation=augmentation, pictures=pictures.source)
        needs = [*([start.job] if start else []), *makers, *outliers.jobs, *pictures.jobs]
        job = Job(f"train {request.title(row)}", task, [model.fit], needs, work, recipe.epochs)
        selections = tuple(dict.fromkeys([*request.selections, *([Selection.LAST] if recipe.keep_last else [])]))
        features = None if frozen else self._own_features(model, job, selections, request.title(row))
        return Fit(model, job, selections, [self._work("predict", 1, model)], features, frozen)


class FineTuned(FromScratch):
    def plan(self, request: FitRequest) -> Fit:
        return self._train(request, start=self._given_network(request)[1])

    def reasons_against(self, tree: trials.Tree, size: int) -> Iterator[str]:
        yield from super().reasons_against(tree, size)
        if not getattr(self.row.method, "keeps_weights", True):
            yield "It builds the network's layers anew, and would lose the pretrained weights. Train it from scratch."


class Frozen(FromScratch):
    """It trains a new head on a given network's features."""

    takes_features = True

    def plan(self, request: FitRequest) -> Fit:
        encoder, frozen = self._given_network(request)
        return self._train(request, frozen=frozen, encoder=encoder)

    def reasons_against(self, tree: trials.Tree, size: int) -> Iterator[str]:
        yield from Origin.reasons_against(self, tree, size)
        if any(each.gives_probabilities for each in self.traits(size)):
            yield ONLY_PROBABILITIES
        if not all(cut.has_features for cut in self.cuts(size)):
            yield NO_FEATURES
        if self.row.changes_pixels:
            yield f"A frozen backbone sees each image once, so it takes no flips, crops or other changes. {FINETUNE}"
        if self.row.ood == "gen" and not self.row.gan.bank:
            yield "A frozen backbone sees each image once, so the GAN's must be drawn once: --set gan.bank=true."


class Given(Origin):
    """The user's checkpoint or a published network, as it is."""

    trains = False

    def plan(self, request: FitRequest) -> Fit:
        row, (encoder, features) = self.row, self._given_network(request)
        order = list(matching(row.architecture, row.checkpoint(request.number), request.data).outputs)
        outputs = None if order == list(range(self.traits(encoder.shape[1])[request.number].classes)) else order
        model = replace(request.model(row, encoder.weights, outputs, sorted(request.selections)), cut=encoder.cut)
        task = Adopt(model, request.selections, encoder.weights, outputs)
        job = Job(f"load {request.title(row)}", task, [model.fit], [features.job])
        return Fit(model, job, request.selections, [self._work("predict", 1, model)], features)

    def remarks(self, data: PairData) -> Iterator[str]:
        yield from super().remarks(data)
        yield from filter(None, (matching(self.row.architecture, each, data).remark for each in self.row.checkpoints))


class GivenLogits(Origin):
    """A model that is known only by the logits that come with each sample."""

    trains = False

    def plan(self, request: FitRequest) -> Fit:
        info, selections, title = request.info, request.selections, request.title(self.row)
        model = request.model(self.row, info.kind.to_json(), sorted(selections))
        job = Job(f"load {title}", AdoptLogits(model, selections, info), [model.fit])
        features = self._own_features(model, job, selections, title)
        return Fit(model, job, selections, [self._work("predict", 1, model)], features)


def origin_of(row: ResolvedRow, data: DataInfo | None) -> Origin:
    keeps_head = vars(row.found.plugin).get("is_plain_softmax") and not row.recipe.new_head
    if keeps_head and data and data.kind.logit_classes and row.recipe.backbone == "linear":
        return GivenLogits(row)
    if not row.pretrained:
        return FromScratch(row)
    if row.recipe.finetune:
        return FineTuned(row)
    head_fits = row.weights or (data and has_head_for(row.architecture, data))
    return Given(row) if keeps_head and head_fits else Frozen(row)
