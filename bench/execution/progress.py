"""Shows jobs, epochs and time left: as live bars on a terminal, and as plain lines elsewhere."""

import time
from collections.abc import Sequence
from contextlib import nullcontext

import rich.progress
from rich.console import Console

from bench.common.console import say
from bench.common.words import counted, duration
from bench.planning.estimate import Forecast
from bench.planning.job import Job

_QUIET_SECONDS = 30


class Progress:
    def __init__(self, console: Console, forecast: Forecast, noun: str = "jobs", has_bars: bool = False) -> None:
        self._console, self._forecast, self._noun, self._has_bars = console, forecast, noun, has_bars
        self._count, self._ended = len(forecast.expected), 0
        self._last_line = time.monotonic()
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=24),
            rich.progress.TextColumn("{task.fields[detail]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
        )
        self._overall = self._new_bar(f"All {noun}", 1)
        self._running: dict[str, rich.progress.Task] = {}
        self.shown = self._bars if has_bars else nullcontext()
        """The bars are on the screen while this is entered."""

    def say(self, text: str) -> None:
        say(self._console, text)
        self._last_line = time.monotonic()

    def started(self, job: Job) -> None:
        self._running[job.key] = self._new_bar(f"  {job.title}", job.epochs or None)

    def advanced(self, job: Job, epoch: int) -> None:
        bar = self._running[job.key]
        if not bar.completed and epoch > 1:
            self.say(f"{job.title}: resumes from its checkpoint at epoch {epoch - 1}")
            self._record(job, (epoch - 1) / job.epochs, None)
        self._record(job, epoch / job.epochs, bar.elapsed)
        self._bars.update(bar.id, completed=epoch, detail=f"epoch {epoch}/{job.epochs}")
        if not self._has_bars and time.monotonic() - self._last_line > _QUIET_SECONDS:
            self._line(f"{job.title}: epoch {epoch}/{job.epochs}")

    def finished(self, job: Job) -> None:
        seconds = self._remove_bar(job)
        self._end([job], seconds)
        self._end(job.covers)
        if not self._has_bars:
            self._line(f"{job.title}: {counted(job.epochs, 'epoch') if job.epochs else 'done'} in {duration(seconds)}")

    def retrying(self, job: Job, cause: str) -> None:
        self._remove_bar(job)
        self.say(f"warning: {job.title}: {cause}")

    def gave_up(self, job: Job, message: str, lost: Sequence[Job] = ()) -> None:
        self._remove_bar(job)
        self._end([job, *lost])
        self._line(message)

    def _new_bar(self, title: str, total: int | None) -> rich.progress.Task:
        self._bars.add_task(title, total=total, detail="")
        return self._bars.tasks[-1]

    def _remove_bar(self, job: Job) -> float:
        """Returns the seconds since the job started."""
        bar = self._running.pop(job.key)
        self._bars.remove_task(bar.id)
        return bar.elapsed or 0.0

    def _end(self, jobs: Sequence[Job], seconds: float | None = None) -> None:
        self._ended += len(jobs)
        for job in jobs:
            self._record(job, 1.0, seconds)

    def _record(self, job: Job, share: float, seconds: float | None) -> None:
        self._forecast.record(job.key, share, seconds)
        self._bars.update(self._overall.id, completed=self._forecast.share_done)
        self._bars.update(self._overall.id, detail=f"{self._ended}/{self._count} {self._noun}{self._time_left()}")

    def _time_left(self) -> str:
        if self._ended == self._count or not self._overall.completed or (self._overall.elapsed or 0) < 3:
            return ""
        running = {key: bar.elapsed or 0.0 for key, bar in self._running.items()}
        return f", about {duration(max(1.0, self._forecast.seconds_left(running)))} left"

    def _line(self, text: str) -> None:
        self.say(f"[{self._ended}/{self._count}{self._time_left()}] {text}")
