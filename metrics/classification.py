"""Metrics of the probabilities on labelled samples."""

import math
from collections.abc import Callable
from typing import ClassVar

from bench import Metric, Predictions, curves, metrics


class OfProbabilities(Metric):
    limits: ClassVar[tuple[float, float]] = (0, 1)
    function: Callable[..., float]

    def compute(self, test: Predictions) -> float:
        return self.function(test.probs, test.labels)


class Accuracy(OfProbabilities):
    """The share of samples whose likeliest class is the label."""

    name = "accuracy"
    label, group, higher_is_better = "Accuracy", "Generalization", True
    function = staticmethod(metrics.accuracy)


class BalancedAccuracy(OfProbabilities):
    """The mean over the classes of the share that is classified rightly."""

    name = "balanced_accuracy"
    label, group, higher_is_better = "Balanced accuracy", "Generalization", True
    function = staticmethod(metrics.balanced_accuracy)


class Ece(OfProbabilities):
    """The top label's calibration error, in 15 equal bins."""

    name = "ece"
    label, group, higher_is_better = "ECE", "Aleatoric", False
    function = staticmethod(metrics.ece)


class Nll(OfProbabilities):
    """The mean of −ln p of the label."""

    name = "nll"
    label, group, higher_is_better = "NLL", "Aleatoric", False
    limits = (0, math.log(1e8))
    function = staticmethod(metrics.nll)


class Brier(OfProbabilities):
    """The mean squared error of the probabilities."""

    name = "brier"
    label, group, higher_is_better = "Brier", "Aleatoric", False
    function = staticmethod(metrics.brier)


class Aurc(OfProbabilities):
    """The mean error rate among the k most confident samples."""

    name = "aurc"
    label, group, higher_is_better = "AURC", "Detecting errors", False
    function = staticmethod(metrics.aurc)


class ErrorAuroc(OfProbabilities):
    """How well 1 − max p tells the errors from the right answers."""

    name = "auroc_errors"
    label, group, higher_is_better = "AUROC", "Detecting errors", True

    def compute(self, test: Predictions) -> float:
        score, wrong = curves.one_minus_max(test.probs), test.probs.argmax(1) != test.labels
        return metrics.auroc(score[~wrong], score[wrong]) if 0 < wrong.sum() < len(wrong) else math.nan


class Augrc(OfProbabilities):
    """The mean share of all samples that are accepted and wrong, as more are accepted."""

    name = "augrc"
    label, group, higher_is_better = "AUGRC", "Detecting errors", False
    function = staticmethod(metrics.augrc)


class AdaptiveEce(OfProbabilities):
    """The top label's calibration error, in 15 bins of equal counts."""

    name = "ece_adaptive"
    label, group, higher_is_better = "Adaptive ECE", "Aleatoric", False
    function = staticmethod(metrics.adaptive_ece)


class ClasswiseEce(OfProbabilities):
    """The mean over the classes of their probabilities' calibration error."""

    name = "ece_classwise"
    label, group, higher_is_better = "Class-wise ECE", "Aleatoric", False
    function = staticmethod(metrics.classwise_ece)
