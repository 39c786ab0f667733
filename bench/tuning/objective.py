"""How a trial is judged. It is handed validation predictions alone."""

from dataclasses import dataclass

from bench import metrics
from bench.store.measures import COLLAPSED, is_collapsed
from bench.store.runs import Run

OBJECTIVES = {"auroc": "auroc", "id-only": "nll"}
"""The metric of each."""
SHARE_OF_ORDINARY = 0.95


@dataclass(frozen=True)
class Objective:
    metric: str
    floor: float = 0.0

    @property
    def rule(self) -> str:
        if self.metric == "nll":
            return "the lowest validation NLL, under the selection id-only"
        return f"the highest validation AUROC under the selection paper, at an accuracy of at least {self.floor:.3f}"

    def judge(self, run: Run) -> tuple[dict[str, float], float, str]:
        """The measurements, the merit, and why the trial cannot win, if so."""
        selection = "id-only" if self.metric == "nll" else "paper"
        known = run.predictions(selection, "val")
        accuracy, nll = metrics.accuracy(known.probs, known.labels), metrics.nll(known.probs, known.labels)
        if self.metric == "nll":
            return {"accuracy": accuracy, "nll": nll}, -nll, ""
        auroc = run.merit(selection)
        fault = COLLAPSED if is_collapsed(known) else "below the accuracy floor" * (accuracy < self.floor)
        # Below zero the merit still rises with accuracy, which leads the search out of a collapse.
        return {"accuracy": accuracy, "nll": nll, "auroc": auroc}, accuracy - 2 if fault else auroc, fault


def accuracy_floor(ordinary: Run) -> float:
    """From the selection that trials are judged under, so that Ordinary itself always reaches it."""
    known = ordinary.predictions("paper", "val")
    return SHARE_OF_ORDINARY * metrics.accuracy(known.probs, known.labels)
