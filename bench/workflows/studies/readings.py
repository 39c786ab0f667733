"""What a study reads off its runs, as a long table, and the means that its page shows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.core.roles import Role
from bench.reporting import wording
from bench.results.comparisons import Comparison
from bench.results.rows import Row
from bench.results.runs import Run, Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = ("aleatoric", "epistemic")


class StudyTable:
    def __init__(self) -> None:
        self.lines: list[dict[str, Any]] = []

    def add(
        self, part: str, level: float, row: Row, read: Callable[[Run], Mapping[str, float]], method: str = ""
    ) -> None:
        """A seed that is not done gets one line that says so."""
        for run in row.runs:
            assert isinstance(run, Run)
            place = {"part": part, "level": level, "method": method or row.name, "seed": run.spec.seed}
            outcome = {"status": run.status.value, "note": run.reason}
            values = read(run) if run.status == Status.DONE else {"": np.nan}
            self.lines += [{**place, "metric": metric, "value": value, **outcome} for metric, value in values.items()]

    def seeds(self, part: str, method: str, metric: str, level: float) -> dict[int, float]:
        wanted = {"part": part, "method": method, "metric": metric, "level": level}.items()
        lines = (line for line in self.lines if wanted <= line.items())
        return {line["seed"]: line["value"] for line in lines if not np.isnan(line["value"])}

    def values(self, part: str, method: str, metric: str, level: float) -> list[float]:
        return list(self.seeds(part, method, metric, level).values())

    def summary(self, part: str, method: str, metric: str, level: float) -> str:
        return wording.mean_and_std(self.values(part, method, metric, level))

    def plot(self, axes: "Axes", part: str, method: str, metric: str, levels: Sequence[float], **style: Any) -> None:
        """The mean over seeds, in a band from the lowest seed to the highest."""
        found = [self.values(part, method, metric, level) or [np.nan] for level in levels]
        axes.plot(levels, [np.mean(each) for each in found], markersize=3, **style)
        low, high = ([pick(each) for each in found] for pick in (min, max))
        axes.fill_between(levels, low, high, color=style["color"], alpha=0.13, linewidth=0)


def mean_uncertainties(
    run: Run, selection: str, roles: Sequence[Role] = (Role.TEST,), prefix: str = ""
) -> dict[str, float]:
    """Over the samples of all these sets together. NaN for a kind that the method does not have."""
    sets = [run.predictions(selection, role) for role in roles]
    found = {kind: [getattr(each, kind) for each in sets] for kind in KINDS}
    return {prefix + kind: np.nan if v[0] is None else float(np.concatenate(v).mean()) for kind, v in found.items()}


def rank_correlation(first: np.ndarray | None, second: np.ndarray | None) -> float:
    """Spearman's; NaN where either side is absent or constant."""
    from scipy.stats import spearmanr

    if first is None or second is None or np.ptp(first) == 0 or np.ptp(second) == 0:
        return np.nan
    return float(spearmanr(first, second).statistic)


def absences(comparisons: Iterable[Comparison]) -> list[str]:
    return [f"{each.name}: {note}" for each in comparisons for note in wording.absent_seeds(each.rows)]
