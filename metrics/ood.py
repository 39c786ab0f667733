"""Metrics of how well a value tells OOD samples from ID ones."""

import math

from bench import Metric, Predictions, curves, metrics


class OfOod(Metric):
    needs_ood = True
    limits = (0, 1)


class Auroc(OfOod):
    """The chance that an OOD sample has a higher score than an ID one."""

    name = "auroc"
    label, group, higher_is_better = "AUROC", "OOD detection", True

    def compute(self, test: Predictions, ood: Predictions) -> float:
        return metrics.auroc(test.score, ood.score)


class Fpr95Ood(OfOod):
    """The share of ID flagged when 95% of OOD is caught."""

    name = "fpr95_ood"
    label, group, higher_is_better = "ID flagged", "FPR95", False

    def compute(self, test: Predictions, ood: Predictions) -> float:
        return metrics.fpr95(test.score, ood.score, "ood")


class Fpr95Id(OfOod):
    """The share of OOD accepted when 95% of ID is kept."""

    name = "fpr95_id"
    label, group, higher_is_better = "OOD accepted", "FPR95", False

    def compute(self, test: Predictions, ood: Predictions) -> float:
        return metrics.fpr95(test.score, ood.score, "id")


class AuprOod(OfOod):
    """Average precision, with OOD as the positive class."""

    name = "aupr_ood"
    label, group, higher_is_better = "OOD positive", "AUPR", True

    def compute(self, test: Predictions, ood: Predictions) -> float:
        return metrics.aupr(test.score, ood.score, "ood")


class AuprId(OfOod):
    """Average precision, with ID as the positive class."""

    name = "aupr_id"
    label, group, higher_is_better = "ID positive", "AUPR", True

    def compute(self, test: Predictions, ood: Predictions) -> float:
        return metrics.aupr(test.score, ood.score, "id")


class AleatoricAuroc(OfOod):
    """AUROC with the aleatoric value as the score."""

    name = "auroc_aleatoric"
    label, group, higher_is_better = "Aleatoric", "AUROC by score", True

    def compute(self, test: Predictions, ood: Predictions) -> float:
        return math.nan if test.aleatoric is None else metrics.auroc(test.aleatoric, ood.aleatoric)


class EpistemicAuroc(OfOod):
    """AUROC with the epistemic value as the score."""

    name = "auroc_epistemic"
    label, group, higher_is_better = "Epistemic", "AUROC by score", True

    def compute(self, test: Predictions, ood: Predictions) -> float:
        return math.nan if test.epistemic is None else metrics.auroc(test.epistemic, ood.epistemic)


class MaxPAuroc(OfOod):
    """AUROC with 1 − max p as the score."""

    name = "auroc_max_p"
    label, group, higher_is_better = "1 − max p", "AUROC by score", True

    def compute(self, test: Predictions, ood: Predictions) -> float:
        return metrics.auroc(curves.one_minus_max(test.probs), curves.one_minus_max(ood.probs))
