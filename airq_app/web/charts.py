"""Build Plotly figures as plain JSON. `page.js` replaces each `var(--name)` with the style sheet's value."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from airq_app.web.page_translator import PageTranslator
from airq_core.aqi.levels import LEVELS
from airq_core.domain.variables import PUBLISHED

PlotlyJson = dict[str, Any]

DAY_MILLISECONDS = 86_400_000
Y_AXIS_HEADROOM = 1.08
LEVEL_BAND_OPACITY = 0.09
# Models differ in dash and marker as well as in colour, for readers who cannot distinguish the colours.
DASHES = ("dot", "dash", "dashdot", "longdash", "longdashdot", "2px,5px", "9px,2px")
MARKERS = ("x-thin-open", "square", "diamond", "triangle-up", "triangle-down", "cross", "star")


def build_error_figure(
    _: PageTranslator,
    lead_labels: Sequence[str],
    errors: Mapping[str, Sequence[float | None]],
    unit: str,
    models: Sequence[str],
) -> PlotlyJson:
    """Build a chart with a line for each model in `errors`, which holds a mean absolute error for each lead label."""
    traces = [
        {"x": list(lead_labels), "y": to_json_numbers(values), "name": _.format_model(model), "mode": "lines+markers"}
        | get_model_style(model, models)
        for model, values in errors.items()
    ]
    layout = build_base_layout(unit or "AQI")
    layout["xaxis"]["type"] = "category"
    layout["yaxis"]["rangemode"] = "tozero"
    return {"data": traces, "layout": layout}


def get_model_style(model: str, models: Sequence[str]) -> dict[str, PlotlyJson]:
    """Return the line and marker style of `model`, chosen by its index in `models` so that all charts agree.

    Once the colours run out, they repeat with different dashes and markers.
    """
    if model == PUBLISHED:
        return {"line": {"color": "var(--accent)", "width": 3}, "marker": {"size": 8}}
    model_index = [name for name in models if name != PUBLISHED].index(model)
    cycle, colour_index = divmod(model_index, len(DASHES))
    pattern_index = (colour_index + cycle) % len(DASHES)
    colour = f"var(--model-{colour_index})"
    return {
        "line": {"color": colour, "width": 1.6, "dash": DASHES[pattern_index]},
        "marker": {"symbol": MARKERS[pattern_index], "size": 7, "line": {"width": 1, "color": colour}},
    }


def to_json_numbers(values: Any, decimals: int = 2) -> list[float | None]:
    """Round `values` to `decimals`, and replace NaN by None."""
    return [None if isnan(value) else value for value in np.asarray(values, float).round(decimals).tolist()]


def get_y_range(max_value: float) -> list[float]:
    """Return a y-axis range from 0 to `max_value` × `Y_AXIS_HEADROOM`, or to 1 if `max_value` is 0."""
    return [0, max_value * Y_AXIS_HEADROOM or 1]


def build_line_trace(x: Sequence[Any], y: ArrayLike, name: str, colour: str = "accent", **style: Any) -> PlotlyJson:
    """Build a line. `colour` names a variable of the style sheet: ink for observations, accent for the forecast."""
    line = {"color": f"var(--{colour})", "width": 2.5 if colour == "accent" else 1.6}
    return {"x": _to_json_labels(x), "y": to_json_numbers(y), "name": name, "mode": "lines", "line": line} | style


def build_band_trace(x: Sequence[Any], low: ArrayLike, high: ArrayLike, name: str) -> PlotlyJson:
    """Build the shaded area between `low` and `high`. Points at which either is NaN are left out."""
    bounds = np.array([low, high], float)
    is_known = np.isfinite(bounds).all(axis=0)
    labels = [label for label, known in zip(_to_json_labels(x), is_known, strict=True) if known]
    outline = [*bounds[0, is_known], *bounds[1, is_known][::-1]]
    style = {"mode": "none", "fill": "toself", "fillcolor": "var(--band)", "hoverinfo": "skip"}
    return {"x": labels + labels[::-1], "y": to_json_numbers(outline), "name": name} | style


def build_bar_trace(x: Sequence[Any], y: ArrayLike, name: str, colour: str = "accent", **style: Any) -> PlotlyJson:
    """Build bars in the style sheet's `colour`. The layout's `barmode` "relative" stacks several such traces."""
    marker = {"color": f"var(--{colour})"}
    return {"type": "bar", "x": _to_json_labels(x), "y": to_json_numbers(y), "name": name, "marker": marker} | style


def build_date_axis(_: PageTranslator) -> PlotlyJson:
    """Build the settings of an x axis whose ticks are days, in the page's language."""
    return {"type": "date", "hoverformat": "%Y-%m-%d", "tickformat": "%-m/%-d" if _.language == "zh" else "%-d %b"}


def build_level_bands() -> list[PlotlyJson]:
    """Build the shapes that show the AQI levels: a faint band behind the data, and a strip on the right edge."""
    base = {"type": "rect", "xref": "paper", "line": {"width": 0}}
    band = {"x0": 0, "x1": 1, "layer": "below", "opacity": LEVEL_BAND_OPACITY}
    strip = {"xsizemode": "pixel", "xanchor": 1, "x0": 3, "x1": 9}
    lower_bounds = [0, *(level.max_aqi for level in LEVELS[:-1])]
    return [
        base | geometry | {"y0": low, "y1": level.max_aqi, "fillcolor": level.colour}
        for low, level in zip(lower_bounds, LEVELS, strict=True)
        for geometry in (band, strip)
    ]


def build_base_layout(unit: str) -> PlotlyJson:
    """Build the layout that all charts share, with `unit` as the title in the top left corner."""
    axis = {"fixedrange": True, "gridcolor": "var(--line)", "linecolor": "var(--line)", "automargin": True}
    top_left = {"xref": "container", "x": 0, "yref": "container", "y": 1, "yanchor": "top", "pad": {"t": 5, "l": 2}}
    return {
        "title": {"text": unit, "font": {"size": 12}} | top_left,
        "margin": {"l": 34, "r": 16, "t": 26, "b": 24},
        "font": {"family": "var(--font)", "size": 12, "color": "var(--muted)"},
        "paper_bgcolor": "var(--card)",
        "plot_bgcolor": "var(--card)",
        "hovermode": "x unified",
        "hoverlabel": {"bgcolor": "var(--card)", "bordercolor": "var(--line)", "font": {"color": "var(--ink)"}},
        "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom", "x": 0},
        "showlegend": True,
        "xaxis": axis | {"showgrid": False},
        "yaxis": axis | {"zeroline": False},
    }


def _to_json_labels(values: Sequence[Any]) -> list[Any]:
    """Convert the datetimes among `values` to text."""
    return [str(value) if isinstance(value, datetime) else value for value in values]
