"""Find the past episodes that most resemble the present (Delle Monache et al. 2013), and what followed them.

A past day is compared by the region's pollution up to that day and by its weather from that day on. The pollution
of later days never enters the distance, and only days before the origin can match.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.aqi.daily_values import compute_mean_with_min_count
from airq_core.aqi.index import append_aqi, get_edition_for_timestamp
from airq_core.clock import DAY, floor_day
from airq_core.domain.dispersion import DailyWeather, describe_weather
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.places import infer_place
from airq_core.domain.variables import POLLUTANTS, THRESHOLDS, WEATHER_VARIABLES
from airq_core.forecasting.region_outlook import align_to_days
from airq_core.history import History
from airq_core.i18n.catalogue import Language
from airq_core.i18n.messages import Message, join_sentences
from airq_core.i18n.translator import Translator
from airq_core.store.explanations import load_last_batch_ids
from airq_core.store.history import load_history
from airq_core.store.issues import Issue

ANALOG_COUNT = 3
OUTCOME_DAYS = 7  # also the minimum distance between two analogs, so that they are different episodes
SEARCH_YEARS = 5
SEASON_HALF_WIDTH_DAYS = 60
MAX_CITY_COUNT = 24  # a larger region is sampled evenly, which bounds the time
MAX_CLEAN_AQI = THRESHOLDS[0]

# The weights in the distance, of each pollutant on the three days up to the start, and of each weather field on the
# five days from it.
_POLLUTANT_WEIGHTS = {"pm25": 2.0, "pm10": 1.0, "o3": 1.0}
_POLLUTION_DAY_WEIGHTS = np.array([0.15, 0.35, 0.5])
_PREVIOUS_DAY_COUNT = len(_POLLUTION_DAY_WEIGHTS) - 1
_WEATHER_WEIGHTS = {
    "east": 0.5,
    "north": 1.5,
    "wind_speed": 2.0,
    "humidity": 1.5,
    "temperature": 0.5,
    "warming": 1.0,
    "precipitation": 0.5,
    "boundary_layer_height": 1.0,
}
_WEATHER_DAY_WEIGHTS = np.array([0.25, 0.25, 0.2, 0.2, 0.1])


@dataclass(frozen=True)
class Analog:
    """A past episode, from the day that corresponds to the origin's date."""

    start: datetime
    distance: float  # the weighted root mean square of the features' differences, in standard deviations
    is_weather_compared: bool
    previous_aqi: int  # on the day before `start`. Like every AQI here, it is the mean of the cities
    aqi: list[int | None]  # [OUTCOME_DAYS], as observed
    peak_day: datetime
    peak_aqi: int
    worst_city: str | None  # that had the highest daily AQI in those days; None for a single city
    worst_aqi: int
    end_day: datetime | None  # the first day after a polluted peak with at most MAX_CLEAN_AQI, if within a week of it
    end_weather: Message | None  # the region's weather on `end_day`

    def describe_outcome(self, language: Language) -> str:
        """Say in `language` what followed: the peak, the worst city, and how the pollution ended."""
        _ = Translator(language)
        start = Message("analog.full_date", year=self.start.year, month=self.start.month, day=self.start.day)
        subject = Message("analog.region_subject") if self.worst_city else Message("analog.city_subject")
        if self.peak_aqi <= MAX_CLEAN_AQI:
            return _.render(Message("analog.clean", start=start, subject=subject, peak=self.peak_aqi))
        peak_day = _.format_date(self.peak_day)
        sentences = [Message("analog.peak", start=start, subject=subject, day=peak_day, peak=self.peak_aqi)]
        if self.worst_city:
            city = infer_place(self.worst_city).get_display_name(language)
            sentences.append(Message("analog.worst_city", city=city, aqi=self.worst_aqi))
        if self.end_day is None:
            sentences.append(Message("analog.no_end"))
        elif self.end_weather:
            sentences.append(Message("analog.end_weather", day=_.format_date(self.end_day), weather=self.end_weather))
        else:
            sentences.append(Message("analog.end", day=_.format_date(self.end_day)))
        return _.render(join_sentences(*sentences))


@dataclass(frozen=True)
class RegionDays:
    """A region's consecutive days. NaN is unknown."""

    first_day: datetime
    cities: Sequence[str]
    values: NDArray  # [day, city, variable] observed
    weather: dict[str, NDArray]  # by field: its [day] mean over the cities

    @classmethod
    def from_history(cls, history: History, cities: Sequence[str], first_day: datetime, day_count: int) -> Self:
        """Read `day_count` days as known at `history.end`. Days from its date on have only forecast weather."""
        last_day = first_day + (day_count - 1) * DAY
        editions = get_edition_for_timestamp(history.daily.get_window_times(last_day, day_count), "daily")
        values = append_aqi(history.daily.get_marked_window(last_day, day_count, cities), "daily", editions[:, None])
        leads = (first_day - floor_day(history.end)).days + np.arange(day_count)
        city_weather = history.guidance.weather.get_values([history.end], cities, leads, "daily")[0]
        fields = dict(zip(WEATHER_VARIABLES, np.moveaxis(city_weather, -1, 0), strict=True))
        fields["east"] = -fields["wind_speed"] * np.sin(np.radians(fields["wind_direction"]))
        fields["north"] = -fields["wind_speed"] * np.cos(np.radians(fields["wind_direction"]))
        weather = {name: compute_mean_with_min_count(field, axis=0, min_count=1) for name, field in fields.items()}
        weather["wind_direction"] = np.degrees(np.arctan2(-weather["east"], -weather["north"])) % 360
        weather["warming"] = np.diff(weather["temperature"], prepend=np.nan)
        return cls(first_day, cities, values, weather)

    def compute_mean_values(self) -> NDArray:
        """Return the [day, variable] mean over the cities, or NaN where under half of those with data have a value."""
        city_count = np.isfinite(self.values).any(axis=(0, 2)).sum()
        return compute_mean_with_min_count(self.values, axis=1, min_count=max(ceil(city_count / 2), 1))

    def compute_features(self, day_indices: NDArray) -> tuple[NDArray, NDArray]:
        """Return the [day, feature] pollution up to each of `day_indices`, and the weather from it on."""
        pollutant_indices = [POLLUTANTS.index(name) for name in _POLLUTANT_WEIGHTS]
        pollution = np.log1p(self.compute_mean_values()[:, pollutant_indices])
        fields = self.weather | {"precipitation": np.log1p(self.weather["precipitation"])}
        weather = np.column_stack([fields[name] for name in _WEATHER_WEIGHTS])
        previous_days = day_indices[:, None] + np.arange(-_PREVIOUS_DAY_COUNT, 1)
        next_days = day_indices[:, None] + np.arange(len(_WEATHER_DAY_WEIGHTS))
        return np.hstack(list(pollution[previous_days.T])), np.hstack(list(weather[next_days.T]))


def load_analogs(connection: Connection, issues: Sequence[Issue]) -> list[Analog]:
    """Find the analogs of the region of published daily `issues`, one for each city, at their latest origin."""
    if not issues:
        return []
    issue = max(issues, key=lambda candidate: candidate.origin)
    cities = sorted(candidate.city for candidate in issues)
    cities = cities[:: ceil(len(cities) / MAX_CITY_COUNT)]
    last_batch_id = load_last_batch_ids(connection, [issue]).get(issue.id)
    seasons = []
    for years_ago in range(SEARCH_YEARS + 1):
        centre = floor_day(issue.origin) - round(365.25 * years_ago) * DAY
        first_day = centre - (SEASON_HALF_WIDTH_DAYS + _PREVIOUS_DAY_COUNT) * DAY
        stop_day = centre + ((SEASON_HALF_WIDTH_DAYS if years_ago else 0) + 2 * OUTCOME_DAYS) * DAY
        end = min(stop_day, issue.origin)
        live_time = None if years_ago else issue.live_time
        history = load_history(
            connection, end, (end - first_day).days, cities, live_time=live_time, last_batch_id=last_batch_id
        )
        seasons.append(RegionDays.from_history(history, cities, first_day, (stop_day - first_day).days))
    today = floor_day(issue.origin)
    forecasts = {candidate.city: candidate.forecast for candidate in issues}
    today_values = [align_to_days(forecasts[city], today).value[0, 0, 0] for city in cities]
    return find_analogs(seasons, today, np.array(today_values))


def find_analogs(seasons: Sequence[RegionDays], today: datetime, today_values: NDArray) -> list[Analog]:
    """Return up to `ANALOG_COUNT` separate episodes of `seasons` that resemble `today`, the nearest first.

    The first of `seasons` must extend `OUTCOME_DAYS` past `today`. A candidate needs an AQI on its previous day, and
    on most days of its outcome, which must end before `today`. `today_values` is the [city, variable] forecast of
    `today`, which reflects the hours observed so far, such as dust that arrived in the night.
    """
    today_index = (today - seasons[0].first_day).days
    present_values = seasons[0].values.copy()
    present_values[today_index] = today_values
    present_season = replace(seasons[0], values=present_values)
    present_pollution, present_weather = present_season.compute_features(np.array([today_index]))
    candidates = [(season, _list_candidate_indices(season, today)) for season in seasons]
    keys = [(season, int(index)) for season, indices in candidates for index in indices]
    if not keys or np.isnan(present_pollution).all():
        return []
    pollution, weather = map(
        np.vstack, zip(*(season.compute_features(days) for season, days in candidates), strict=True)
    )
    weights = np.concatenate(
        [
            np.outer(_POLLUTION_DAY_WEIGHTS, list(_POLLUTANT_WEIGHTS.values())).ravel(),
            np.outer(_WEATHER_DAY_WEIGHTS, list(_WEATHER_WEIGHTS.values())).ravel(),
        ]
    )
    present = np.hstack([present_pollution, present_weather])[0]
    distances = _compute_distances(present, np.hstack([pollution, weather]), weights)
    is_weather_compared = np.isfinite(weather - present_weather).any(axis=1)

    analogs: list[Analog] = []
    for key_index in np.argsort(distances, kind="stable"):
        season, day_index = keys[key_index]
        start = season.first_day + day_index * DAY
        if all(abs(start - analog.start) >= OUTCOME_DAYS * DAY for analog in analogs):
            analogs.append(_build_analog(season, day_index, distances[key_index], is_weather_compared[key_index]))
        if len(analogs) == ANALOG_COUNT:
            break
    return analogs


def _list_candidate_indices(season: RegionDays, today: datetime) -> NDArray:
    """Return the indices of the days of `season` that can start an analog of `today`."""
    has_aqi = np.isfinite(season.compute_mean_values()[:, AQI_INDEX])
    last_index = min(len(has_aqi) - 2 * OUTCOME_DAYS, (today - season.first_day).days - OUTCOME_DAYS)
    indices = np.arange(_PREVIOUS_DAY_COUNT, last_index + 1)
    observed_day_counts = has_aqi[indices[:, None] + np.arange(OUTCOME_DAYS)].sum(axis=1)
    return indices[has_aqi[indices - 1] & (observed_day_counts >= OUTCOME_DAYS - 1)]


def _compute_distances(present: NDArray, candidates: NDArray, weights: NDArray) -> NDArray:
    """Return the weighted root mean square distance from the [feature] `present` to [candidate, feature] `candidates`.

    Features are standardized over the candidates. One that the present lacks, or that does not vary, is ignored. Where
    a candidate lacks one, it gets the mean squared difference of the others, so missing data earns no advantage.
    """
    means = compute_mean_with_min_count(candidates, axis=0, min_count=1)
    variances = compute_mean_with_min_count((candidates - means) ** 2, axis=0, min_count=1)
    is_used = np.isfinite(present) & (variances > 1e-9)
    if not is_used.any():
        return np.zeros(len(candidates))
    squares = (candidates - present)[:, is_used] ** 2 / variances[is_used]
    squares = np.where(np.isnan(squares), np.nanmean(squares, axis=0), squares)
    return np.sqrt(np.average(squares, axis=1, weights=weights[is_used]))


def _build_analog(season: RegionDays, start_index: int, distance: float, is_weather_compared: bool) -> Analog:
    """Summarize the `OUTCOME_DAYS` of `season` from `start_index`."""
    mean_aqi = season.compute_mean_values()[:, AQI_INDEX].round()
    outcome = slice(start_index, start_index + OUTCOME_DAYS)
    peak_index = start_index + int(np.nanargmax(mean_aqi[outcome]))
    city_peaks = np.fmax.reduce(season.values[outcome, :, AQI_INDEX], axis=0)
    is_clean = mean_aqi[peak_index : peak_index + OUTCOME_DAYS + 1] <= MAX_CLEAN_AQI
    end_day = None
    end_weather = None
    if is_clean.any() and not is_clean[0]:
        end_index = peak_index + int(is_clean.argmax())
        end_day = season.first_day + end_index * DAY
        end_weather = describe_weather(
            DailyWeather._make(season.weather[name][end_index] for name in DailyWeather._fields)
        )
    return Analog(
        start=season.first_day + start_index * DAY,
        distance=float(distance),
        is_weather_compared=bool(is_weather_compared),
        previous_aqi=int(mean_aqi[start_index - 1]),
        aqi=[None if np.isnan(aqi) else int(aqi) for aqi in mean_aqi[outcome]],
        peak_day=season.first_day + peak_index * DAY,
        peak_aqi=int(mean_aqi[peak_index]),
        worst_city=season.cities[int(np.nanargmax(city_peaks))] if len(season.cities) > 1 else None,
        worst_aqi=int(np.nanmax(city_peaks)),
        end_day=end_day,
        end_weather=end_weather or None,
    )
