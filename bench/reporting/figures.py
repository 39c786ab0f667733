"""The look that all figures share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# From Okabe and Ito's palette, which stays distinct under each kind of colour blindness.
ID_COLOUR, OOD_COLOUR = "#0072b2", "#d55e00"


def house_style() -> AbstractContextManager[None]:
    import matplotlib
    import seaborn

    style: dict[Any, Any] = {
        **seaborn.axes_style("ticks"),
        **seaborn.plotting_context("paper", font_scale=0.9),
        "font.sans-serif": ["DejaVu Sans"],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        # A row's name may hold dollar signs, and must not be read as mathematics.
        "text.parse_math": False,
        # Many venues refuse the default Type 3 fonts.
        "pdf.fonttype": 42,
    }
    return matplotlib.rc_context(style)


def save_figure(figure: "Figure", stem: Path) -> None:
    figure.savefig(stem.with_name(f"{stem.name}.png"), dpi=150)
    figure.savefig(stem.with_name(f"{stem.name}.pdf"), metadata={"CreationDate": None})
