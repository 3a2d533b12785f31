"""What all figures share: their size, type and colours, and the handling of users' text."""

import io
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import accumulate
from typing import Any, ParamSpec

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.ticker import FuncFormatter

from crossbrain.core.errors import InputError, unknown
from crossbrain.core.names import as_list

WIDTH = 6.7  # inches; two columns of a journal
SMALL = 8.5  # points
GREY, PALE = "#55616b", "#e4e7ea"
# Okabe and Ito's colours. Series differ in their markers too, so that none depends on colour alone.
BLUE, ORANGE, RED = "#0072B2", "#E69F00", "#D55E00"
COLOURS = BLUE, ORANGE, "#009E73", "#CC79A7", RED, "#56B4E9", "#000000"
MARKERS = "os^DvPX"

Look = dict[str, Any]  # keywords for matplotlib
DASHES: Look = {"color": GREY, "linestyle": "--", "linewidth": 1}

_RC: Look = {
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.2,
    "image.interpolation": "none",
    "text.parse_math": False,
    "savefig.dpi": 160,
    "svg.fonttype": "none",
    "svg.hashsalt": "crossbrain",
    "pdf.fonttype": 42,
}
_SOURCES = {
    "Result": "cb.evaluate or cb.load_result",
    "MapResult": "cb.searchlight, cb.isc or cb.load_maps",
    "GridResult": "cb.evaluate_grid or cb.load_grid",
    "Encoder": "cb.Encoder(...).fit",
    "Saliency": "cb.evaluate(..., saliency=True).saliency",
    "Patterns": "decoder.patterns(study)",
    "Alignment": "cb.align_study",
}
_POINTS_FOR_NAME = 9.5

Arguments = ParamSpec("Arguments")


@contextmanager
def _style() -> Iterator[None]:
    with matplotlib.style.context(["default", _RC]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser draws the text, with its own fonts
        yield


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure that shows itself in a notebook without pyplot, and is saved with its text as text."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with _style():
            super().savefig(*args, **options)

    def to_svg(self) -> str:
        svg, canvas, dpi = io.StringIO(), self.canvas, self.dpi
        try:
            with _style():  # `savefig` would draw twice, the first time only to lay the figure out
                self.dpi = _RC["savefig.dpi"]
                FigureCanvasSVG(self).print_svg(svg, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        finally:
            self.set_canvas(canvas)
            self.dpi = dpi
        return svg.getvalue()

    _repr_svg_ = to_svg


def styled(plot: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Draw in the report's style, whatever the caller's matplotlib settings are, and leave those alone.

    The first argument is checked against its annotation, as there are many kinds of result to mix up.
    """
    first, kind = next(iter(plot.__annotations__.items()))

    @wraps(plot)
    def in_style(*args: Arguments.args, **options: Arguments.kwargs) -> Figure:
        check_kind(args[0] if args else options.get(first), kind)
        with _style():
            return plot(*args, **options)

    return in_style


def check_kind(given: object, kind: Any) -> None:
    if (source := _SOURCES.get(getattr(kind, "__name__", ""))) and not isinstance(given, kind):
        raise InputError(f"Expected the {kind.__name__} that {source} gives, but got a {type(given).__name__}.")


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def short(name: object, most: int = 24) -> str:
    """One line of about `most` letters. It loses its middle, as long names tend to differ at their ends."""
    # SVG is XML, which cannot hold control characters.
    text = "".join(" " if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" else c for c in str(name))
    widths = [1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text]
    if sum(widths) <= most:
        return text
    head = sum(width <= most // 2 for width in accumulate(widths))
    tail = sum(width <= (most - 1) // 2 for width in accumulate(reversed(widths)))
    return f"{text[:head]}…{text[len(text) - tail :]}"


def name_ticks(axes: Axes, axis: str, names: Sequence[object], inches: float, most: int = 24) -> None:
    """Names at 0, 1, ... along an axis that is `inches` long: every one if they fit, else at even steps."""
    titles, room = [short(name, most) for name in names], 72 * inches / len(names)
    step = -int(-_POINTS_FOR_NAME // room)
    look: Look = {} if room > 12 else {"fontsize": 7.5}
    if axis == "x" and 5.2 * max(map(len, titles)) + 3 > room * step:
        look |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if room > 16 else {"rotation": 90}
    getattr(axes, f"{axis}axis").set_ticks(range(0, len(titles), step), titles[::step], **look)


def percent(share: float, _: object = None) -> str:
    return f"{100 * round(share, 9):.4g}%".replace("-", "−")


def percent_axis(axis: Any) -> None:
    axis.set_major_formatter(percent)


def ceiling(shares: np.ndarray) -> float:
    """The top of a scale of shares: 1, unless that would leave all of them pale."""
    high = np.nanquantile(shares, 0.999)
    return next(top for top in (0.05, 0.1, 0.25, 0.5, 1.0) if high <= top or top == 1)


def percent_bar(figure: Figure, image: Any, label: str, **options: Any) -> None:
    options["extend"] = "max" if image.get_array().max() > image.norm.vmax + 1e-6 else "neither"
    figure.colorbar(image, format=FuncFormatter(percent), label=label, **options).outline.set_visible(False)


def top_legend(figure: Figure, axes: Axes, most_across: int = 4) -> None:
    handles, labels = axes.get_legend_handles_labels()
    lines = -(-len(labels) // most_across)
    figure.legend(handles, labels, loc="outside upper center", ncols=-(-len(labels) // lines))


def chosen(what: str, wanted: Any, known: Sequence[Any], most: int) -> list[int]:
    """The positions of the classes or subjects that were asked for; by default, of the first few."""
    if wanted is None:
        return list(range(min(most, len(known))))
    texts = [str(name) for name in known]
    for name in as_list(wanted) or [wanted]:
        if str(name) not in texts:
            raise unknown(what, name, texts)
    return [texts.index(str(name)) for name in as_list(wanted)]
