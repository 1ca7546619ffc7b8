"""Measure the guards against false alerts on the 2023 archive: quality flags, dust and the fallback's probabilities."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from airq_core.alerts.rules import apply_rule
from airq_core.aqi.dust import PM10_INDEX, PM25_INDEX, has_dust_signature
from airq_core.aqi.index import append_aqi, get_edition_for_timestamp
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import BASELINE, LABELS, POLLUTANTS, THRESHOLDS
from airq_core.forecasting.blend import Blend
from airq_core.forecasting.recent_observations import RecentObservations
from airq_core.history import History, build_panel_evidence
from airq_core.history.quality import QualityFlag, compute_quality_flags
from airq_core.models.persistence import Persistence
from airq_core.settings.alerts import AlertRule
from benchmarks.measure import measure_fastest_call, print_table
from benchmarks.real_data import read_archive_panel

ORIGINS = pd.date_range("2023-01-03 08:00", "2023-12-29 08:00")
NEW_YEAR_NIGHT = "2023-01-21 18:00", "2023-01-22 12:00"
SATURATED_VALUE = 985
STUCK_HOURS = 72
SPIKE_INTERVAL_HOURS = 29
SATURATION_INTERVAL_HOURS = 290
FAULTY_CITY_STRIDE = 10
SMOG_PM25 = 115  # µg/m³
PROBABILITY_BIN_EDGES = [0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 1.01]


def compute_panel_flags(panel):
    """Return the quality flags [hour, city, pollutant] of the hourly `panel`, using its cities as neighbours."""
    get_neighbours = build_panel_evidence([panel]).make_panel_lookup("hourly", panel.times.to_numpy())
    return compute_quality_flags(panel.values, "hourly", get_neighbours=get_neighbours)


def report_flag_counts(panel):
    """Print how many of the unmodified values in `panel` are flagged, by flag and by kind of hour."""
    flags = compute_panel_flags(panel)
    rows = []
    for flag in list(QualityFlag)[1:]:
        counts = {LABELS[name]: (flags[..., index] == flag).sum() for index, name in enumerate(POLLUTANTS)}
        rows.append({"Flag": flag.name.lower()} | counts)
    print_table("Values flagged", rows)

    has_observation = np.isfinite(panel.values).any(axis=-1)
    is_new_year = panel.times.to_series().between(*NEW_YEAR_NIGHT).to_numpy()[:, None]
    masks = {
        "All": has_observation,
        "Dust": has_dust_signature(panel.values),
        "New Year's night": has_observation & is_new_year,
    }
    rows = [
        {"Hours": name, "Count": mask.sum(), "Flagged": flags[mask].any(axis=-1).sum()} for name, mask in masks.items()
    ]
    print_table("City-hours with a flag", rows)


def report_spike_detection(panel):
    """Print, by pollutant, the fraction of injected one-hour spikes that is flagged."""
    detection_rates = {}
    for index, name in enumerate(POLLUTANTS):
        spike_cells = np.s_[::SPIKE_INTERVAL_HOURS, :, index]
        values = panel.values.copy()
        values[spike_cells] = SATURATED_VALUE
        is_flagged = compute_panel_flags(replace(panel, values=values))[spike_cells] > 0
        was_observed = np.isfinite(panel.values[spike_cells])
        detection_rates[LABELS[name]] = is_flagged[was_observed].mean()
    print_table(f"Share caught of single hours set to {SATURATED_VALUE}", [detection_rates])


def measure_fault_detection(panel, label, particle_values, duration_hours, is_last_hour):
    """Inject faults in every tenth city's PM2.5 and PM10, and return a row with the fraction of hours flagged.

    Each fault sets both to `particle_values` for `duration_hours`, ending where `is_last_hour` [hour, city] is true.
    """
    pm25 = panel.values[..., PM25_INDEX]
    is_injected = np.zeros(pm25.shape, bool)
    for offset in range(duration_hours):
        is_injected[:, ::FAULTY_CITY_STRIDE] |= np.roll(is_last_hour, -offset, axis=0)[:, ::FAULTY_CITY_STRIDE]
    is_injected &= np.isfinite(pm25)
    values = panel.values.copy()
    values[..., : PM10_INDEX + 1][is_injected] = particle_values
    is_flagged = compute_panel_flags(replace(panel, values=values))[is_injected, PM25_INDEX] > 0
    return {"Fault": label, "Hours": len(is_flagged), "Share flagged": is_flagged.mean()}


def report_monitor_fault_detection(panel):
    """Print the fraction of hours flagged for injected spikes, saturated monitors and monitors stuck at low values."""
    hour_numbers = np.arange(1, len(panel.values) + 1)[:, None]
    spike_ends = hour_numbers % SPIKE_INTERVAL_HOURS == 0
    saturation_ends = hour_numbers % SATURATION_INTERVAL_HOURS == 0
    median_pm25 = pd.DataFrame(panel.values[..., PM25_INDEX]).rolling(STUCK_HOURS, min_periods=60).median()
    is_smog = median_pm25.to_numpy() > SMOG_PM25
    first_smog_hours = is_smog & (is_smog.cumsum(axis=0) == 1)
    faults = [
        (f"One hour of {SATURATED_VALUE}", SATURATED_VALUE, 1, spike_ends),
        (f"{STUCK_HOURS} hours of {SATURATED_VALUE}", SATURATED_VALUE, STUCK_HOURS, saturation_ends),
        (f"{STUCK_HOURS} hours of 6 and 11 in smog", (6, 11), STUCK_HOURS, first_smog_hours),
    ]
    print_table("Faults in both PM2.5 and PM10", [measure_fault_detection(panel, *fault) for fault in faults])


def report_colours(history, forecast):
    """Print the count of each warning colour by primary pollutant, for the fallback's forecasts of an AQI over 150."""
    rows = []
    for origin_index, city_index in np.argwhere(forecast.value[:, :, 0, AQI_INDEX] > 150):
        origin = forecast.origins[origin_index].to_pydatetime()
        (recent,) = RecentObservations.from_history(history, [forecast.cities[city_index]], origin)
        city_forecast = forecast.select_single(origin_index, city_index)
        finding = apply_rule(AlertRule(), city_forecast, recent, fallback=True).finding
        rows.append({"Colour": finding.colour or "none", "Primary": finding.primary})
    table = pd.DataFrame(rows)
    counts = pd.crosstab(table["Colour"], table["Primary"])
    print_table("Colours of the fallback's 08:00 forecasts over 150", counts.reset_index().to_dict("records"))


def report_reliability(history, forecast):
    """Print a reliability table and the Brier score of the fallback's next-day exceedance probabilities, by period."""
    editions = get_edition_for_timestamp(history.daily.times, "daily")[:, None]
    aqi = append_aqi(history.daily.values, "daily", editions)[..., AQI_INDEX]
    next_day_aqi = aqi[[history.daily.get_row_index(origin) + 1 for origin in ORIGINS]]
    # [origin, city, threshold]
    probabilities = forecast.exceedance[:, :, 1]
    exceeded = next_day_aqi[..., None] > THRESHOLDS
    is_verifiable = np.isfinite(probabilities + next_day_aqi[..., None])
    periods = {"January to October": ORIGINS.month <= 10, "November and December": ORIGINS.month > 10}
    for period, is_in_period in periods.items():
        period_mask = is_verifiable & is_in_period[:, None, None]
        rows = []
        for lower, upper in pairwise(PROBABILITY_BIN_EDGES):
            mask = period_mask & (lower <= probabilities) & (probabilities < upper)
            if mask.any():
                rows.append(
                    {"Cases": mask.sum(), "Claimed": probabilities[mask].mean(), "Happened": exceeded[mask].mean()}
                )
        print_table(f"The fallback's chances that tomorrow passes 100, 150 or 200: {period}", rows)
        print(f"\nBrier score: {((probabilities - exceeded)[period_mask] ** 2).mean():.4f}")


def main():
    panel = read_archive_panel()
    report_flag_counts(panel)
    report_spike_detection(panel)
    cost = measure_fastest_call(lambda: compute_panel_flags(panel))
    print(f"\nFlagging the year takes {cost.cpu_seconds:.2f} CPU seconds.")
    report_monitor_fault_detection(panel)

    empty_daily_panel = replace(panel, resolution="daily", values=panel.values[:0])
    history = History.from_panels(panel.times[-1].to_pydatetime(), panel, empty_daily_panel, empty_daily_panel)
    members = {BASELINE: Persistence().predict(history, history.cities, ORIGINS, "daily")}
    age_hours = np.zeros((len(ORIGINS), len(history.cities)))
    fallback, _ = Blend.create_default("daily").combine_members(members, age_hours, {})
    report_colours(history, fallback)
    report_reliability(history, fallback)


if __name__ == "__main__":
    main()
