"""How much computation a job holds, for estimates of its time."""

from dataclasses import dataclass

from bench.common.hashing import digest
from bench.training.spec import EncoderSpec, ModelSpec


@dataclass(frozen=True)
class NetWork:
    """Images to put through a trained method: `activity` is step, validate or predict."""

    activity: str
    images: int
    model: ModelSpec
    batch_size: int
    passes: int = 1
    """Those of one prediction."""
    stack: int = 1

    @property
    def kind(self) -> str:
        model, sizes = self.model, (self.batch_size, self.stack)
        return digest(model.method, model.params, model.backbone, model.shape, model.classes, *sizes)


@dataclass(frozen=True)
class GanWork:
    """Images to put through a GAN: `activity` is step or generate."""

    activity: str
    images: int
    shape: tuple[int, int, int]
    classes: int
    width: int
    batch_size: int

    @property
    def kind(self) -> str:
        return digest(self.shape, self.classes, self.width, self.batch_size)


@dataclass(frozen=True)
class EncodeWork:
    """Images to put through a frozen network."""

    activity: str
    images: int
    encoder: EncoderSpec

    @property
    def kind(self) -> str:
        return digest(self.encoder.weights)


Work = NetWork | GanWork | EncodeWork
