"""A deterministic model as an ONNX graph."""

import importlib.util
import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from bench.common.errors import BenchError, first_line
from bench.data.kinds.in_memory import ModelInputs
from bench.live.inputs import Inputs
from bench.live.models import GivenModel, GivenModule
from bench.nets.parts import features_at
from bench.shipping.package import ModelInfo
from bench.shipping.routes import RouteCheck, Values, unequal_routes
from bench.shipping.runtime import Runtime, answer, differing, limits_of
from bench.shipping.verdicts import VERDICTS
from bench.training.seeding import seeded

_FIX = "Export it without --onnx."


def _check_exportable(runtime: Runtime, x: Tensor) -> None:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise BenchError("--onnx needs more packages. Install the extra: pip install -e '.[onnx]' in bench's folder.")
    # A derived method may or may not call a stochastic parent, so the generator is watched.
    with seeded(0), torch.no_grad():
        before = torch.get_rng_state()
        runtime.predict(x)
        if not torch.equal(before, torch.get_rng_state()):
            raise BenchError(f"this method draws random numbers, so it has no ONNX graph. {_FIX}")


def write_graph(check: RouteCheck, info: ModelInfo, path: Path) -> Values:
    """Returns what onnxruntime then gives for the samples of `check`."""
    runtime, x = check.runtime, check.samples[[0, -1, 0, -1]].contiguous()
    _check_exportable(runtime, info.kind.from_graph_input(x))
    graph, names = _Graph(runtime, info).eval(), [*runtime.outputs(info.kind.from_graph_input(x)), "verdict"]
    try:
        with _quiet(), ExitStack() as contexts:
            for net in runtime.model.nets:
                contexts.enter_context(net.without_rewrites())
            import onnxruntime

            onnxruntime.disable_telemetry_events()
            batch = ({0: torch.export.Dim("N")},)
            program = torch.onnx.export(
                graph, (x,), dynamo=True, input_names=["x"], output_names=names, dynamic_shapes=batch, verbose=False
            )
            assert program is not None
            about = {"classes": list(info.classes), "verdicts": VERDICTS, "preprocessing": info.preprocessing}
            bound = {"bound": info.bound and asdict(info.bound)}
            program.model.metadata_props.update({name: json.dumps(each) for name, each in (about | bound).items()})
            program.save(path, external_data=False)
            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

            def route(x: Tensor) -> Values:
                return dict(
                    zip(names, map(torch.from_numpy, session.run(names, {"x": x.contiguous().numpy()})), strict=True)
                )

            # The last batch is then a lone sample.
            return check.by(route, size=len(check.samples) + 3)
    except (BenchError, OSError):
        raise
    except Exception as error:
        cause = first_line(error.__cause__ or error)
        raise BenchError(
            f"this method's `predict` does what ONNX cannot, such as taking gradients ({cause}). {_FIX}"
        ) from None


def prepend_model(model: GivenModel, runtime: Runtime, info: ModelInfo, path: Path) -> None:
    """Puts a model in memory before the graph at `path`, which takes its features."""
    assert isinstance(model, GivenModule) and model.example and isinstance(info.kind, ModelInputs)
    example, names = model.prepared(model.example), info.kind.graph_inputs
    try:
        with _quiet():
            import onnx
            import onnxruntime

            traced = tuple(example[[0, -1, 0]].values)
            sizes = tuple(dict.fromkeys(range(each.ndim), torch.export.Dim.AUTO) for each in traced)
            program = torch.onnx.export(
                _Features(model).eval(),
                traced,
                dynamo=True,
                input_names=names,
                output_names=["features"],
                dynamic_shapes=(sizes,),
                verbose=False,
            )
            assert program is not None
            rest = onnx.compose.add_prefix(onnx.load(path), "bench/", rename_outputs=False)
            onnx.save(onnx.compose.merge_models(program.model_proto, rest, [("features", "bench/x")]), path)
            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            for inputs in (example, example[:1]):
                fed = {name: each.numpy() for name, each in zip(names, inputs.values, strict=True)}
                got = session.run(["probs", "score"], {each.name: fed[each.name] for each in session.get_inputs()})
                expected = runtime.outputs(model.features(inputs)[:, :, None, None])
                found = {
                    name: torch.from_numpy(each).double() for name, each in zip(("probs", "score"), got, strict=True)
                }
                if wrong := differing(found, {name: expected[name] for name in found}):
                    raise unequal_routes(f"`{wrong[0]}` is not the same in ONNX as in PyTorch", onnx=True)
    except (BenchError, OSError):
        raise
    except Exception as error:
        raise BenchError(f"the model does what ONNX cannot ({first_line(error.__cause__ or error)}). {_FIX}") from None


class _Features(nn.Module):
    def __init__(self, model: GivenModule) -> None:
        super().__init__()
        self.body, self.layout, self.cut = model.body, model.layout, model.cut

    def forward(self, *values: Tensor) -> Tensor:
        # A graph is traced once for every size of batch, so it always pads.
        padded = [torch.cat([each, each[:1]]) if self.cut.pads else each for each in values]
        features = features_at(self.body, Inputs(self.layout, padded), self.cut)
        return (features[:-1] if self.cut.pads else features)[:, :, None, None]


class _Graph(nn.Module):
    def __init__(self, runtime: Runtime, info: ModelInfo) -> None:
        super().__init__()
        self.info, self.runtime, self.limits = info, runtime, limits_of(info.thresholds)
        # The exporter finds the weights through these.
        self.nets, self.encoder = nn.ModuleList(runtime.model.nets), runtime.encoder and runtime.encoder.module

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        info = self.info
        with _PortableFunctions():
            values = answer(self.runtime, info.kind.from_graph_input(x), info.kind, self.limits, info.thresholds)
        # A copy, since one tensor cannot be two of a graph's outputs.
        return tuple(each.clone() for each in values.values())


class _PortableFunctions(TorchFunctionMode):
    """Spells out the functions that ONNX lacks, or that its translation lets overflow."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _SPELT_OUT.get(getattr(func, "__name__", ""), func)(*args, **kwargs or {})


def _digamma(x: Tensor) -> Tensor:
    """For x > 0: ten steps of ψ(x) = ψ(x + 1) − 1/x, then the asymptotic series."""
    far = x + 10
    square = 1 / (far * far)
    series = far.log() - 0.5 / far - square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    return series - sum(1 / (x + step) for step in range(10))


_SPELT_OUT: Mapping[str, Callable[..., Tensor]] = {
    "digamma": _digamma,
    "special_entr": lambda p: -p * p.clamp(min=1e-38).log(),
    "logaddexp": lambda a, b: torch.maximum(a, b) + (1 + (-(a - b).abs()).exp()).log(),
    "cdist": lambda a, b, p=2, **_: (a[:, None] - b).abs().pow(p).sum(2).pow(1 / p),
}


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter is verbose, and prints whole graphs when it fails."""
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
