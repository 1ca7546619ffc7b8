"""Changing the time step of guidance: hours from three-hourly or six-hourly steps, and daily weather from hours."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.daily_values import MIN_HOURS_PER_DAY
from airq_core.domain.variables import WEATHER_VARIABLES
from airq_core.history.guidance.blocks import expand_counts

MAX_INTERPOLATED_STEP_HOURS = 6
# Fields that hold a total since the previous step.
ACCUMULATED_FIELDS = ("precipitation", "sunshine")
WIND_SPEED_BY_DIRECTION = {"wind_direction": "wind_speed", "wind_direction_100m": "wind_speed_100m"}


def interpolate_skipped_hours(values: NDArray, fields: Sequence[str]) -> NDArray:
    """Fill the hours that an issue skips in `values` [entry, field], in place, and return their entry indices.

    The entries are the consecutive hours of decoded blocks. Only gaps between steps that are at most
    MAX_INTERPOLATED_STEP_HOURS apart are filled. Wind directions turn through the smaller angle, accumulated fields
    are divided evenly, and other fields are interpolated linearly. Rolling blocks skip no hours.
    """
    # A block begins and ends with a value, so no gap lies between two blocks.
    present_entries = np.flatnonzero(~np.isnan(values).all(axis=1))
    spacings = np.diff(present_entries)
    gaps = np.flatnonzero((spacings > 1) & (spacings <= MAX_INTERPOLATED_STEP_HOURS))

    # Each of these has one element for each hour to fill.
    gap_indices, offsets = expand_counts(spacings[gaps] - 1)
    previous_entries = present_entries[gaps][gap_indices]
    next_entries = present_entries[gaps + 1][gap_indices]
    step_hours = spacings[gaps][gap_indices, None]
    filled_entries = previous_entries + offsets + 1

    is_direction = np.isin(fields, list(WIND_SPEED_BY_DIRECTION))
    changes = values[next_entries] - values[previous_entries]
    changes[:, is_direction] = (changes[:, is_direction] + 180) % 360 - 180
    values[filled_entries] = values[previous_entries] + changes * (offsets[:, None] + 1) / step_hours
    values[np.ix_(filled_entries, is_direction)] %= 360

    is_accumulated = np.isin(fields, ACCUMULATED_FIELDS)
    hourly_totals = values[np.ix_(next_entries, is_accumulated)] / step_hours
    values[np.ix_(filled_entries, is_accumulated)] = hourly_totals
    values[np.ix_(next_entries, is_accumulated)] = hourly_totals
    return filled_entries


def compute_daily_weather(hours: NDArray) -> NDArray:
    """Aggregate `hours` [..., 24, WEATHER_VARIABLES] into days [..., WEATHER_VARIABLES].

    A day's value is the mean of its hours, except for totals, the maximum temperature and wind directions. It is NaN
    with fewer than MIN_HOURS_PER_DAY hours, as a daily concentration is.
    """
    get_index = WEATHER_VARIABLES.index
    has_value = ~np.isnan(hours)
    zero_filled = np.where(has_value, hours, 0)
    ones = np.ones(24, np.float32)
    hour_counts = ones @ has_value.astype(np.float32)
    days = ones @ zero_filled / np.maximum(hour_counts, 1)
    days[..., [get_index(name) for name in ACCUMULATED_FIELDS]] *= 24

    days[..., get_index("temperature_max")] = np.fmax.reduce(hours[..., get_index("temperature")], axis=-1)
    hour_counts[..., get_index("temperature_max")] = hour_counts[..., get_index("temperature")]

    # Directions are averaged as vectors, since the mean of 350° and 10° is not 180°.
    for direction_name, speed_name in WIND_SPEED_BY_DIRECTION.items():
        direction_index = get_index(direction_name)
        speed_index = get_index(speed_name)
        has_wind = has_value[..., direction_index] & has_value[..., speed_index]
        angles = np.radians(zero_filled[..., direction_index])
        speeds = zero_filled[..., speed_index] * has_wind
        east = np.vecdot(speeds, np.sin(angles))
        north = np.vecdot(speeds, np.cos(angles))
        days[..., direction_index] = np.degrees(np.arctan2(east, north)) % 360
        hour_counts[..., direction_index] = has_wind.sum(axis=-1)
    return np.where(hour_counts >= MIN_HOURS_PER_DAY, days, np.nan)
