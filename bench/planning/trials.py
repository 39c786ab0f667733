"""Finds what a method needs of its network and data, by trying it on tiny ones with and without that."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import fields, replace
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from bench.common.hashing import digest
from bench.core.affine import NotAffine, is_plain_linear
from bench.core.backbone import Backbone
from bench.core.derived import Basis, Derived, FitData, SeveralNetworks
from bench.core.method import Method
from bench.core.prediction import Prediction
from bench.nets.parts import Head
from bench.nets.pooled import Pooled
from bench.planning.rows import ResolvedRow
from bench.training.batches import DeviceSamples
from bench.training.models import DerivedModel, Model, TrainedModel

_CLASSES, _WIDTH, _SAMPLES = 3, 6, 48
_MOST_MEMBERS = 5
Change = Callable[[Pooled], Pooled]
_OUTCOMES: dict[str, Prediction | Exception] = {}


class Tree(Protocol):
    """A row with those that it is derived from."""

    @property
    def row(self) -> ResolvedRow: ...

    @property
    def parents(self) -> Sequence["Tree"]: ...

    def lineage(self) -> Iterator["Tree"]: ...


def reads_weights(tree: Tree) -> bool:
    """Whether it needs its network's head to be affine."""
    return _fails_only(_outcome(tree, _curved), tree)


def reads_features(tree: Tree) -> bool:
    """Whether the logits alone do not do for it."""
    return _differs(tree, _logits_alone)


def reads_logits(tree: Tree) -> bool:
    """Whether the probabilities alone do not do for it."""
    return _differs(tree, _probabilities_alone)


def reads_set(tree: Tree, name: str) -> bool:
    """Whether it fails without that field of `FitData`. Without `val` there is no `val_ood` either."""
    return _fails_only(_outcome(tree, without=name), tree)


def needs_every_class(tree: Tree) -> bool:
    """Whether it fails where a class that the network answers has no sample."""
    return _fails_only(_outcome(tree, labelled=_CLASSES - 1), tree)


def lacks_affine_parent(tree: Tree) -> bool:
    """Whether it reads the head's weights, and a parent's method has made the head something else."""
    return isinstance(_outcome(tree), NotAffine)


def needs_one_network(tree: Tree) -> bool:
    """Whether it reads a single network, and its parents have several."""
    return isinstance(_outcome(tree), SeveralNetworks)


def changes_head(method: object) -> bool:
    if isinstance(method, Derived):
        return type(method).head is not Derived.head
    if not isinstance(method, Method) or type(method).adapt is Method.adapt:
        return False
    with torch.random.fork_rng([]):
        try:
            return not is_plain_linear(method.adapt(_network(method)).head)
        except Exception:
            # Its own job will say why.
            return False


def _differs(tree: Tree, change: Change) -> bool:
    usual, changed = _outcome(tree), _outcome(tree, change)
    if not isinstance(usual, Prediction):
        # A class from a notebook is being written, and its author is better served by its own error.
        return not tree.row.found.given
    if not isinstance(changed, Prediction):
        return True
    both = zip(vars(usual).values(), vars(changed).values(), strict=True)
    return not all(a is b or a.allclose(b, 1e-4, 1e-6) for a, b in both)


def _fails_only(outcome: Prediction | Exception, tree: Tree) -> bool:
    """A method that fails on the usual tiny network too has shown nothing."""
    return isinstance(outcome, Exception) and isinstance(_outcome(tree), Prediction)


def _outcome(
    tree: Tree, change: Change = lambda net: net, labelled: int = _CLASSES, without: str = ""
) -> Prediction | Exception:
    """Rows are resolved several times in one command, and tried once."""
    key = digest(
        [(each.row.found.plugin.name, each.row.found.code, each.row.params) for each in tree.lineage()],
        change.__name__,
        labelled,
        without,
    )
    if key not in _OUTCOMES:
        _OUTCOMES[key] = _tried(tree, change, labelled, without)
    return _OUTCOMES[key]


def _tried(tree: Tree, change: Change, labelled: int, without: str) -> Prediction | Exception:
    with torch.random.fork_rng([]), torch.no_grad(), _unobserved():
        torch.default_generator.manual_seed(0)
        samples = DeviceSamples(torch.rand(_SAMPLES, 4, 4, 1), torch.arange(_SAMPLES) % labelled)
        sets: Any = {
            each.name: None if without and each.name.startswith(without) else samples for each in fields(FitData)
        }
        try:
            model = _fitted(tree, change, FitData(**sets), next(samples.batches()))
            prediction = model.predict(next(samples.batches()))
            is_finite = all(each.isfinite().all() for each in vars(prediction).values() if each is not None)
        except Exception as error:
            return error
    return prediction if is_finite else FloatingPointError()


@contextmanager
def _unobserved() -> Iterator[None]:
    """A user's `print` and `breakpoint()` are meant for the real data."""
    hook, sys.breakpointhook = sys.breakpointhook, lambda *_, **__: None
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        sys.breakpointhook = hook


def _fitted(tree: Tree, change: Change, data: FitData, x: Tensor) -> Model:
    method = tree.row.method
    if isinstance(method, Derived):
        # A few members show what a hundred would.
        names = [parent.row.name for parent in tree.parents]
        few = [parent for at, parent in enumerate(tree.parents) if names[:at].count(names[at]) < _MOST_MEMBERS]
        basis = Basis([_fitted(parent, change, data, x) for parent in few], _CLASSES)
        return DerivedModel(method, replace(basis, state=method.derive(basis, data)))
    assert isinstance(method, Method)
    net = _network(method).eval()
    # Centred logits let each class be the answer for some samples.
    net.head.bias.sub_(net(x).mean(0))
    adapted: Backbone = method.adapt(change(net)).eval()
    method.finish(adapted, data)
    return TrainedModel(method, adapted)


def _network(method: Method) -> Pooled:
    stages = [nn.Conv2d(1, 4, 3, 1, 1), nn.Conv2d(4, 4, 3, 2, 1)]
    body = nn.Sequential(*stages, nn.Flatten(), nn.Linear(16, _WIDTH), nn.Softplus())
    return Pooled(body, nn.Linear(_WIDTH, _CLASSES + method.extra_outputs), method.dropout)


def _curved(net: Pooled) -> Pooled:
    outputs = net.head.out_features
    net.replace_head(Head(nn.Sequential(net.head, nn.Tanh()), (_WIDTH,), torch.eye(outputs), torch.zeros(outputs)))
    return net


def _logits_alone(net: Pooled) -> Pooled:
    outputs = net.head.out_features
    net.body = nn.Sequential(*net.body.children(), net.head)
    net.add_module("head", Head(nn.Identity(), (outputs,), torch.eye(outputs), torch.zeros(outputs)))
    return net


def _probabilities_alone(net: Pooled) -> Pooled:
    net = _logits_alone(net)
    net.body.append(nn.LogSoftmax(1))  # type: ignore[operator]
    return net
