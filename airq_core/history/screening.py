"""Turning raw panels into a history's panels: removing flagged values, and choosing a source for each day."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.monitoring import MonitoringGaps
from airq_core.clock import DAY
from airq_core.domain.freshness import LatestTimestamps
from airq_core.domain.observation_sources import OBSERVATION_SOURCES
from airq_core.domain.places import infer_place
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.history.neighbours import NeighbourEvidence, find_neighbours
from airq_core.history.panel import TIME_STEPS, Panel, aggregate_hourly_panel
from airq_core.history.quality import compute_quality_flags, includes_flagged_hours, is_out_of_range

# Daily rows from these sources outrank a day that is aggregated from its hours.
OFFICIAL_DAILY_SOURCES = OBSERVATION_SOURCES[: OBSERVATION_SOURCES.index("hours")]


def screen_panels(
    hours: Panel,
    official_days: Panel,
    other_days: Panel,
    last_day: datetime,
    earlier_timestamps: Mapping[str, LatestTimestamps],
    fallback_evidence: NeighbourEvidence | None,
) -> tuple[Panel, Panel]:
    """Return an hourly panel, and a daily panel that ends at `last_day`, both with NaN for flagged values.

    Each daily value comes from `official_days`, or else from the day's hours, or else from `other_days`. A reported
    value is skipped if it is out of range, or is PM that includes flagged hours. The values of `hours` are modified in
    place. `History.from_panels` describes the arguments.
    """
    monitoring = _find_monitoring_gaps([hours, official_days, other_days], earlier_timestamps)
    hours = replace(hours, monitoring=monitoring)
    evidence = build_panel_evidence([hours, official_days, other_days], fallback_evidence)
    has_daily_rows = len(official_days.values) or len(other_days.values)
    unscreened_days = aggregate_hourly_panel(hours) if has_daily_rows else None
    _remove_flagged_values(hours, evidence)

    ranked_panels = [official_days, aggregate_hourly_panel(hours), other_days]
    day_count = max(len(panel.values) for panel in ranked_panels)
    official, aggregated, other = (panel.get_window(last_day, day_count) for panel in ranked_panels)
    if unscreened_days:
        unscreened = unscreened_days.get_window(last_day, day_count)
        for reported in (official, other):
            reported[includes_flagged_hours(reported, unscreened, aggregated)] = np.nan

    values = official
    for fallback in (aggregated, other):
        values = np.where(np.isnan(values) | is_out_of_range(values), fallback, values)
    days = Panel("daily", last_day - (day_count - 1) * DAY, hours.cities, values, monitoring)
    _remove_flagged_values(days, evidence)
    return hours, days


def build_panel_evidence(panels: Sequence[Panel], fallback: NeighbourEvidence | None = None) -> NeighbourEvidence:
    """Return evidence that reads from `panels`, which hold the same places, and from `fallback` for other places."""
    city_indices = panels[0].city_indices

    def read_observations(names: Sequence[str], resolution: Resolution, times: NDArray) -> NDArray:
        """Implement `ObservationReader`. Of several panels with a value, the first wins."""
        loaded_indices = np.array([city_indices[name] for name in names if name in city_indices], int)
        values = np.full((len(times), len(loaded_indices), len(POLLUTANTS)), np.nan)
        for panel in panels:
            if panel.resolution != resolution:
                continue
            rows = (times - np.datetime64(panel.start)) // np.timedelta64(TIME_STEPS[resolution])
            in_range = (rows >= 0) & (rows < len(panel.values))
            panel_values = panel.values[rows[in_range, None], loaded_indices]
            values[in_range] = np.where(np.isnan(values[in_range]), panel_values, values[in_range])
        unloaded_names = [name for name in names if name not in city_indices]
        if fallback and unloaded_names:
            return np.concatenate([values, fallback.read_observations(unloaded_names, resolution, times)], axis=1)
        return values

    if fallback:
        return NeighbourEvidence(fallback.neighbours, read_observations)
    places = [infer_place(name).inherit_position() for name in panels[0].cities]
    return NeighbourEvidence(find_neighbours(places, places), read_observations)


def _find_monitoring_gaps(
    panels: Sequence[Panel], earlier_timestamps: Mapping[str, LatestTimestamps]
) -> dict[str, MonitoringGaps]:
    """Return, by city, the periods in which it did not monitor a pollutant. `panels` must hold the same cities."""
    panel_times = [panel.times.to_numpy() for panel in panels]
    gaps = {}
    for city_index, city in enumerate(panels[0].cities):
        series = [
            (panel.resolution, times, panel.values[:, city_index])
            for panel, times in zip(panels, panel_times, strict=True)
        ]
        gaps[city] = MonitoringGaps.from_observations(series, earlier_timestamps.get(city))
    return gaps


def _remove_flagged_values(panel: Panel, evidence: NeighbourEvidence) -> None:
    """Set every value of `panel` that has a quality flag to NaN, in place."""
    get_neighbours = evidence.make_panel_lookup(panel.resolution, panel.times.to_numpy())
    flags = compute_quality_flags(panel.values, panel.resolution, get_neighbours=get_neighbours)
    panel.values[flags > 0] = np.nan
