"""The `forest` model: the GHMM paper's meteorological correlation model."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.index import INDEX_BREAKPOINTS, get_edition_for_day
from airq_core.clock import DAY, HOUR, get_last_complete_day
from airq_core.domain.forecast import AQI_INDEX, Forecast, compute_valid_times
from airq_core.domain.variables import BASIC_WEATHER_VARIABLES, POLLUTANTS, Resolution
from airq_core.errors import InsufficientDataError
from airq_core.history import History
from airq_core.i18n.messages import Message
from airq_core.models.contract import DataRequirements, Model
from airq_core.models.ghmm.series import (
    LEVEL_WINDOW_DAYS,
    compute_trailing_mean,
    count_trailing_missing_days,
    read_daily_window,
    to_model_series,
)
from airq_core.models.saving import pack_arrays, unpack_arrays
from airq_core.numerics.gaps import fill_forward
from airq_core.numerics.trees import TreeEnsemble

LEADS = range(6)
WEATHER_LAG_DAYS = 2
# Training uses each day's weather as it was forecast at this time of the day before.
TRAINING_ORIGIN_OFFSET = 17 * HOUR
# A feature is used if it is present on at least this fraction of the training days.
MIN_FEATURE_COVERAGE = 0.8
LEVEL_FRACTION = 0.5  # of the trailing mean of the log AQI, which is subtracted from the target
WEATHER_ADVICE = Message("forest.enable_weather")


class Forest(Model):
    """A random forest for daily AQI, from the weather of the day and the two before it, the season and any emissions.

    The target is the log AQI minus a fraction of its 30-day trailing mean, because trees cannot extrapolate a trend.
    """

    name = "forest"
    variables: ClassVar = {"daily": ("aqi",)}
    leads: ClassVar = {"daily": LEADS}
    is_shared = False
    requirements = DataRequirements("daily", minimum_days=60, fit_days=730, forecast_days=LEVEL_WINDOW_DAYS + 1)

    edition_: int  # of the AQI that the trees were fitted on
    trees_: TreeEnsemble
    feature_medians_: NDArray  # [feature]: the training median, imputed for a missing value; NaN for an unused feature

    def _fit_parameters(self, history: History, cities: Sequence[str], previous: Self | None) -> None:
        """Fit the trees on the days that have both AQI and weather. There is no warm start: `previous` is unused."""
        city = cities[0]
        last_day = get_last_complete_day(history.end)
        window = read_daily_window(history, city, last_day, self.requirements.fit_days)
        self.edition_ = int(get_edition_for_day(last_day + DAY))
        log_aqi = to_model_series(window, self.edition_)[:, AQI_INDEX]
        # At an origin on the evening before the target day, the last complete day is two days before the target.
        target = log_aqi[2:] - LEVEL_FRACTION * compute_trailing_mean(log_aqi)[:-2]
        emissions = fill_forward(window[:-2, len(POLLUTANTS) :])
        origins = pd.date_range(end=last_day - DAY + TRAINING_ORIGIN_OFFSET, periods=len(target), freq=DAY)
        weather = _read_weather(history, city, origins, range(1 - WEATHER_LAG_DAYS, 2), fill_missing=True)
        is_usable = np.isfinite(target) & _has_required_weather(weather)[:, 0]
        # The first two days of a history contribute only to the trailing mean.
        if is_usable.sum() < self.requirements.minimum_days - 2:
            raise InsufficientDataError(
                Message(
                    "forest.insufficient_weather",
                    needed=self.requirements.minimum_days,
                    city=city,
                    found=is_usable.sum(),
                    advice=WEATHER_ADVICE,
                )
            )
        features = _build_features(weather, compute_valid_times(origins, "daily", [1]), emissions)[is_usable, 0]
        is_covered = np.isfinite(features).mean(axis=0) >= MIN_FEATURE_COVERAGE
        self.feature_medians_ = np.full(len(is_covered), np.nan)
        self.feature_medians_[is_covered] = np.nanmedian(features[:, is_covered], axis=0)
        self.trees_ = TreeEnsemble.fit(self._impute_features(features), target[is_usable], self.settings.seed)

    def uses_weather(self, city: str) -> bool:
        return city == self.city_

    def predict(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> Forecast:
        """Forecast the daily AQI of the fitted city with `predict_aqi`. Other `cities` get NaN."""
        forecast = self.create_empty_forecast(resolution, origins, cities)
        for city_index, city in enumerate(cities):
            if self.uses_weather(city):
                forecast.value[:, city_index, :, AQI_INDEX] = self.predict_aqi(history, city, origins)
        return forecast

    def predict_aqi(
        self, history: History, city: str, origins: pd.DatetimeIndex, *, fill_missing_weather: bool = False
    ) -> NDArray:
        """Forecast the AQI of `city` as [origin, lead], with NaN where weather is missing or the AQI is stale.

        `fill_missing_weather` replaces a missing weather forecast by data from after the origin, so it is only for
        fitting.

        Raises:
            InsufficientDataError: No origin has weather for any lead.
        """
        weather_leads = range(-WEATHER_LAG_DAYS, LEADS.stop)
        weather = _read_weather(history, city, origins, weather_leads, fill_missing=fill_missing_weather)
        has_weather = _has_required_weather(weather)
        if not has_weather.any():
            latest_origin = f"{origins.max():%Y-%m-%d %H:%M}"
            raise InsufficientDataError(
                Message("forest.no_weather_forecast", city=city, time=latest_origin, advice=WEATHER_ADVICE)
            )
        valid_at = compute_valid_times(origins, "daily", LEADS)
        level_offsets = np.full(valid_at.shape, np.nan)
        emissions = []
        for origin_index, (origin, editions) in enumerate(zip(origins, get_edition_for_day(valid_at), strict=True)):
            window = read_daily_window(history, city, get_last_complete_day(origin), LEVEL_WINDOW_DAYS)
            emissions.append(fill_forward(window[:, len(POLLUTANTS) :])[-1])
            levels = {edition: _compute_log_aqi_level(window, edition) for edition in {self.edition_, *editions}}
            # Under another edition than the fitted one, the full difference between the two levels is added.
            level_offsets[origin_index] = [
                levels[edition] - (1 - LEVEL_FRACTION) * levels[self.edition_] for edition in editions
            ]
        features = _build_features(weather, valid_at, np.array(emissions))
        tree_outputs = np.full(valid_at.shape, np.nan)
        tree_outputs[has_weather] = self.trees_.predict(self._impute_features(features[has_weather]))
        return np.minimum(np.exp(level_offsets + tree_outputs), INDEX_BREAKPOINTS[-1])

    def _impute_features(self, features: NDArray) -> NDArray:
        """Replace NaNs in `features` [row, feature] by the training medians, and drop the unused features."""
        imputed = np.where(np.isnan(features), self.feature_medians_, features)
        return imputed[:, np.isfinite(self.feature_medians_)]

    def export_parts(self) -> dict[str, bytes]:
        arrays = {
            "cities": np.array([self.city_]),
            "edition": np.array(self.edition_),
            "typical": self.feature_medians_,
        }
        return {"forest.npz": pack_arrays(arrays | vars(self.trees_))}

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        arrays = unpack_arrays(parts["forest.npz"])
        self.city_ = arrays.pop("cities").item()
        self.edition_ = arrays.pop("edition").item()
        self.feature_medians_ = arrays.pop("typical")
        self.trees_ = TreeEnsemble(**arrays)


def _compute_log_aqi_level(window: NDArray, edition: int) -> float:
    """Compute the trailing mean of the log AQI at the end of a `read_daily_window` result. NaN if the AQI is stale."""
    log_aqi = to_model_series(window, edition)[:, AQI_INDEX]
    return np.nan if count_trailing_missing_days(log_aqi) is None else compute_trailing_mean(log_aqi)[-1]


def _read_weather(
    history: History, city: str, origins: pd.DatetimeIndex, leads: range, *, fill_missing: bool
) -> NDArray:
    """Read the daily weather of `city` as known at each origin, as [origin, lead, BASIC_WEATHER_VARIABLES].

    With `fill_missing`, a value that was unknown at its origin is taken as known at `history.end`.
    """
    variable_count = len(BASIC_WEATHER_VARIABLES)
    weather = history.guidance.weather.get_values(origins, [city], leads, "daily")[:, 0, :, :variable_count]
    if not fill_missing:
        return weather
    origin_offsets = (origins.normalize() - pd.Timestamp(history.end).normalize()).days.to_numpy()
    leads_from_end = origin_offsets[:, None] + np.array(leads)
    first_lead = leads_from_end.min()
    lead_range = range(first_lead, leads_from_end.max() + 1)
    latest = history.guidance.weather.get_values([history.end], [city], lead_range, "daily")
    return np.where(np.isnan(weather), latest[0, 0, leads_from_end - first_lead, :variable_count], weather)


def _has_required_weather(weather: NDArray) -> NDArray:
    """Return a mask [origin, lead] of the target days in `weather` that have both temperature and wind speed."""
    required_indices = [BASIC_WEATHER_VARIABLES.index(name) for name in ("temperature", "wind_speed")]
    return np.isfinite(weather[:, WEATHER_LAG_DAYS:, required_indices]).all(-1)


def _build_features(weather: NDArray, valid_at: NDArray, emissions: NDArray) -> NDArray:
    """Build the features [origin, lead, feature]: lagged weather, its daily changes, the season and the emissions.

    Args:
        weather: [origin, day, BASIC_WEATHER_VARIABLES], starting WEATHER_LAG_DAYS before the first lead.
        valid_at: [origin, lead] target days.
        emissions: [origin, emission variable], the latest at each origin.
    """
    fields = dict(zip(BASIC_WEATHER_VARIABLES, np.moveaxis(weather, -1, 0), strict=True))
    # Only changes of pressure are used: its level differs between a station and a model's grid cell.
    pressure = fields.pop("pressure")
    wind_direction = np.radians(fields.pop("wind_direction"))
    wind_components = [fields["wind_speed"] * np.sin(wind_direction), fields["wind_speed"] * np.cos(wind_direction)]
    temperature_range = fields["temperature_max"] - fields["temperature"]
    states = np.stack([*fields.values(), *wind_components, temperature_range], axis=-1)
    changes = np.diff(np.stack([pressure, fields["temperature"], fields["humidity"]], axis=-1), axis=1)
    year_angle = 2 * np.pi * (valid_at - valid_at.astype("M8[Y]")) / np.timedelta64(365, "D")
    season = np.stack([np.sin(year_angle), np.cos(year_angle)], axis=-1)
    emissions_by_lead = np.repeat(emissions[:, None], valid_at.shape[1], axis=1)
    return np.concatenate(
        [states[:, 2:], states[:, 1:-1], changes[:, 1:], changes[:, :-1], season, emissions_by_lead], axis=-1
    )
