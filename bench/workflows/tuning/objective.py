"""How a trial is judged. It is handed validation predictions alone."""

from dataclasses import dataclass, replace

from bench import metrics
from bench.core.roles import Role, Selection
from bench.results.measures import collapse_of
from bench.results.runs import Run, Status

OBJECTIVES = {"auroc": "auroc", "id-only": "nll"}
"""The metric of each objective."""
SHARE_OF_ORDINARY = 0.95


@dataclass(frozen=True)
class Objective:
    metric: str
    floor: float = 0.0
    lead: Selection = Selection.PAPER
    """The selection that leads the grid's report. AUROC is tuned under it, so on the very networks that are shown."""

    @property
    def rule(self) -> str:
        """These words are part of a search's key."""
        if self.metric == "nll":
            return "the lowest validation NLL, under the selection id-only"
        floor = f"at an accuracy of at least {self.floor:.3f}"
        return f"the highest validation AUROC under the selection {self.lead}, {floor}"

    def judge(self, run: Run) -> tuple[dict[str, float], float | None, str]:
        """The measurements, the objective's value, and why the trial cannot win, if so."""
        if run.status != Status.DONE:
            return {}, None, f"failed: {run.reason}"
        selection = Selection.ID_ONLY if self.metric == "nll" else self.lead
        known = run.predictions(selection, Role.VAL)
        accuracy, nll = metrics.accuracy(known.probs, known.labels), metrics.nll(known.probs, known.labels)
        if self.metric == "nll":
            return {"accuracy": accuracy, "nll": nll}, -nll, ""
        auroc = metrics.auroc(known.score, run.predictions(selection, Role.VAL_OOD).score)
        fault = collapse_of(known) or ("below the accuracy floor" if accuracy < self.floor else "")
        # Below zero the value still rises with accuracy, which leads the search out of a collapse.
        return {"accuracy": accuracy, "nll": nll, "auroc": auroc}, accuracy - 2 if fault else auroc, fault

    def with_floor_of(self, ordinary: Run) -> "Objective":
        """From the selection that trials are judged under, so that Ordinary itself always reaches it."""
        known = ordinary.predictions(self.lead, Role.VAL)
        return replace(self, floor=SHARE_OF_ORDINARY * metrics.accuracy(known.probs, known.labels))
