"""Build the Plotly figures of a city's page: the hourly forecast, and every observed day."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from airq_app.web.charts import (
    DAY_MILLISECONDS,
    PlotlyJson,
    build_base_layout,
    build_date_axis,
    build_level_bands,
    get_model_style,
    get_y_range,
    to_json_numbers,
)
from airq_app.web.page_translator import PageTranslator
from airq_core.clock import HOUR
from airq_core.domain.variables import UNITS, VARIABLES
from airq_core.store.issues import Issue

HOUR_MILLISECONDS = 3_600_000


def build_forecast_figure(
    _: PageTranslator,
    variable: str,
    observed: tuple[list[datetime], NDArray],
    issue: Issue | None,
    previous_issue: Issue | None,
    members: Mapping[str, Issue],
    models: Sequence[str],
) -> PlotlyJson:
    """Build the hourly chart of `variable`: the observations and, if there is an `issue`, its forecast and 80% range.

    Args:
        observed: Consecutive hours, which span the x axis, and their values [time, variable].
        members: The members' issues from the same origin, by model.
        models: All known models. A model's index in it determines its line style.
    """
    hours, observed_values = observed
    traces = _build_forecast_traces(_, variable, issue, previous_issue, members, models) if issue else []
    style = {"mode": "lines+markers", "line": {"color": "var(--ink)", "width": 1.6}, "marker": {"size": 3.5}}
    traces.append(_build_hourly_trace(hours[0], observed_values[:, VARIABLES.index(variable)], _("Observed"), **style))

    layout = build_base_layout(UNITS[variable] or "AQI")
    layout["shapes"] = build_level_bands() if variable == "aqi" else []
    layout["annotations"] = []
    if issue:
        _add_origin_marker(_, layout, issue.origin)
    visible_traces = [trace for trace in traces if trace.get("visible") != "legendonly"]
    max_value = max((value for trace in visible_traces for value in trace["y"] if value is not None), default=0)
    layout["yaxis"]["range"] = get_y_range(max_value)
    layout["legend"]["traceorder"] = "reversed"
    layout["xaxis"] |= build_date_axis(_) | {
        "range": [str(hours[0]), str(hours[-1])],
        "dtick": DAY_MILLISECONDS,
        "showgrid": True,
        "hoverformat": "%Y-%m-%d %H:%M",
        "ticklabelmode": "period",
    }
    return {"data": traces, "layout": layout}


def build_daily_history_figure(_: PageTranslator, variable: str, days: pd.DataFrame) -> PlotlyJson:
    """Build a zoomable chart of the column `variable` of `days`, which is indexed by consecutive dates."""
    values = days[variable]
    trace = {
        "x0": str(days.index[0]),
        "dx": DAY_MILLISECONDS,
        "y": to_json_numbers(values),
        "name": _("Observed"),
        "mode": "lines+markers",
        "line": {"color": "var(--accent)", "width": 1},
        "marker": {"size": 2.5},
    }
    layout = build_base_layout(UNITS[variable] or "AQI")
    layout |= {"shapes": build_level_bands() if variable == "aqi" else [], "showlegend": False}
    layout["yaxis"]["range"] = get_y_range(values.fillna(0).max())
    layout["xaxis"] |= {"type": "date", "fixedrange": False, "tickformat": "%Y-%m-%d", "hoverformat": "%Y-%m-%d"}
    return {"data": [trace], "layout": layout}


def _build_forecast_traces(
    _: PageTranslator,
    variable: str,
    issue: Issue,
    previous_issue: Issue | None,
    members: Mapping[str, Issue],
    models: Sequence[str],
) -> list[PlotlyJson]:
    """Build the traces of `variable` in drawing order: the 80% band, the members, the previous issue and `issue`."""
    variable_index = VARIABLES.index(variable)
    traces = []

    def add_trace(source: Issue, name: str, field: str = "value", **style: Any) -> None:
        """Append a line for the array `field` of the forecast of `source`, unless all its values are missing."""
        values = getattr(source.forecast, field)[0, 0, :, variable_index]
        if np.isfinite(values).any():
            traces.append(_build_hourly_trace(source.origin + HOUR, values, name, **style))

    band_style = {"line": {"width": 0, "color": "var(--band)"}, "legendgroup": "band", "showlegend": False}
    add_trace(issue, _("Upper end"), "q90", **band_style)
    add_trace(issue, _("Lower end"), "q10", fill="tonexty", fillcolor="var(--band)", **band_style)
    if traces:
        # An empty trace gives the band its legend entry.
        swatch = {"width": 10, "color": "var(--band)"}
        traces.append(_build_hourly_trace(issue.origin, [np.nan], _("80% range"), line=swatch, legendgroup="band"))
    for model, member in members.items():
        line = get_model_style(model, models)["line"] | {"width": 1.2}
        add_trace(member, _.format_model(model), line=line, visible="legendonly" if model == "persistence" else True)
    if previous_issue:
        line = {"color": "var(--muted)", "width": 1.2}
        add_trace(previous_issue, _("Previous issue"), line=line, visible="legendonly")
    line = {"color": "var(--accent)", "width": 3, "dash": "dash" if issue.fallback else "solid"}
    add_trace(issue, _("Fallback forecast") if issue.fallback else _("Forecast"), line=line)
    return traces


def _add_origin_marker(_: PageTranslator, layout: PlotlyJson, origin: datetime) -> None:
    """Add a labelled vertical line at `origin` to the shapes and annotations of `layout`."""
    x = str(origin)
    line = {"color": "var(--muted)", "width": 1}
    layout["shapes"].append({"type": "line", "line": line, "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1})
    position = {"x": x, "y": 1, "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
    label = _("Forecast from {time}", time=_.format_time(origin))
    layout["annotations"].append({"text": label, "showarrow": False} | position)


def _build_hourly_trace(start: datetime, values: ArrayLike, name: str, **style: Any) -> PlotlyJson:
    """Build a line trace of `values` [hour], the first of which is at `start`."""
    trace = {"x0": str(start), "dx": HOUR_MILLISECONDS, "y": to_json_numbers(values), "name": name, "mode": "lines"}
    return trace | style
