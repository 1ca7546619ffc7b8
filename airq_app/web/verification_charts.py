"""Build the three charts of the verification page: error by lead, forecast against observed, and reliability."""

from collections.abc import Mapping, Sequence
from html import escape
from math import log10

import numpy as np
from numpy.typing import NDArray

from airq_app.web.charts import (
    PlotlyJson,
    build_base_layout,
    build_error_figure,
    get_y_range,
    to_json_numbers,
)
from airq_app.web.page_translator import PageTranslator
from airq_core.domain.forecast import QUANTILES
from airq_core.domain.variables import PUBLISHED, THRESHOLDS, UNITS, Resolution
from airq_core.verification.comparison import Comparison
from airq_core.verification.recent_cases import RecentCases, ReliabilityBin, compute_reliability

# The lead whose forecasts are plotted against the observations: the next day.
SCATTER_LEADS: dict[Resolution, int] = {"daily": 1, "hourly": 24}
# The colour and the marker of each reliability curve.
CURVE_STYLES = (("accent", "circle"), ("model-2", "square"), ("model-5", "diamond"))


def build_lead_figure(
    _: PageTranslator,
    comparisons: Mapping[tuple[int, int], Comparison],
    resolution: Resolution,
    variable: str,
    models: Sequence[str],
) -> PlotlyJson:
    """Build a line of each model's mean absolute error, from the `comparisons` of each first and last lead.

    `models` lists all known models, whose order determines their styles.
    """
    labels = [
        f"+{first}" if resolution == "daily" else _.format_leads(resolution, first, last) for first, last in comparisons
    ]
    case_counts = [_("{count} cases", count=comparison.case_count) for comparison in comparisons.values()]
    errors = {
        model: [entry.scores[model].model["mae"] if model in entry.scores else None for entry in comparisons.values()]
        for model in models
        if any(model in entry.scores for entry in comparisons.values())
    }
    figure = build_error_figure(_, labels, errors, UNITS[variable], models)
    figure["data"].sort(key=lambda trace: trace["name"] == _.format_model(PUBLISHED))  # drawn on top
    for trace in figure["data"]:
        trace |= {"text": case_counts, "hovertemplate": "%{y} (%{text})"}
    _add_x_title(figure["layout"], _("Days ahead") if resolution == "daily" else _("Hours ahead"))
    return figure


def build_scatter_figure(
    _: PageTranslator, cases: RecentCases | None, resolution: Resolution, variable: str
) -> PlotlyJson:
    """Plot the median of each of `cases` at SCATTER_LEADS against its observation, beside the line of equality."""
    layout = _build_layout(_("Observed"), f"{_('Forecast')} {UNITS[variable]}")
    is_plotted = cases.leads == SCATTER_LEADS[resolution] if cases else np.zeros(0, bool)
    if cases is None or not is_plotted.any():
        return _build_empty_figure(layout, _("No stored forecast has been observed yet."))
    observed = cases.observed[is_plotted]
    low, median, high = cases.quantiles[is_plotted].T
    times = np.datetime_as_string(cases.valid_at[is_plotted], "D" if resolution == "daily" else "m")
    labels = np.array(
        [f"{_.format_place(city)} {time}" for city, time in zip(cases.cities[is_plotted], times, strict=True)]
    )
    is_missed = (observed < low) | (observed > high)
    groups = [
        (~is_missed, _("In the 80% range") if np.isfinite(low).any() else _("Forecast"), *CURVE_STYLES[0]),
        (is_missed, _("Outside it"), "model-6", "x"),
    ]
    axis_range = get_y_range(float(max(observed.max(), median.max())))
    traces = [
        {
            "x": to_json_numbers(observed[mask]),
            "y": to_json_numbers(median[mask]),
            "text": [escape(label) for label in labels[mask]],
            "name": f"{name} ({mask.sum():,})",
            "mode": "markers",
            "marker": {"color": f"var(--{colour})", "symbol": symbol, "size": 6, "opacity": 0.65},
            "hovertemplate": f"%{{text}}<br>{_('Observed')} %{{x}} · {_('Forecast')} %{{y}}<extra></extra>",
        }
        for mask, name, colour, symbol in groups
        if mask.any()
    ]
    _add_equality_line(layout, axis_range)
    _add_period(layout, cases.valid_at[is_plotted])
    return {"data": traces, "layout": layout}


def build_reliability_figure(_: PageTranslator, cases: RecentCases | None, variable: str) -> PlotlyJson:
    """Plot how often events happened against their stated probability.

    The events are those of exceeding each of THRESHOLDS for the daily AQI, and otherwise of being below a quantile.
    """
    layout = _build_layout(_("Stated chance"), _("How often it happened"))
    curves = _compute_reliability_curves(_, cases, variable) if cases else {}
    if cases is None or not any(curves.values()):
        return _build_empty_figure(layout, _("Too few stated chances have been observed yet."))
    traces = [
        {
            "x": to_json_numbers([entry.stated for entry in bins]),
            "y": to_json_numbers([entry.observed for entry in bins]),
            "text": [_("{count} cases", count=entry.case_count) for entry in bins],
            "name": name,
            "mode": "lines+markers",
            "cliponaxis": False,
            "line": {"color": f"var(--{colour})", "width": 2},
            "marker": {
                "symbol": symbol,
                "size": [round(2 + 4 * log10(entry.case_count)) for entry in bins],
                "opacity": 1,
            },
            "hovertemplate": "%{x} → %{y} (%{text})",
        }
        for (name, bins), (colour, symbol) in zip(curves.items(), CURVE_STYLES, strict=False)
    ]
    for axis in ("xaxis", "yaxis"):
        layout[axis] |= {"tickformat": ".0%", "dtick": 0.25}
    _add_equality_line(layout, [0, 1.04])
    _add_period(layout, cases.valid_at)
    return {"data": traces, "layout": layout}


def _compute_reliability_curves(
    _: PageTranslator, cases: RecentCases, variable: str
) -> dict[str, list[ReliabilityBin]]:
    """Return the bins of each curve of `build_reliability_figure`, by its name."""
    if variable == "aqi" and np.isfinite(cases.exceedance).any():
        return {
            f"AQI > {threshold}": compute_reliability(probabilities, cases.observed > threshold)
            for threshold, probabilities in zip(THRESHOLDS, cases.exceedance.T, strict=True)
        }
    has_interval = np.isfinite(cases.quantiles).all(axis=1, keepdims=True)
    probabilities = np.where(has_interval, QUANTILES, np.nan)
    is_below = cases.observed[:, None] <= cases.quantiles
    return {
        _("At or below the lower end, the forecast and the upper end"): compute_reliability(
            probabilities.ravel(), is_below.ravel()
        )
    }


def _build_layout(x_title: str, y_title: str) -> PlotlyJson:
    """Build the layout of a chart of points, with both axes titled."""
    layout = build_base_layout(y_title) | {"hovermode": "closest"}
    _add_x_title(layout, x_title)
    return layout


def _add_x_title(layout: PlotlyJson, title: str) -> None:
    """Put `title` between the x axis of `layout` and its legend."""
    layout["xaxis"]["title"] = {"text": title, "standoff": 6, "font": {"size": 12}}
    layout["margin"]["b"] = 84


def _build_empty_figure(layout: PlotlyJson, text: str) -> PlotlyJson:
    """Build a figure that shows only `text`."""
    annotation = {"text": text, "xref": "paper", "yref": "paper", "showarrow": False}
    hidden = {"xaxis": {"visible": False}, "yaxis": {"visible": False}, "title": {"text": ""}}
    return {"data": [], "layout": layout | hidden | {"annotations": [annotation]}}


def _add_equality_line(layout: PlotlyJson, axis_range: list[float]) -> None:
    """Give both axes of `layout` the range `axis_range`, and draw the line on which a perfect forecast lies."""
    start, end = axis_range
    line = {"color": "var(--edge)", "width": 1, "dash": "dash"}
    layout["shapes"] = [
        {"type": "line", "x0": start, "y0": start, "x1": end, "y1": end, "line": line, "layer": "below"}
    ]
    for axis in ("xaxis", "yaxis"):
        layout[axis] |= {"range": axis_range, "showgrid": True, "zeroline": False}


def _add_period(layout: PlotlyJson, times: NDArray) -> None:
    """Write the first and last date among the datetime64 `times` in the top right corner of `layout`."""
    first, last = np.datetime_as_string([times.min(), times.max()], "D")
    position = {"xref": "paper", "yref": "paper", "x": 1, "y": 1, "xanchor": "right", "yanchor": "bottom", "yshift": 4}
    layout["annotations"] = [{"text": f"{first} – {last}", "showarrow": False, "font": {"size": 11}} | position]
