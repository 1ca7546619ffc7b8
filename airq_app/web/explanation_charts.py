"""Build the charts of contributions, analogs and scenarios."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from airq_app.web.charts import (
    PlotlyJson,
    build_bar_trace,
    build_base_layout,
    build_date_axis,
    build_level_bands,
    build_line_trace,
    get_y_range,
)
from airq_app.web.page_translator import PageTranslator
from airq_core.clock import DAY
from airq_core.domain.contributions import FACTORS, Contributions
from airq_core.domain.variables import UNITS, VARIABLES
from airq_core.forecasting.analogs import OUTCOME_DAYS, Analog
from airq_core.forecasting.explanation import FACTOR_LABELS
from airq_core.forecasting.scenario_comparison import ScenarioComparison

# By factor: the style sheet's variable.
FACTOR_COLOURS = {
    "baseline": "line",
    "local": "model-3",
    "upwind": "model-6",
    "weather": "accent",
    "guidance": "model-1",
    "dust": "model-2",
    "other": "model-0",
}
ANALOG_STYLES = (("model-6", "solid"), ("model-1", "dash"), ("model-3", "dot"))


def build_contribution_figures(_: PageTranslator, contributions: Contributions) -> dict[str, PlotlyJson]:
    """Build, by variable, a chart of each day's stacked contributions and their sum. The AQI comes first."""
    figures = {}
    for variable in sorted(VARIABLES, key=lambda name: name != "aqi"):
        values = contributions.values[:, VARIABLES.index(variable)]
        if np.isnan(values).all():
            continue
        decimals = 2 if variable == "co" else 0
        traces = [
            build_bar_trace(
                contributions.days,
                values[:, FACTORS.index(factor)].round(decimals),
                _.render(FACTOR_LABELS[factor]),
                FACTOR_COLOURS[factor],
            )
            for factor in contributions.list_active_factors(variable)
        ]
        totals = values.sum(axis=-1).round(decimals)
        traces.append(build_line_trace(contributions.days, totals, _("Forecast"), "ink", mode="lines+markers"))
        layout = build_base_layout(UNITS[variable] or "AQI")
        layout["barmode"] = "relative"
        layout["xaxis"] |= build_date_axis(_)
        layout["yaxis"] |= {"zeroline": True, "zerolinecolor": "var(--muted)"}
        figures[variable] = {"data": traces, "layout": layout}
    return figures


def build_analog_figure(
    _: PageTranslator, analogs: Sequence[Analog], today: datetime, forecast_aqi: NDArray
) -> PlotlyJson:
    """Build a chart of the [day] `forecast_aqi` from `today`, with each analog's observed AQI moved onto those days."""
    days = [today + lead * DAY for lead in range(-1, OUTCOME_DAYS)]
    traces = [build_line_trace(days[1:], forecast_aqi[:OUTCOME_DAYS], _("Forecast"), mode="lines+markers")]
    for analog, (colour, dash) in zip(analogs, ANALOG_STYLES, strict=False):
        trace = build_line_trace(
            days,
            np.array([analog.previous_aqi, *analog.aqi], float),
            _("From {date:%Y-%m-%d}", date=analog.start),
            colour,
        )
        trace["line"]["dash"] = dash
        traces.append(trace)
    return _build_aqi_figure(_, traces)


def build_scenario_figure(_: PageTranslator, comparison: ScenarioComparison) -> PlotlyJson:
    """Build a chart of the mean daily AQI as issued and under the scenario."""
    issued = build_line_trace(comparison.days, comparison.issued.mean_aqi, _("As issued"), mode="lines+markers")
    altered = build_line_trace(
        comparison.days, comparison.altered.mean_aqi, _("Scenario"), "model-6", mode="lines+markers"
    )
    altered["line"] |= {"dash": "dash", "width": issued["line"]["width"]}
    return _build_aqi_figure(_, [issued, altered])


def _build_aqi_figure(_: PageTranslator, traces: list[PlotlyJson]) -> PlotlyJson:
    """Put daily AQI `traces` on a date axis, over the bands of the levels."""
    layout = build_base_layout("AQI")
    layout["shapes"] = build_level_bands()
    layout["xaxis"] |= build_date_axis(_)
    layout["yaxis"]["range"] = get_y_range(max(value or 0 for trace in traces for value in trace["y"]))
    return {"data": traces, "layout": layout}
