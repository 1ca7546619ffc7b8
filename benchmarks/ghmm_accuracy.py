"""Score daily AQI over one year in 30 cities. Each model is fitted before the year, and the GHMM is updated daily."""

import argparse
from datetime import datetime

import numpy as np
import pandas as pd

from airq_core.clock import DAY
from airq_core.domain.forecast import AQI_INDEX
from airq_core.models.ghmm.model import Ghmm
from airq_core.models.ghmm_forest import GhmmForest
from airq_core.settings.models import ModelSettings
from airq_core.studies.ghmm import comparators
from airq_core.verification import scores
from benchmarks.measure import QUICK, print_table
from benchmarks.real_data import read_daily_histories

LEAD_COUNT = 6
REPORTED_DAYS_AHEAD = (1, 2, 3, 6)
COMPARATOR_TRAINING_DAYS = 730
POLLUTED_AQI = 150


def compute_rolling_forecasts(model, history, city, days):
    """Update `model` before each of `days`, and return its AQI forecasts [day, lead]."""
    rows = []
    for index, day in enumerate(days):
        past = history.until(day)
        model = model.update(past)
        rows.append(model.predict(past, [city], days[index : index + 1], "daily").value[0, 0, :, AQI_INDEX])
    return np.array(rows)


def forecast_city(history, city, year):
    """Return the observed AQI and each model's forecasts from 00:00 of each day of `year`, all as [day, lead]."""
    days = pd.date_range(datetime(year, 1, 1), datetime(year, 1 if QUICK else 12, 31), unit="s")
    history = history.until(days[-1] + DAY)
    training_history = history.until(days[0])
    aqi = history.daily.table(city)["aqi"]
    observed = np.column_stack([aqi.reindex(days + lead * DAY) for lead in range(LEAD_COUNT)])
    first_test_row = len(aqi) - len(days)

    def repeat_for_all_leads(forecast):
        return np.tile(np.asarray(forecast)[:, None], LEAD_COUNT)

    def run_next_day_comparator(comparator):
        series = aqi.to_numpy()[first_test_row - COMPARATOR_TRAINING_DAYS :]
        later_leads = np.full((len(days), LEAD_COUNT - 1), np.nan)
        return np.column_stack([comparator(series, COMPARATOR_TRAINING_DAYS), later_leads])

    fusion = GhmmForest().fit(training_history, [city])
    indirect = Ghmm(ModelSettings(ghmm={"mode": "indirect"})).fit(training_history, [city])
    ghmm = compute_rolling_forecasts(fusion.ghmm_, history, city, days)
    forest = fusion.forest_.predict_aqi(history, city, days, fill_missing_weather=True)
    previous_median = aqi.rolling(30, min_periods=1).median().ffill().shift()
    forecasts = {
        "Persistence": repeat_for_all_leads(comparators.forecast_persistence(aqi.to_numpy(), first_test_row)),
        "Median of the last 30 days": repeat_for_all_leads(previous_median[first_test_row:]),
        "Traditional GHMM": run_next_day_comparator(comparators.forecast_traditional_ghmm),
        "The paper's matching, sign corrected": run_next_day_comparator(comparators.forecast_corrected_matching),
        "The paper's matching, as printed": run_next_day_comparator(comparators.forecast_printed_matching),
        "ghmm": ghmm,
        "ghmm, indirect": compute_rolling_forecasts(indirect, history, city, days),
        "forest, observed weather (upper bound)": forest,
        "ghmm-forest, observed weather (upper bound)": fusion.weights_ * ghmm + (1 - fusion.weights_) * forest,
    }
    return observed, forecasts


def report_scores(year, observed, forecasts):
    """Print the MAE of `forecasts` (by model, [city, day, lead]) on the city-days that every model forecast."""
    has_all_forecasts = np.isfinite([forecast[..., 0] for forecast in forecasts.values()]).all(axis=0)
    observed = np.where(has_all_forecasts[..., None], observed, np.nan)
    next_day = observed[..., 0]
    is_polluted = next_day > POLLUTED_AQI
    polluted_heading = f"Next day, AQI over {POLLUTED_AQI} ({is_polluted.sum()})"
    baseline_errors = np.abs(forecasts["Persistence"][..., 0] - next_day)
    rows = []
    for name, forecast in forecasts.items():
        row = {"Model": name}
        for days_ahead in REPORTED_DAYS_AHEAD:
            row[f"{days_ahead} ahead"] = scores.mae(forecast[..., days_ahead - 1], observed[..., days_ahead - 1])
        row[polluted_heading] = scores.mae(forecast[..., 0][is_polluted], next_day[is_polluted])
        loss_differences = pd.DataFrame(np.abs(forecast[..., 0] - next_day) - baseline_errors)
        row["Cities better than persistence"] = int((loss_differences.mean(axis=1) < 0).sum())
        # Errors are correlated between cities, so the test uses one mean for each day.
        row["Diebold–Mariano p"] = scores.loss_difference_test(loss_differences.mean()).p_value
        rows.append(row)
    case_count = np.isfinite(next_day).sum()
    print_table(f"AQI MAE by days ahead, {year}, {len(observed)} cities, {case_count:,} city-days", rows)


def main(year):
    observed = []
    forecasts = {}
    for city, history in read_daily_histories():
        city_observed, city_forecasts = forecast_city(history, city, year)
        observed.append(city_observed)
        for name, forecast in city_forecasts.items():
            forecasts.setdefault(name, []).append(forecast)
    report_scores(year, np.array(observed), {name: np.array(arrays) for name, arrays in forecasts.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--year", type=int, default=2018, choices=range(2016, 2019))
    parser.add_argument("--quick", action="store_true", help="score January in two cities")
    main(parser.parse_args().year)
