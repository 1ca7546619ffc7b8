"""The probability that a day belongs to a yellow, orange or red episode, estimated from joint samples of a forecast.

A path is one sample of the daily AQI: the `OBSERVED_DAYS` before the origin's date, then the forecast's days.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.aqi.dust import PM10_INDEX, PM25_INDEX, has_dust_signature
from airq_core.aqi.forecast import get_forecast_editions
from airq_core.aqi.index import BREAKPOINTS, INDEX_BREAKPOINTS, compute_sub_indices
from airq_core.domain.colour_ladder import DEFAULT_LADDER, LadderStep
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import THRESHOLDS, WARNING_COLOURS
from airq_core.forecasting.exceedance import MAX_FALLBACK_PROBABILITY
from airq_core.forecasting.intervals import LOG_SCALE
from airq_core.forecasting.joint_samples import sample_paths
from airq_core.forecasting.recent_observations import OBSERVED_DAYS, RecentObservations, is_exempt_from_colour

_PM25_BREAKPOINTS = BREAKPOINTS[2012, "daily"]["pm25"]  # the editions agree from an AQI of 150 up
# The AQI of each whole PM2.5 concentration.
_AQI_BY_PM25 = np.ceil(
    np.interp(np.arange(_PM25_BREAKPOINTS[-1] + 1), _PM25_BREAKPOINTS, INDEX_BREAKPOINTS).round(6)
).astype(np.int16)


def fill_colour_probabilities(
    forecast: Forecast, origin_index: int, recent: Sequence[RecentObservations], fallback: NDArray
) -> None:
    """Write the `DEFAULT_LADDER` probabilities of every city at one origin into `forecast.colours`.

    `recent` has one item for each city, and `fallback` is the [city] mask of forecasts that are persistence. A day
    without an AQI gets NaN.
    """
    has_aqi = np.isfinite(forecast.value[origin_index, ..., AQI_INDEX]).any(axis=-1)
    for city_index in np.flatnonzero(has_aqi).tolist():
        view = forecast.select_single(origin_index, city_index)
        paths = sample_daily_paths(view, recent[city_index], fallback[city_index])
        is_step_met = evaluate_ladder_steps(DEFAULT_LADDER, paths, recent[city_index].hourly_profiles)
        probabilities = compute_colour_probabilities(DEFAULT_LADDER, is_step_met, fallback[city_index])[OBSERVED_DAYS:]
        # One day over 200 is enough for yellow, so sampling and rounding must not make yellow less likely than that.
        can_have_colour = ~(is_exempt_from_colour(view.value, view.primary) | (view.dust > 0))[0, 0]
        single_day_probability = view.exceedance[0, 0, :, THRESHOLDS.index(200)] * can_have_colour
        probabilities[:, 0] = np.fmax(probabilities[:, 0], single_day_probability)
        view.colours[0, 0] = np.where(np.isnan(view.value[0, 0, :, AQI_INDEX, None]), np.nan, probabilities)


def build_central_path(forecast: Forecast, recent: RecentObservations) -> NDArray:
    """Return the [day, 1] path of observed and then median AQI, with NaN on days that are exempt from colours.

    `forecast` must have one origin and one city.
    """
    is_exempt = is_exempt_from_colour(forecast.value, forecast.primary)
    return np.append(recent.daily_aqi, np.where(is_exempt, np.nan, forecast.value[..., AQI_INDEX]))[:, None]


def sample_daily_paths(forecast: Forecast, recent: RecentObservations, fallback: ArrayLike = False) -> NDArray:
    """Return [day, path] samples of the rounded AQI around `build_central_path`, for one origin and one city.

    A day without an interval is the same in every path, and if no day has one there is only one path. The value of a
    `fallback` (persistence) is an observation and not a median, so its samples are centred on its interval.
    """
    central_path = build_central_path(forecast, recent)
    if np.isnan(forecast.q90[..., AQI_INDEX]).all():
        return central_path
    value = central_path[OBSERVED_DAYS:, 0]
    q10 = forecast.q10[0, 0, :, AQI_INDEX]
    q90 = _get_q90_without_dust(forecast)
    low = np.where(np.isnan(q10), value, q10)
    high = np.where(np.isnan(q90), value, q90)
    shift = LOG_SCALE.shift[AQI_INDEX]
    interval_centre = np.sqrt((low + shift) * (high + shift)) - shift
    median = np.where(fallback & np.isfinite(value), interval_centre, value)
    samples = np.rint(sample_paths(low, median, high, "daily")).T
    return np.vstack([central_path[:OBSERVED_DAYS].repeat(samples.shape[1], axis=1), samples])


def _get_q90_without_dust(forecast: Forecast) -> NDArray:
    """Return the [lead] q90 of the AQI for one origin and one city, without the part that dust may have added.

    On a day with a chance of dust whose q90 is that of PM10, it is PM2.5's instead, but at least the median.
    """
    q90 = forecast.q90[0, 0]
    has_dust_risk = forecast.dust[0, 0] > 0
    if not has_dust_risk.any():
        return q90[:, AQI_INDEX]
    sub_indices = compute_sub_indices(q90[:, :AQI_INDEX], "daily", get_forecast_editions(forecast)[0, 0])
    is_set_by_dust = has_dust_risk & has_dust_signature(q90) & (sub_indices[:, PM10_INDEX] >= q90[:, AQI_INDEX])
    smog_q90 = np.fmax(sub_indices[:, PM25_INDEX], forecast.value[0, 0, :, AQI_INDEX])
    return np.where(is_set_by_dust, smog_q90, q90[:, AQI_INDEX])


def evaluate_ladder_steps(ladder: Sequence[LadderStep], paths: NDArray, profiles: NDArray | None = None) -> NDArray:
    """Return the [day, step, path] mask of the days in [day, path] `paths` that lie in a run which meets each step.

    With `RecentObservations.hourly_profiles` as `profiles`, the 24-hour periods of a run may start at any hour. Each
    period then counts for the date that holds most of it, or for both if it starts at noon.

    >>> ladder = [LadderStep(colour="yellow", over=150, days=2)]
    >>> evaluate_ladder_steps(ladder, np.array([[160], [90], [160], [170]])).ravel()
    array([False, False,  True,  True])
    """
    is_met = _find_qualifying_runs(ladder, paths)
    if profiles is None:
        return is_met
    profiled_days = np.flatnonzero(np.isfinite(profiles[: len(paths), 0]))
    if len(profiled_days) > 1:
        days = slice(profiled_days[0], profiled_days[-1] + 1)
        shifted_aqi = _compute_shifted_day_aqi(paths[days], profiles[days])
        period_count, start_count, _ = shifted_aqi.shape
        is_shifted_met = _find_qualifying_runs(ladder, shifted_aqi.reshape(period_count, -1))
        is_shifted_met = is_shifted_met.reshape(period_count, len(ladder), start_count, -1)
        is_met[days][:-1] |= is_shifted_met[:, :, :12].any(axis=2)  # starts from 01:00 to 12:00
        is_met[days][1:] |= is_shifted_met[:, :, 11:].any(axis=2)  # starts from 12:00 to 23:00
    return is_met


def compute_episode_mask(ladder: Sequence[LadderStep], is_step_met: NDArray) -> NDArray:
    """Reduce the result of `evaluate_ladder_steps` to a [day, colour, path] mask of episodes of at least that colour.

    A warning is lifted only for 36 clear hours, so two runs that are one day apart form one episode.
    """
    step_ranks = np.array([WARNING_COLOURS.index(step.colour) for step in ladder])
    masks = [is_step_met[:, step_ranks >= rank].any(axis=1) for rank in range(len(WARNING_COLOURS))]
    is_in_episode = np.stack(masks, axis=1)
    is_in_episode[1:-1] |= is_in_episode[:-2] & is_in_episode[2:]
    return is_in_episode


def compute_colour_probabilities(
    ladder: Sequence[LadderStep], is_step_met: NDArray, fallback: ArrayLike = False
) -> NDArray:
    """Return the [day, colour] fraction of paths in an episode of at least that colour, to two decimals.

    `is_step_met` comes from `evaluate_ladder_steps`, so the days start with the observed ones. For a `fallback`
    (persistence), the days after today are capped at `MAX_FALLBACK_PROBABILITY`.
    """
    probabilities = compute_episode_mask(ladder, is_step_met).mean(axis=-1).round(2)
    if fallback:
        after_today = slice(OBSERVED_DAYS + 1, None)
        probabilities[after_today] = np.minimum(probabilities[after_today], MAX_FALLBACK_PROBABILITY)
    return probabilities


def _find_qualifying_runs(ladder: Sequence[LadderStep], paths: NDArray) -> NDArray:
    """Return the [day, step, path] mask of the days of [day, path] `paths` that lie in a run which meets each step.

    Such a run is at least `days` consecutive days above `over`, with one above `peak_over`. For speed, the intermediate
    masks are packed with eight paths in each byte.
    """
    run_limits = [step.over for step in ladder]
    peak_limits = [max(step.over, step.peak_over) for step in ladder]
    exceeds = {limit: np.packbits(paths > limit, axis=-1) for limit in {*run_limits, *peak_limits}}
    is_over = np.stack([exceeds[limit] for limit in run_limits], axis=1)
    has_peaked = np.stack([exceeds[limit] for limit in peak_limits], axis=1)

    # Mark the days on which a run has reached both the length and the peak...
    is_met = is_over.copy()
    for index, step in enumerate(ladder):
        is_met[: step.days - 1, index] = 0
        for lag in range(1, step.days):
            is_met[lag:, index] &= is_over[:-lag, index]
    for day in range(1, len(paths)):
        has_peaked[day] |= has_peaked[day - 1] & is_over[day]
    is_met &= has_peaked
    # ...and extend the marks back to the run's first day.
    for day in range(len(paths) - 2, -1, -1):
        is_met[day] |= is_met[day + 1] & is_over[day]
    return np.unpackbits(is_met, axis=-1, count=paths.shape[1]).view(bool)


def _compute_shifted_day_aqi(paths: NDArray, profiles: NDArray) -> NDArray:
    """Return the [day, start, path] AQI of the 24 hours that start 1 to 23 hours into each day but the last.

    The index is not linear, so each day is converted to the PM2.5 that gives its AQI, and divided among its hours by
    the [day, hour] `profiles`. Missing values give 0.
    """
    pm25 = np.interp(paths, INDEX_BREAKPOINTS, _PM25_BREAKPOINTS)[:, None]
    elapsed_fraction = profiles.cumsum(axis=1)[:, :-1, None]
    means = pm25[:-1] * (1 - elapsed_fraction[:-1])
    means += pm25[1:] * elapsed_fraction[1:]
    np.rint(means, out=means)
    np.fmax(means, 0, out=means)
    return _AQI_BY_PM25.take(means.astype(np.intp), mode="clip")
