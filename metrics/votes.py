"""Metrics against people's votes on each sample, as in CIFAR-10H (Peterson et al., 2019)."""

import math

import numpy as np

from bench import Metric, Predictions


class VoteCorrelation(Metric):
    """Spearman's correlation of the aleatoric value, or else the entropy, with the votes' entropy."""

    name = "votes_correlation"
    label, group, higher_is_better = "Rank correlation", "Human votes", True
    needs = ["votes"]
    limits = (-1, 1)

    def compute(self, test: Predictions) -> float:
        from scipy.stats import entropy, spearmanr

        ours = entropy(test.probs, axis=1) if test.aleatoric is None else test.aleatoric
        # Sorted, so that equal counts of other classes tie exactly.
        theirs = entropy(np.sort(np.asarray(test.votes)), axis=1)
        return float(spearmanr(ours, theirs).statistic) if np.ptp(ours) and np.ptp(theirs) else math.nan


class VoteCrossEntropy(Metric):
    """The mean of −ln p of a random vote."""

    name = "votes_cross_entropy"
    label, group, higher_is_better = "Cross-entropy", "Human votes", False
    needs = ["votes"]
    limits = (0, math.log(1e8))

    def compute(self, test: Predictions) -> float:
        votes = np.asarray(test.votes)
        return float(-np.mean((votes * np.log(test.probs.clip(1e-8))).sum(1) / votes.sum(1)))
