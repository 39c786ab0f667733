"""How often the reliable answers are wrong, where the samples come with their labels."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench import proportions
from bench.common.words import counted, some
from bench.data.own.spellings import respelt
from bench.shipping.bound import Bound
from bench.shipping.runtime import Answer
from bench.shipping.verdicts import Rate


@dataclass(frozen=True)
class Errors:
    labelled: int
    reliable: int
    wrong: int
    """Among the reliable."""
    interval: tuple[float, float]
    """The 95% interval of `wrong / reliable`."""
    summary: str
    warning: str
    """Empty unless the whole interval lies above the bound."""


class ErrorWatch:
    """It keeps a few bytes for each labelled answer."""

    def __init__(self, classes: Sequence[str], bound: Bound | None) -> None:
        self.classes, self.bound = classes, bound
        self._spelt, self._numbers = dict[str, str](), dict[str, int]()
        self._reliable, self._wrong, self._groups = array("b"), array("b"), array("q")

    def add(self, answer: Answer) -> None:
        if not (written := answer.true_label):
            return
        if written not in self._spelt:
            (self._spelt[written],) = respelt([written], self.classes)
        self._reliable.append(answer.verdict == "reliable")
        self._wrong.append(self._spelt[written] != answer.label)
        self._groups.append(
            self._numbers.setdefault(answer.group, len(self._numbers)) if answer.group else -len(self._wrong)
        )

    def result(self) -> Errors | None:
        if not self._wrong:
            return None
        reliable, groups = np.array(self._reliable, bool), np.array(self._groups) if self._numbers else None
        rate = Rate(np.array(self._wrong, bool) & reliable, reliable, groups)
        interval = proportions.interval(rate.hits, reliable, groups) if reliable.any() else (0.0, 1.0)
        summary = f"Of the {counted(len(reliable), 'labelled sample')}, {reliable.mean():.1%} are reliable"
        summary += (
            f", and of those {rate.share} are wrong ({rate.count}; 95% interval {rate.interval})."
            if reliable.any()
            else "."
        )
        summary += f" The bound is {100 * self.bound.max_error:g}%." if self.bound else " This model has no bound."
        if others := sorted(set(self._spelt.values()) - set(self.classes)):
            summary += f" These labels name no class, so any answer to them is wrong: {some(others)}."
        is_over = self.bound and interval[0] > self.bound.max_error
        warning = (
            "the reliable answers are clearly wrong more often than the bound allows. Run and export on data like this."
        )
        return Errors(
            len(reliable), int(reliable.sum()), int(rate.hits.sum()), interval, summary, warning if is_over else ""
        )
