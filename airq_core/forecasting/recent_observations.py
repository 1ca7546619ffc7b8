"""The observations just before a forecast origin that alert rules and warning colours depend on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.daily_values import MIN_HOURS_PER_DAY, compute_mean_with_min_count
from airq_core.aqi.dust import PM25_INDEX, is_dust_dominated
from airq_core.aqi.index import (
    append_aqi,
    compute_overall_aqi,
    compute_primary_mask,
    compute_sub_indices,
    get_edition_for_timestamp,
)
from airq_core.aqi.monitoring import replace_unmonitored_with_nan
from airq_core.clock import HOUR, get_last_complete_day
from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import LEADS, POLLUTANTS
from airq_core.history import History

OBSERVED_DAYS = 7
PRESENT_WINDOW_HOURS = 3


@dataclass(frozen=True)
class RecentObservations:
    """The recent observations of one city at one origin."""

    daily_aqi: NDArray  # [day]: the OBSERVED_DAYS before today; NaN on a day that is exempt from colours
    yesterday: NDArray  # [variable]
    present: NDArray  # [variable]: the maximum over the last PRESENT_WINDOW_HOURS
    # [day, hour], for the observed and then the forecast days: each hour's fraction of the day's PM2.5.
    hourly_profiles: NDArray | None = None

    @classmethod
    def from_history(
        cls,
        history: History,
        cities: Sequence[str],
        origin: datetime,
        hourly_forecasts: Mapping[str, Forecast] | None = None,
    ) -> list[Self]:
        """Return one instance for each of `cities`, in order.

        Only a city in `hourly_forecasts`, whose origins must not be after `origin`, gets `hourly_profiles`.
        """
        hourly_forecasts = hourly_forecasts or {}
        last_day = get_last_complete_day(origin)
        marked_days = history.daily.get_marked_window(last_day, OBSERVED_DAYS, cities)
        editions = get_edition_for_timestamp(history.daily.get_window_times(last_day, OBSERVED_DAYS), "daily")
        sub_indices = compute_sub_indices(marked_days, "daily", editions[:, None])
        aqi = compute_overall_aqi(sub_indices)
        concentrations = replace_unmonitored_with_nan(marked_days)
        daily_aqi = np.where(is_exempt_from_colour(concentrations, compute_primary_mask(sub_indices)), np.nan, aqi)

        marked_hours = history.hourly.get_marked_window(origin, PRESENT_WINDOW_HOURS, cities)
        hourly_edition = get_edition_for_timestamp(np.datetime64(origin), "hourly")
        present = np.fmax.reduce(append_aqi(marked_hours, "hourly", hourly_edition))
        hourly_pm25 = history.hourly.get_window(origin, 24 * OBSERVED_DAYS + origin.hour, cities)[..., PM25_INDEX]

        observations = []
        for index, city in enumerate(cities):
            yesterday = np.append(concentrations[-1, index], aqi[-1, index])
            profiles = None
            if city in hourly_forecasts:
                profiles = _compute_hourly_profiles(hourly_pm25[:, index], hourly_forecasts[city], origin)
            observations.append(cls(daily_aqi[:, index], yesterday, present[index], profiles))
        return observations


def is_exempt_from_colour(concentrations: NDArray, primary_mask: NDArray) -> NDArray:
    """Return the mask of days that are dominated by dust, or whose only primary pollutant is ozone.

    Both arguments are [..., pollutant].
    """
    is_ozone_only = primary_mask[..., POLLUTANTS.index("o3")] & (primary_mask.sum(axis=-1) == 1)
    return is_dust_dominated(concentrations, primary_mask) | is_ozone_only


def _compute_hourly_profiles(observed_pm25: NDArray, hourly_forecast: Forecast, origin: datetime) -> NDArray:
    """Return [day, hour] fractions of each day's PM2.5, from the hours observed up to `origin` and then forecast.

    A missing hour gets 1/24, and a day with fewer than `MIN_HOURS_PER_DAY` hours is NaN.
    """
    observed_count = len(observed_pm25)
    pm25: NDArray = np.full(24 * (OBSERVED_DAYS + len(LEADS["daily"])), np.nan)
    forecast_origin_index = observed_count - 1 - (origin - hourly_forecast.origins[0]) // HOUR
    pm25[forecast_origin_index + np.array(hourly_forecast.leads)] = hourly_forecast.value[0, 0, :, PM25_INDEX]
    pm25[:observed_count] = np.where(np.isnan(observed_pm25), pm25[:observed_count], observed_pm25)
    pm25 = pm25.reshape(-1, 24)
    daily_mean = compute_mean_with_min_count(pm25, axis=1, min_count=MIN_HOURS_PER_DAY)[:, None]
    daily_mean[daily_mean <= 0] = np.nan
    return np.where(np.isnan(pm25), daily_mean, pm25) / (24 * daily_mean)
