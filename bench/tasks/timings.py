"""The tasks that time inference."""

from dataclasses import dataclass

from bench.core.roles import Selection
from bench.store.folder import Address
from bench.tasks.context import Context
from bench.training.spec import ModelSpec
from bench.training.timing import time_features, time_model


@dataclass(frozen=True)
class Time:
    address: Address
    model: ModelSpec
    network_timing: Address | None

    def run(self, context: Context) -> None:
        loader, device = context.loader(), context.device
        model, plain = loader.model(self.model, Selection.ID_ONLY), loader.builder(self.model)()
        shared = context.store.record(self.network_timing) if self.network_timing else None
        with context.writing(self.address) as draft:
            draft.record.update(
                time_model(model, plain.to(device).eval().requires_grad_(False), self.model, device, shared)
            )


@dataclass(frozen=True)
class TimeNetwork:
    """Times the features of a deep network once, for all rows that read them."""

    address: Address
    model: ModelSpec

    def run(self, context: Context) -> None:
        loader, encoder = context.loader(), self.model.encoder
        net = loader.encoder(encoder) if encoder else loader.builder(self.model)().to(context.device).eval()
        with context.writing(self.address) as draft:
            draft.record.update(time_features(net.features, self.model.input, context.device))
