"""The look that all figures share. Their margins are fixed, since a layout engine takes longer than the drawing."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.reporting.wording import flagged

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bench.results.rows import Row

__all__ = [
    "GREY",
    "ID_COLOUR",
    "OOD_COLOUR",
    "WIDTH",
    "canvas",
    "colour_of",
    "kept_labels",
    "line_of",
    "log_scale",
    "panels",
    "row_legend",
    "style_of",
]

# Okabe and Ito's palette and part of Tol's muted one, both made to stay distinct under colour blindness.
ID_COLOUR, OOD_COLOUR, GREY = "#0072b2", "#d55e00", "#8b949e"
_PAPER_COLOURS = {
    "ordinary": "#000000",
    "ensembles": "#009e73",
    "dropout": "#cc79a7",
    "dropout-off": "#882255",
    "edl": "#999933",
    "pn-gen": "#56b4e9",
    "pn-av": "#0072b2",
    "ae-dnn-gen": "#e69f00",
    "ae-dnn-av": "#d55e00",
}
_OTHER_COLOURS = ("#332288", "#44aa99", "#117733", "#aa4499", "#cc6677", "#777777", "#6699cc", "#997700")
_DASHES, _MARKERS = ("--", "-.", ":", (0, (9, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (2, 4)), (0, (9, 2, 1, 2))), "sD^vP<X>"
WIDTH = 10.0


def house_style() -> AbstractContextManager[None]:
    import matplotlib

    style: dict[Any, Any] = {
        **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize"], 8.6),
        **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 7.9),
        **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], ".15"),
        "lines.linewidth": 1.2,
        "lines.markersize": 4.8,
        "font.sans-serif": ["DejaVu Sans"],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        # A fixed place spares measuring every axis to find one.
        "axes.titley": 1.0,
        "legend.frameon": False,
        "xtick.major.size": 3,
        "ytick.major.size": 3,
        # A row's name may hold dollar signs, and must not be read as mathematics.
        "text.parse_math": False,
        # Many venues refuse the default Type 3 fonts. Each face takes long to embed, so nothing is bold.
        "pdf.fonttype": 42,
    }
    return matplotlib.rc_context(style)


def colour_of(row: "Row") -> str:
    """The same in every figure of a comparison."""
    return _PAPER_COLOURS[row.name] if _has_own_colour(row) else _OTHER_COLOURS[row.look % len(_OTHER_COLOURS)]


def style_of(row: "Row") -> dict[str, Any]:
    """Rows that share a colour differ in their dashes and in their markers, up to 56 rows."""
    turn, place = divmod(row.look, len(_OTHER_COLOURS))
    dashes, marker = _DASHES[(turn + place % 3) % len(_DASHES)], _MARKERS[(3 * turn + place) % len(_MARKERS)]
    if _has_own_colour(row):
        dashes, marker = "-", "o"
    return {"color": colour_of(row), "linestyle": dashes, "marker": marker}


def line_of(row: "Row") -> dict[str, Any]:
    return style_of(row) | {"marker": ""}


def panels(
    titles: Sequence[str], across: int, height: float, xlabel: str = "", ylabel: str = "", *, legend_width: float = 0.0
) -> tuple["Figure", list["Axes"]]:
    """A grid of titled axes, each `height` inches high, with room for a legend to its right."""
    from matplotlib import ticker
    from matplotlib.figure import Figure

    lines, gap = math.ceil(len(titles) / across), 0.55
    total = lines * (height + gap) + 0.35
    figure = Figure(figsize=(WIDTH, total))
    inner = (WIDTH - 0.9 - legend_width - (across - 1) * gap) / across
    margins = {"left": 0.7 / WIDTH, "right": 1 - (0.2 + legend_width) / WIDTH, "bottom": 0.55 / total}
    grid = figure.add_gridspec(lines, across, top=1 - 0.35 / total, wspace=gap / inner, hspace=gap / height, **margins)
    every = [figure.add_subplot(grid[index]) for index in range(len(titles))]
    for index, (axes, title) in enumerate(zip(every, titles, strict=True)):
        axes.set_title(title, fontsize="medium")
        axes.set_xlabel(xlabel if index + across >= len(titles) else "")
        axes.set_ylabel(ylabel if index % across == 0 else "")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(ticker.MaxNLocator(3 if inner < 2 else 5, steps=[1, 2, 5, 10]))
    return figure, every


def canvas(height: float) -> tuple["Figure", "Axes"]:
    """One pair of axes that fills the figure, and is not drawn."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), anchor="W")
    axes.set_axis_off()
    return figure, axes


@contextmanager
def kept_labels(axes: "Axes") -> Iterator[None]:
    """Around a call of seaborn, which labels every axis that has no label."""
    labels = axes.get_xlabel(), axes.get_ylabel()
    yield
    axes.set(xlabel=labels[0], ylabel=labels[1])


def log_scale(axes: "Axes", which: str, steps: Sequence[float] = (1,)) -> None:
    """With plain numbers, as mathematical text is switched off."""
    from matplotlib import ticker

    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=5 * len(steps)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def row_legend(figure: "Figure", rows: Iterable["Row"], *, markers: bool = False, selection: str = "") -> None:
    """To the right of the panels, with the rows' flags under `selection`."""
    from matplotlib.lines import Line2D

    rows = list(rows)
    handles = [Line2D([], [], **(style_of(row) | {"linestyle": ""} if markers else line_of(row))) for row in rows]
    size = "small" if len(rows) <= 16 else "x-small"
    # The labels are passed as such, or one that starts with `_` would be dropped.
    labels = [flagged(row, selection) if selection else row.label for row in rows]
    figure.legend(handles, labels, loc="center right", fontsize=size)


def save_figure(figure: "Figure", stem: Path) -> Path:
    """Returns the PNG file."""
    figure.savefig(png := stem.with_name(f"{stem.name}.png"), dpi=150)
    figure.savefig(stem.with_name(f"{stem.name}.pdf"), dpi=200, metadata={"CreationDate": None})
    return png


def _has_own_colour(row: "Row") -> bool:
    return row.name in _PAPER_COLOURS and not row.suffix
