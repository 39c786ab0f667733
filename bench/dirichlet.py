"""The Dirichlet's divergence and entropies, as functions of ln α (N×K) that return float64.

The textbook formulas subtract terms of size α ln α, and lose every digit once α passes about 1e15. Where α is
large, Stirling's series takes their place.
"""

import math
from typing import Any

import torch
from torch import Tensor

__all__ = ["expected_entropy", "kl", "mutual_information"]

# Above α = e⁸ the series below is exact to float64, and the direct form has lost only four digits.
_SERIES_FROM = 8.0
# Above α = e¹⁷ the divergence's terms are linear in ln α. That line and the direct form both hold seven digits there.
_LINEAR_FROM = 17.0
# The divergence grows as 1/α. Below this floor its squared gradient would overflow Adam's float32 state.
_LOG_ALPHA_FLOOR = -30.0


def kl(log_alpha: Tensor, target: Tensor | None = None) -> Tensor:
    """KL(Dir(α) ‖ Dir(target)) for each row; the default target is the flat Dirichlet, all ones.

    With f(α, t) = ln Γ(α) + (t − α) ψ(α) + α, it is f(α₀, t₀) − Σ f(α_k, t_k) + ln B(t). An ln α below −30 has the
    value and the gradient that it would have at −30.
    """
    log_alpha, classes = log_alpha.double(), log_alpha.shape[-1]
    # The sums α₀ and t₀ are appended as a last column, so that each special function is called once.
    if target is None:
        targets = torch.nn.functional.pad(log_alpha.new_ones(classes), (0, 1), value=classes)
        return _Divergence.apply(log_alpha, targets)[0] - math.lgamma(classes)
    target = target.double()
    targets = torch.cat([target, target.sum(-1, keepdim=True)], -1)
    divergence = _traced(log_alpha, targets) if target.requires_grad else _Divergence.apply(log_alpha, targets)
    return divergence[0] - _last_less_rest(targets.lgamma())


class _Divergence(torch.autograd.Function):
    """A custom backward pass, which needs only one product."""

    generate_vmap_rule = True

    @staticmethod
    def forward(log_alpha: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return _value_and_gradient(log_alpha.clamp(min=_LOG_ALPHA_FLOOR), targets)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: tuple[Tensor, Tensor]) -> None:
        ctx.save_for_backward(*inputs, output[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor, None]:
        log_alpha, targets, gradient = ctx.saved_tensors
        if torch.is_grad_enabled():
            gradient = _traced(log_alpha, targets)[1]
        return grad[..., None] * gradient, None


def _traced(log_alpha: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Through autograd, for a learned target or a second derivative."""
    return _value_and_gradient(log_alpha + (_LOG_ALPHA_FLOOR - log_alpha.detach()).clamp(min=0), targets)


def _value_and_gradient(log_alpha: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """f(α₀, t₀) − Σ f(α_k, t_k), and its gradient in ln α."""
    logs = torch.cat([log_alpha, log_alpha.logsumexp(-1, keepdim=True)], -1)
    capped = logs.clamp(max=_LINEAR_FROM)
    alpha = capped.exp()
    gap = targets - alpha
    terms = (alpha.lgamma() + alpha).addcmul(gap, alpha.digamma()).addcmul(targets - 0.5, logs - capped)
    # df / d ln α. It tends to t − ½, so the cap leaves it right.
    slopes = alpha.addcmul(alpha * gap, alpha.polygamma(1))
    return _last_less_rest(terms), log_alpha.softmax(-1) * slopes[..., -1:] - slopes[..., :-1]


def _last_less_rest(columns: Tensor) -> Tensor:
    return columns[..., -1] - columns[..., :-1].sum(-1)


def mutual_information(log_alpha: Tensor) -> Tensor:
    """H[p] less the expected entropy, in nats: Σ p_k (ψ(α_k + 1) − ln α_k) − (ψ(α₀ + 1) − ln α₀)."""
    log_alpha = log_alpha.double()
    within = (log_alpha.softmax(-1) * _digamma_excess(log_alpha)).sum(-1)
    return (within - _digamma_excess(log_alpha.logsumexp(-1))).clamp(min=0)


def expected_entropy(log_alpha: Tensor) -> Tensor:
    """−Σ p_k (ψ(α_k + 1) − ψ(α₀ + 1)), in nats."""
    log_alpha = log_alpha.double()
    entropy = torch.special.entr(log_alpha.softmax(-1)).sum(-1)
    return (entropy - mutual_information(log_alpha)).clamp(min=0)


def _digamma_excess(logs: Tensor) -> Tensor:
    """ψ(α + 1) − ln α. Each branch is kept finite outside its range."""
    direct = logs < _SERIES_FROM
    alpha, inverse = logs.where(direct, _SERIES_FROM).exp(), (-logs.where(~direct, _SERIES_FROM)).exp()
    return torch.where(direct, (alpha + 1).digamma() - logs, inverse / 2 - inverse**2 / 12)
