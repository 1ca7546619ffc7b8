"""Chart a year's course towards its targets, and each city's projection beside its target."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from airq_app.web.charts import (
    PlotlyJson,
    build_base_layout,
    build_date_axis,
    build_line_trace,
    to_json_numbers,
)
from airq_app.web.page_translator import PageTranslator
from airq_app.web.reporting.traces import build_point_trace
from airq_core.assessment.annual import YearAssessment
from airq_core.assessment.targets import TargetOutlook

QUANTILE_LEVELS = (0.1, 0.5, 0.9)
# A running mean or percentage of fewer days than this is too erratic to draw.
MIN_DRAWN_DAYS = 14


def build_course_figure(_: PageTranslator, assessment: YearAssessment, outlook: TargetOutlook) -> PlotlyJson:
    """Chart the judged metric from 1 January to each day, with last year's, the projection and the target."""
    metric = outlook.metric
    dates = pd.date_range(datetime(assessment.year, 1, 1), datetime(assessment.year, 12, 31)).strftime("%Y-%m-%d")
    first_index = 0 if "days" in metric else MIN_DRAWN_DAYS
    traces = []
    for year, cumulative, colour in (
        (assessment.year - 1, assessment.previous_cumulative, "muted"),
        (assessment.year, assessment.cumulative, "accent"),
    ):
        values = cumulative[metric][first_index : len(dates)]
        if np.isfinite(values).any():
            traces.append(build_line_trace(list(dates[first_index:][: len(values)]), values, str(year), colour))
    if np.isfinite(outlook.target):
        target_line = {"color": "var(--alarm)", "width": 1.6, "dash": "dash"}
        traces.append(build_line_trace([dates[0], dates[-1]], [outlook.target] * 2, _("Target"), line=target_line))
    if assessment.samples and assessment.remaining_day_count:
        quantiles = np.array([assessment.compute_quantiles(metric, QUANTILE_LEVELS)])
        traces.append(build_point_trace([dates[-1]], quantiles, _("Projection and 80% range")))
    layout = build_base_layout(_get_unit(_, metric))
    layout["xaxis"] |= build_date_axis(_)
    return {"data": traces, "layout": layout}


def build_city_figure(
    _: PageTranslator, assessments: Sequence[YearAssessment], outlooks: Sequence[TargetOutlook], metric: str
) -> PlotlyJson:
    """Chart each city's `metric` at the year's end, and those targets in `outlooks` that apply to that metric."""
    names = [_.format_place(assessment.name) for assessment in assessments]
    quantiles = np.array([assessment.compute_quantiles(metric, QUANTILE_LEVELS) for assessment in assessments])
    label = _("Projection and 80% range") if assessments[0].remaining_day_count else _("Observed")
    traces = [build_point_trace(names, quantiles, label)]
    targets = [outlook.target if outlook.metric == metric else np.nan for outlook in outlooks]
    if np.isfinite(targets).any():
        marker = {"symbol": "line-ew-open", "size": 22, "color": "var(--alarm)", "line": {"width": 2.5}}
        traces.append(
            {"x": names, "y": to_json_numbers(targets), "name": _("Target"), "mode": "markers", "marker": marker}
        )
    layout = build_base_layout(_get_unit(_, metric))
    layout["xaxis"]["type"] = "category"
    return {"data": traces, "layout": layout}


def _get_unit(_: PageTranslator, metric: str) -> str:
    if metric.startswith("pm25"):
        return "µg/m³"
    return "%" if metric == "good_percent" else _("Number of days")
