"""The results of `bench.evaluate`. They hold the model as it was, and the features of the sets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from bench.api.results import FolderResults
from bench.common.errors import BenchError
from bench.common.files import expanded
from bench.common.words import canonical
from bench.config import readers
from bench.config.grid import Settings
from bench.config.keywords import without_objects
from bench.config.options import OPTIONS
from bench.core.roles import Role
from bench.live.models import CPU, GivenModule
from bench.live.trying import check_model
from bench.plugins.registry import Registry
from bench.results.measures import Memo, metrics_in
from bench.results.runs import Run
from bench.shipping.classifier import Classifier
from bench.shipping.package import check_free
from bench.store.memory import MemoryStore
from bench.training.devices import devices_named
from bench.workflows.evaluation.given import Given
from bench.workflows.evaluation.rows import Request
from bench.workflows.evaluation.session import Evaluation, isolated
from bench.workflows.export import Choice, export_from
from bench.workflows.listings import keep_previews


class MemoryResults(FolderResults):
    def __init__(self, evaluation: Evaluation, settings: Settings, memo: Memo) -> None:
        self._evaluation, self._settings, self._registry = evaluation, settings, evaluation.registry
        self.out, self.metrics, self.memo, self.searches = Path(), metrics_in(self._registry), memo, []
        info, store = evaluation.info, evaluation.store
        self._hold([Run(spec, info, store, frozenset(), memo, self.metrics) for spec in evaluation.runs], None)

    def __repr__(self) -> str:
        table, notes = self._shown()
        return "\n".join([table.to_string(float_format="{:.3f}".format, na_rep=""), *notes])

    def add(self, *methods: Any, set: Any = None) -> "MemoryResults":
        """New results with these rows too. A class that has been defined again replaces its rows."""
        given = [each for method in methods for each in readers.several(method)]
        request = _request(given, set, self._settings)
        return MemoryResults(self._evaluation.with_rows(request), self._settings, self.memo)

    def report(self, folder: str | Path | None = None) -> Path:
        evaluation = self._evaluation
        evaluation.draw_pictures([row.stored[0] for each in self.comparisons for row in each.figure_rows])
        keep_previews(self, evaluation.info.key, evaluation.store, evaluation.previews)
        return super().report(folder)

    def _exported(self, choice: Choice, folder: Path | None, *, onnx: bool) -> Classifier:
        evaluation, folder, results = self._evaluation, folder or expanded("model"), self
        if Role.VAL not in evaluation.given.readings:
            raise BenchError("an export sets its thresholds on the validation set. Give val to bench.evaluate.")
        if onnx and not isinstance(evaluation.given.model, GivenModule):
            raise BenchError("only a torch.nn.Module can be exported as ONNX. Export the estimator without it.")
        check_free(folder)
        named = [run.row for run in evaluation.runs if canonical(run.row) == canonical(choice.method or "")]
        if choice.max_error and (named or not choice.method):
            bounded = evaluation.for_bound(named, with_ood=bool(choice.ood_share))
            results = MemoryResults(bounded, self._settings, self.memo)
        with isolated(CPU):
            export_from(results, [], choice, folder, self._registry, onnx=onnx)
            model = evaluation.given.model
            # Apple's MPS has no float64.
            device = "cpu" if model.device.type == "mps" else str(model.device)
            return Classifier(
                folder, self._registry, device, model.whole.net if isinstance(model, GivenModule) else model
            )


def evaluated(
    model: Any,
    sets: Mapping[str, Any],
    methods: Any,
    settings: Any,
    head: Any,
    device: Any,
    seeds: Any,
    registry: Registry,
    *,
    quiet: bool,
) -> MemoryResults:
    check_model(model)
    request, seeds = _request(methods, settings, {}), OPTIONS["seeds"].read(seeds, "seeds", Path())
    rows = request.rows(registry.with_classes(request.objects.classes))
    if request.names:
        rows.asked()
    chosen = None if device is None else torch.device(devices_named(str(device))[0])
    lying = next((each.device for each in model.parameters()), CPU) if isinstance(model, torch.nn.Module) else CPU
    with isolated(chosen or lying):
        given = Given(model, sets, head, chosen, keeps_head=rows.keeps_head)
    start = Evaluation(given, registry, MemoryStore.new(given.spill), seeds, quiet)
    for text in (given.summary(), *(f"warning: {each}" for each in [*registry.broken.values(), *given.model.remarks])):
        start.say(text)
    return MemoryResults(start.with_rows(request), request.settings, {})


def _request(methods: Any, settings: Any, earlier: Settings) -> Request:
    plain, objects = without_objects({"methods": methods, "set": settings})
    names = () if methods is None else readers.names(plain["methods"], "methods", Path())
    return Request(names, objects, {**earlier, **readers.assignments(plain["set"] or {})})
