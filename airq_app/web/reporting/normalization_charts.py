"""Chart a weather-normalized series, and the parts of a period's change."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from airq_app.web.charts import PlotlyJson, build_bar_trace, build_base_layout, build_date_axis, build_line_trace
from airq_app.web.page_translator import PageTranslator
from airq_app.web.reporting.traces import build_point_trace
from airq_core.assessment.change import ChangeSplit, Period
from airq_core.assessment.normalization import NormalizedSeries
from airq_core.clock import DAY

RUNNING_MEAN_DAYS = 30
RUNNING_MEAN_STEP_DAYS = 3
DAILY_MARGIN = 28 * DAY  # drawn on each side of the period


def build_series_figures(
    _: PageTranslator, series: NormalizedSeries, period: Period, unit: str
) -> dict[str, PlotlyJson]:
    """Chart the observed and normalized values: as running means of the "record", and as "days" around `period`."""
    table = pd.DataFrame({"observed": series.observed, "normalized": series.normalized})
    running_means = table.rolling(RUNNING_MEAN_DAYS, min_periods=RUNNING_MEAN_DAYS // 2, center=True).mean()
    record_figure = _build_series_figure(_, running_means[::RUNNING_MEAN_STEP_DAYS], period, unit)
    record_figure["layout"]["xaxis"]["tickformat"] = "%Y-%m"
    days = table.loc[period.first - DAILY_MARGIN : period.last + DAILY_MARGIN]
    return {"record": record_figure, "days": _build_series_figure(_, days, period, unit)}


def build_split_figure(_: PageTranslator, labels: Sequence[str], splits: Sequence[ChangeSplit]) -> PlotlyJson:
    """Chart the observed change and its two parts in percent, with one group of marks for each of `labels`."""
    bounds = np.array([(split.rest_low, split.rest, split.rest_high) for split in splits])
    traces = [
        build_bar_trace(labels, [split.total for split in splits], _("Observed change"), "muted"),
        build_bar_trace(labels, [split.weather for split in splits], _("Due to weather"), "model-2"),
        build_point_trace(labels, bounds, _("The rest, with its 95% interval")),
    ]
    layout: PlotlyJson = build_base_layout("%") | {"bargap": 0.45}
    layout["xaxis"]["type"] = "category"
    layout["yaxis"] |= {"zeroline": True, "zerolinecolor": "var(--muted)"}
    return {"data": traces, "layout": layout}


def _build_series_figure(_: PageTranslator, table: pd.DataFrame, period: Period, unit: str) -> PlotlyJson:
    """Chart the columns `observed` and `normalized` of `table`, which is indexed by date, and shade `period`."""
    dates = [f"{day:%Y-%m-%d}" for day in table.index]
    traces = [
        build_line_trace(dates, table["observed"], _("Observed"), "muted"),
        build_line_trace(dates, table["normalized"], _("In usual weather")),
    ]
    layout = build_base_layout(unit)
    layout["xaxis"] |= build_date_axis(_)
    layout["yaxis"]["rangemode"] = "tozero"
    extent = {"x0": str(period.first - DAY / 2), "x1": str(period.last + DAY / 2), "yref": "paper", "y0": 0, "y1": 1}
    layout["shapes"] = [extent | {"type": "rect", "layer": "below", "fillcolor": "var(--band)", "line": {"width": 0}}]
    return {"data": traces, "layout": layout}
