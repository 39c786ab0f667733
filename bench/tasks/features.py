"""The task that stores a network's features of a set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from bench.core.roles import Selection
from bench.data.sets import AnySet
from bench.store.folder import Address, Draft
from bench.tasks.context import Context
from bench.tasks.loader import tensor_file
from bench.training.batches import encode
from bench.training.devices import offload
from bench.training.spec import EncoderSpec, ModelSpec


@dataclass(frozen=True)
class StoreFeatures:
    addresses: Mapping[Selection, Address]
    """Given weights have the same address under every selection."""
    network: EncoderSpec | ModelSpec
    samples: AnySet

    def run(self, context: Context) -> None:
        store, weights = context.store, self.network.weights
        first: dict[str | None, Address] = {}
        for selection, address in self.addresses.items():
            # Selections that chose the same epoch have the same features.
            same = first.setdefault(store.record(weights)["files"].get(tensor_file(selection)), address)
            if store.has(address):
                continue
            with context.writing(address) as draft:
                if same == address:
                    self._compute(context, selection, draft)
                else:
                    store.copy(same, draft)
                draft.record.update(spec={"fit": weights, "images": self.samples.fingerprint})

    def _compute(self, context: Context, selection: Selection, draft: Draft) -> None:
        samples, features = context.batches(self.samples), partial(encode, self._body(context, selection))
        batches = (values.float().cpu().numpy() for values, _ in samples.stream(features))
        draft.save_set((each.reshape(len(each), 1, 1, -1) for each in batches), samples.labels.cpu().numpy())

    def _body(self, context: Context, selection: Selection) -> Callable[[Tensor], Tensor]:
        if isinstance(self.network, ModelSpec):
            return context.loader().model(self.network, selection).nets[0].features
        body = context.loader().encoder(self.network)
        if context.accelerator:
            offload(body, context.accelerator)
        return body
