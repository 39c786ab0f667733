"""What a method says about a batch of samples."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Prediction:
    """Class probabilities (N×K) and uncertainties (N each). A higher `score` means more likely OOD.

    The constructors work in float64, where confident inputs do not round into false ties.
    """

    probs: Tensor
    score: Tensor
    aleatoric: Tensor | None = None
    epistemic: Tensor | None = None
    sets: Tensor | None = None
    """N×K, bool: the classes in each sample's prediction set."""

    @classmethod
    def from_logits(cls, logits: Tensor) -> "Prediction":
        """A softmax: the score is 1 − max p, and the aleatoric value H[p] / ln K."""
        probs = logits.double().softmax(-1)
        return cls(probs, _one_minus_max(probs), _entropy(probs))

    @classmethod
    def from_members(cls, member_probs: Tensor) -> "Prediction":
        """The mean of M×N×K probabilities: the score is 1 − max p, and the entropy is split into the members' mean
        (aleatoric) and the mutual information (epistemic), each over ln K."""
        member_probs = member_probs.double()
        probs, aleatoric = member_probs.mean(0), _entropy(member_probs).mean(0)
        return cls(probs, _one_minus_max(probs), aleatoric, (_entropy(probs) - aleatoric).clamp(min=0))

    @classmethod
    def from_log_evidence(cls, log_evidence: Tensor) -> "Prediction":
        """α = evidence + 1: the score and the epistemic value are K / α₀, and the aleatoric value H[p] / ln K."""
        log_alpha = torch.logaddexp(log_evidence.double(), log_evidence.new_zeros(()))
        probs = log_alpha.softmax(-1)
        vacuity = log_alpha.shape[-1] * (-log_alpha.logsumexp(-1)).exp()
        return cls(probs, vacuity, _entropy(probs), vacuity)

    def with_score(self, score: Tensor) -> "Prediction":
        """The same probabilities, ranked by another score."""
        return replace(self, score=score)


def _one_minus_max(probs: Tensor) -> Tensor:
    # Summing the other classes keeps the digits that 1 − max p would cancel.
    return probs.scatter(-1, probs.argmax(-1, keepdim=True), 0.0).sum(-1)


def _entropy(probs: Tensor) -> Tensor:
    # The floor makes 0 ln 0 zero, and a plain log is vectorised where `torch.special.entr` is not.
    # Unlike a minus sign, subtracting from zero never gives -0.0.
    return (0 - (probs * probs.clamp(min=1e-300).log()).sum(-1)) / math.log(probs.shape[-1])
