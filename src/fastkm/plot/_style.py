"""The label and layout helpers of the plots."""

import math
from typing import Any

from matplotlib.axes import Axes

from .._utils.text import format_value


def format_label(value: Any, max_length: int = 26) -> str:
    """Format and truncate `value`, and escape the dollar signs that would start mathtext."""
    text = format_value(value)
    return (text if len(text) <= max_length else text[: max_length - 1] + "…").replace("$", r"\$")


def prepare_axes(ax: Axes | None, figsize: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """Return `ax`, or the Axes of a new figure, without its top and right spines."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=figsize, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def make_panels(ax: Axes, n_panels: int, per_row: int, padding: tuple[float, float]) -> list[Axes]:
    """Divide `ax` into a grid of insets. `padding` is the (x, y) fraction left empty in each."""
    ax.set_axis_off()
    n_columns, (x_padding, y_padding) = min(per_row, n_panels), padding
    width, height = 1 / n_columns, 1 / math.ceil(n_panels / n_columns)
    panels = []
    for index in range(n_panels):
        row, column = divmod(index, n_columns)
        left, bottom = (column + x_padding / 2) * width, 1 - (row + 1 - y_padding / 2) * height
        bounds = (left, bottom, (1 - x_padding) * width, (1 - y_padding) * height)
        panels.append(prepare_axes(ax.inset_axes(bounds)))
    return panels
