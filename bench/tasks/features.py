"""The task that stores a network's features of a set."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from bench.core.roles import Selection
from bench.data.sets import AnySet
from bench.store.folder import Address, Draft, Store
from bench.tasks.context import Context
from bench.tasks.loader import tensor_file
from bench.training.batches import LARGEST_BATCH, PREDICTION_BATCH
from bench.training.devices import offload
from bench.training.fast_pass import FastPass, at_once
from bench.training.spec import EncoderSpec, ModelSpec
from bench.training.stored_features import plain_features, with_moments

Span = tuple[int, int]
"""A first row, and the one after the last. That of a set's last part may lie beyond its end."""


def part_address(whole: Address, start: object, stop: object) -> Address:
    return f"parts/{whole.rpartition('/')[2]}-{start}-{stop}"


@dataclass(frozen=True)
class StoreFeatures:
    addresses: Mapping[Selection, Address]
    """Given weights have the same address under every selection."""
    network: EncoderSpec | ModelSpec
    samples: AnySet
    moments: bool = False
    """Whether each row goes on with the network's `channel_moments`."""
    span: Span | None = None
    """The samples that it reads, if it is a part."""
    parts: tuple[Span, ...] = ()
    """Other jobs have computed these, and it only joins them."""

    def batch_size(self, *, on_cpu: bool) -> int:
        """Parts are made of whole batches, so large images come in small ones."""
        if not on_cpu:
            return LARGEST_BATCH
        is_deep = isinstance(self.network, EncoderSpec) or self.network.is_deep
        return min(PREDICTION_BATCH, 8 * at_once(math.prod(self.network.shape[1:]))) if is_deep else PREDICTION_BATCH

    def part(self, span: Span) -> "StoreFeatures":
        addresses = {each: part_address(at, *span) for each, at in self.addresses.items()}
        return replace(self, addresses=addresses, span=span, parts=())

    def run(self, context: Context) -> None:
        store, weights = context.store, self.network.weights
        first: dict[str | None, Address] = {}
        for selection, address in self.addresses.items():
            # Selections that chose the same epoch have the same features.
            same = first.setdefault(store.record(weights)["files"].get(tensor_file(selection)), address)
            if store.has(address):
                continue
            with context.writing(address) as draft:
                if same != address:
                    store.copy(same, draft)
                elif self.parts:
                    self._join(store, selection, draft)
                else:
                    self._compute(context, selection, draft)
                draft.record.update(spec={"fit": weights, "images": self.samples.fingerprint}, moments=self.moments)

    def _compute(self, context: Context, selection: Selection, draft: Draft) -> None:
        samples, body = context.batches(self.samples), self._body(context, selection)
        samples = samples.subset(slice(*self.span)) if self.span else samples
        batches = samples.batches(self.batch_size(on_cpu=samples.labels.is_cpu))
        with torch.no_grad():
            rows = (body(x).float().cpu().numpy().reshape(len(x), 1, 1, -1) for x in batches)
            draft.save_set(rows, samples.labels.cpu().numpy())

    def _join(self, store: Store, selection: Selection, draft: Draft) -> None:
        parts = [self.part(span).addresses[selection] for span in self.parts]
        sets = [store.sample_set(address, 0) for address in parts]
        arrays = (each.samples() for each in sets)
        batches = (each[at : at + LARGEST_BATCH] for each in arrays for at in range(0, len(each), LARGEST_BATCH))
        draft.save_set(batches, np.concatenate([each.labels() for each in sets]))
        draft.record["seconds"] = sum(store.record(address)["seconds"] for address in parts)

    def _body(self, context: Context, selection: Selection) -> Callable[[Tensor], Tensor]:
        loader, network = context.loader(), self.network
        net = loader.model(network, selection).nets[0] if isinstance(network, ModelSpec) else loader.encoder(network)
        if isinstance(network, ModelSpec) and not network.is_deep:
            return net.features
        if isinstance(network, EncoderSpec) and context.accelerator:
            offload(net.get_submodule("body"), context.accelerator)
        return FastPass(net, with_moments if self.moments else plain_features)
