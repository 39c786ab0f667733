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
    label, group, higher_is_better = "Accuracy", "Classification", True
    function = staticmethod(metrics.accuracy)


class BalancedAccuracy(OfProbabilities):
    """The mean over the classes of the share that is classified rightly."""

    name = "balanced_accuracy"
    label, group, higher_is_better = "Balanced accuracy", "Classification", True
    function = staticmethod(metrics.balanced_accuracy)


class Ece(OfProbabilities):
    """The top label's calibration error, in 15 equal bins."""

    name = "ece"
    label, group, higher_is_better = "ECE", "Probabilities", False
    function = staticmethod(metrics.ece)


class Nll(OfProbabilities):
    """The mean of −ln p of the label."""

    name = "nll"
    label, group, higher_is_better = "NLL", "Probabilities", False
    limits = (0, math.log(1e8))
    function = staticmethod(metrics.nll)


class Brier(OfProbabilities):
    """The Brier score divided by the number of classes, as AE-DNN's authors give it."""

    name = "brier"
    label, group, higher_is_better = "Brier / K", "Probabilities", False
    function = staticmethod(metrics.brier)


class BrierSum(Metric):
    """The usual Brier score: the squared error of the probabilities, summed over the classes."""

    name = "brier_sum"
    label, group, higher_is_better = "Brier", "Probabilities", False
    limits = (0, 2)

    def compute(self, test: Predictions) -> float:
        return test.probs.shape[1] * metrics.brier(test.probs, test.labels)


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
    label, group, higher_is_better = "Adaptive ECE", "Probabilities", False
    function = staticmethod(metrics.adaptive_ece)


class ClasswiseEce(OfProbabilities):
    """The mean over the classes of their probabilities' calibration error."""

    name = "ece_classwise"
    label, group, higher_is_better = "Class-wise ECE", "Probabilities", False
    function = staticmethod(metrics.classwise_ece)
