"""The checks of `bench check`. Each raises a `BenchError` that says what to change."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from bench import metrics
from bench.common.errors import BenchError
from bench.core.method import loss_parts
from bench.core.plugin import WHERE_STATE_BELONGS
from bench.plugins.loading import describe_failure
from bench.training import simulated
from bench.training.models import Model, TrainedModel
from bench.training.predict import predict_set
from bench.workflows.authoring.toy_fit import FirstEpoch, ToyFit

EXTREME_LOGIT = 100.0
Toy = TypeVar("Toy")


def run_checks(toy: Toy, checks: Mapping[str, Callable[[Toy], None]], file: Path) -> Iterator[tuple[str, str | None]]:
    """Each check's title, and its fault or None. Nothing else can be examined unless the first one passes."""
    for position, (title, check) in enumerate(checks.items()):
        try:
            check(toy)
        except Exception as error:
            yield title, str(error) if isinstance(error, BenchError) else describe_failure(error, file)
            if position == 0:
                return
        else:
            yield title, None


def fits_and_predicts(toy: ToyFit) -> None:
    model = toy.model
    predict_set(model.predict, toy.val, toy.info.classes)
    predict_set(model.predict, toy.val.subset(np.arange(1)), toy.info.classes)
    if isinstance(model, TrainedModel):
        predict_set(lambda x: model.method.validate(model.net, x), toy.val, toy.info.classes)


def survives_extreme_logits(toy: ToyFit) -> None:
    model, batch = _with_own_nets(toy.model), toy.batch()
    with torch.no_grad():
        for net in model.nets:
            factor = EXTREME_LOGIT / net(batch.x).abs().amax(1).median()
            for each in net.head.parameters():
                each.mul_(factor)
    advice = "Stay in log space, with log_softmax, logsumexp or bench.dirichlet, and take exp in float64."
    if not _outputs(model, batch.x).isfinite().all():
        raise BenchError(f"`predict` is not finite at logits of {EXTREME_LOGIT:g}. {advice}")
    if isinstance(model, TrainedModel):
        loss = loss_parts(model.method.loss(model.net.requires_grad_(), batch))["train_loss"]
        loss.backward()
        gradients = [each.grad for each in model.net.parameters() if each.grad is not None]
        if not all(each.isfinite().all() for each in (loss, *gradients)):
            raise BenchError(f"`loss` or its gradient is not finite at logits of {EXTREME_LOGIT:g}. {advice}")


def loss_falls(toy: ToyFit) -> None:
    def loss(model: Model) -> float:
        assert isinstance(model, TrainedModel)
        torch.manual_seed(0)
        return loss_parts(model.method.loss(model.net, toy.batch()))["train_loss"].item()

    def accuracy_of(model: Model) -> float:
        known = predict_set(model.predict, toy.val, toy.info.classes)
        return metrics.accuracy(known.probs, known.labels)

    before, after = loss(toy.fit(0)), loss(toy.model)
    if not after < before - 0.02 * abs(before):
        raise BenchError(
            f"the loss went from {before:.4g} to {after:.4g}. Look for a `.detach()`, an `argmax` or a clamp that cuts "
            "it off from the network."
        )
    # Some sound methods start slowly, such as DUQ under its gradient penalty.
    if accuracy_of(toy.model) < 0.5 and (accuracy := accuracy_of(toy.fit(3 * toy.epochs))) < 0.5:
        raise BenchError(
            f"the loss falls, but accuracy on easy digits is only {accuracy:.2f}. Check the loss's sign, and the "
            "weight of any penalty in it."
        )


def keeps_images(toy: ToyFit) -> None:
    assert toy.tree.row.augmentation
    batch = toy.batch()
    changed = toy.tree.row.augmentation.plugin.augment(batch.replace(pictures=batch.x_ood.clone()))
    for x in (changed.x, changed.x_ood):
        if not ((x >= 0) & (x <= 1)).all():
            raise BenchError(f"its pixels run from {x.min():g} to {x.max():g}. End it with `.clamp(0, 1)`.")


def score_ranks(toy: ToyFit) -> None:
    torch.manual_seed(0)
    known, unknown = (predict_set(toy.model.predict, s, toy.info.classes).score for s in (toy.val, toy.val_ood))
    if len({*known, *unknown}) == 1:
        raise BenchError("the score is the same for every sample. Compute it from the network's outputs.")
    if (auroc := metrics.auroc(known, unknown)) < 0.35:
        raise BenchError(
            f"the score seems upside down (AUROC {auroc:.2f}). Higher must mean more likely OOD: negate it."
        )


def ignores_the_rest_of_the_batch(toy: ToyFit) -> None:
    batch = toy.batch()
    together = _outputs(toy.model, batch.x)[:16]
    others = [torch.cat([batch.x[:16], 1 - batch.x_ood[16:]])]
    # Random draws follow the batch's shape, so a stochastic method is compared at one size only.
    others += [] if toy.model.stochastic else [batch.x[:16]]
    if not all(torch.allclose(_outputs(toy.model, x)[:16], together, rtol=1e-3, atol=1e-5) for x in others):
        raise BenchError(
            "a sample's prediction depends on the others in its batch. Reduce over dimension 1, not 0; statistics of "
            "the data belong in `derive`."
        )


def repeats(toy: ToyFit) -> None:
    x = toy.batch().x
    first = _outputs(toy.model, x)
    if not torch.equal(first, _outputs(toy.model, x)):
        raise BenchError(
            "`predict` differs under one seed. Draw random numbers with torch, not with NumPy or `random`."
        )
    if not toy.model.stochastic and not torch.equal(first, _outputs(toy.model, x, seed=1)):
        raise BenchError("`predict` draws random numbers. Declare that with `stochastic = True`.")
    if not torch.equal(_outputs(toy.fit(1), x), _outputs(toy.fit(1), x)):
        raise BenchError(
            "two fits with one seed differ. Draw random numbers with torch, and keep no state between calls."
        )


def reloads(toy: ToyFit) -> None:
    if not _is_restored(toy.model, toy.reloaded, toy.batch().x):
        raise BenchError(f"it predicts differently once saved and loaded. {WHERE_STATE_BELONGS}")


def resumes(toy: ToyFit) -> None:
    checkpoint = FirstEpoch()

    def fit() -> Model:
        return toy.train_with(toy.fresh_method(), 2, checkpoint)

    if not _is_restored(fit(), fit, toy.batch().x):
        raise BenchError(f"a fit that is stopped and resumed gives another result. {WHERE_STATE_BELONGS}")


def runs_on_a_gpu(toy: ToyFit) -> None:
    """On a real card where there is one. It comes last, since a simulated one stays in the process."""
    device = torch.device("cuda") if torch.cuda.is_available() else simulated.install()
    try:
        fits_and_predicts(ToyFit(toy.tree, toy.data, device=device))
    except RuntimeError as error:
        if "device" not in str(error):
            raise
        raise BenchError(
            f"{describe_failure(error, toy.tree.row.found.file)}. Make each new tensor with `device=x.device`, or with "
            "`x.new_zeros` and the like."
        ) from None


def _outputs(model: Model, x: Tensor, seed: int = 0) -> Tensor:
    torch.manual_seed(seed)
    with torch.no_grad():
        return torch.column_stack([each.double() for each in vars(model.predict(x)).values() if each is not None])


def _is_restored(model: Model, restore: Callable[[], Model], x: Tensor) -> bool:
    expected = _outputs(model, x)
    try:
        return torch.equal(expected, _outputs(restore(), x))
    except (RuntimeError, AttributeError, KeyError, IndexError):
        return False


def _with_own_nets(model: Any) -> Model:
    if isinstance(model, TrainedModel):
        return replace(model, net=copy.deepcopy(model.net))
    return replace(model, basis=replace(model.basis, parents=list(map(_with_own_nets, model.basis.parents))))


CHECKS: dict[str, Callable[[ToyFit], None]] = {
    "fits, and predicts the right shapes with probabilities that sum to one": fits_and_predicts,
    "stays finite at extreme logits": survives_extreme_logits,
    "its augmented images lie in [0, 1]": keeps_images,
    "its loss falls": loss_falls,
    "its score is neither constant nor upside down": score_ranks,
    "a prediction ignores the rest of its batch": ignores_the_rest_of_the_batch,
    "results repeat": repeats,
    "it survives saving and loading": reloads,
    "it survives stopping and resuming": resumes,
    "its tensors stay on the GPU, or on a simulated one": runs_on_a_gpu,
}
