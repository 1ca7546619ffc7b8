"""The `Model` base class. `tests/models/contract.py` checks its invariants for every model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Self

import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import DAY
from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import EVERY_CITY, Resolution
from airq_core.errors import InsufficientDataError, UsageError
from airq_core.history import CitiesLike, History
from airq_core.i18n.formatting import RESOLUTION_NAMES
from airq_core.i18n.messages import Message
from airq_core.numerics.threads import limit_to_one_thread
from airq_core.settings.models import ModelSettings
from airq_core.tabular.schemas import TimeLike, to_beijing_times

COLD_START_INTERVAL_DAYS = 30
MAX_DATA_GROWTH_FACTOR = 2  # since the cold start; more forces another one


@dataclass(frozen=True)
class DataRequirements:
    """How many days of history a model reads. It must ignore older data, which the service may not load."""

    resolution: Resolution  # of the observations that count towards `minimum_days`
    minimum_days: int  # observed days that a city must have before a fit
    fit_days: int  # lookback of `fit`
    forecast_days: int  # lookback of `update` and `predict` from an origin
    reads_other_cities: bool = False  # whether it reads cities other than those requested
    guidance_days: int = 3  # `update` and `predict` request no guidance valid at, or as of, an earlier time

    def count_max_observed_days(self, history: History, cities: Sequence[str]) -> int:
        """Return the largest count of observed days within `fit_days` among `cities`, or 0 if there is no city."""
        return max((history.count_observed_days(city, self.resolution, self.fit_days) for city in cities), default=0)


@dataclass(frozen=True)
class ColdStart:
    """The record of a fit from scratch, with all its searches. Later fits are warm: each starts from the previous one.

    The field names are keys in stored fits.
    """

    time: datetime  # the end of the history that it was fitted on
    recipe: str  # the relevant settings as JSON, followed by the city of a per-city fit
    amounts: list[int]  # the result of `Model.count_training_data`


class Model(ABC):
    """A forecaster that reads only data up to each origin.

    The constructor stores settings, `fit` learns, and learned attributes end in an underscore.

    - The result of `predict` for an origin depends only on the fit and on `history.until(origin)`. The history may
      extend past an origin, so that one call can serve many origins.
    - The same history, settings and previous fit give the same model.
    - `fit` alone decides whether to warm-start, and passes the previous fit to `_fit_parameters` only then. That fit
      must have seen no later data. Its cold start must have the same settings and city, be younger than
      `cold_start_interval_days`, and have had at least half of each of the current `count_training_data`.
    - Values are never negative. They are NaN where a city lacks the recent data for a forecast.
    - Missing history or weather raises `InsufficientDataError`, and an invalid fit raises `FitFailedError`.

    >>> from airq_core.models.persistence import Persistence
    >>> hours = pd.date_range("2024-01-01", periods=3, freq="h")
    >>> table = pd.DataFrame({"city": "北京", "resolution": "hourly", "observed_at": hours, "pm25": [30, 40, 50]})
    >>> history = History.from_tables(table)
    >>> model = Persistence().fit(history, ["北京"])
    >>> model.forecast(history, ["北京"], hours[1:], "hourly").query("lead == 1")["value"].tolist()
    [40.0, 50.0]
    """

    name: ClassVar[str]
    variables: ClassVar[Mapping[Resolution, tuple[str, ...]]]
    leads: ClassVar[Mapping[Resolution, range]]
    is_shared: ClassVar[bool]  # True: one fit serves every city. False: `fit` takes exactly one city
    requirements: ClassVar[DataRequirements]
    builds_on: ClassVar[tuple[type["Model"], ...]] = ()  # base models, whose fits are part of this model's fit

    trained_through_: datetime
    city_: str = EVERY_CITY  # the city of a fit that is not shared
    cold_start_: ColdStart | None = None  # None: this fit cannot be a warm start
    bases_: Mapping[str, "Model"]  # the fits of `builds_on` by name, set before `_fit_parameters` runs

    def __init__(self, settings: ModelSettings | None = None) -> None:
        self.settings = settings or ModelSettings()

    @limit_to_one_thread()
    def fit(
        self,
        history: History,
        cities: CitiesLike,
        previous: Self | None = None,
        *,
        bases: Sequence["Model"] = (),
        ignore_cold_start_age: bool = False,
    ) -> Self:
        """Fit this model in place on `history`, and return it.

        Args:
            history: The training data.
            cities: Exactly one city, unless the model is shared, in which case it trains on every city in `history`.
            previous: An earlier fit, used as a warm start if it is compatible. It is not modified.
            bases: Existing fits of `builds_on`. One that is missing, or has seen later data, is fitted here.
            ignore_cold_start_age: Warm-start even if a cold start is due, to extend a holdout fit to the present.

        Raises:
            InsufficientDataError: No training city has `requirements.minimum_days` of observations.
            UsageError: The model is not shared, and `cities` is not exactly one city.
        """
        cities = history.find_cities(cities, allow_absent=True)
        if not self.is_shared and len(cities) != 1:
            raise UsageError(f"A {self.name} fit belongs to one city, but {len(cities)} were given.")
        training_cities = history.cities if self.is_shared else cities
        self._check_history_length(history, training_cities)
        cold_start = ColdStart(
            history.end, self._serialize_configuration(cities), self.count_training_data(history, training_cities)
        )
        if previous and not self._can_warm_start(previous, cold_start, ignore_cold_start_age):
            previous = None
        self.cold_start_ = previous.cold_start_ if previous else cold_start
        self.bases_ = self._fit_base_models(history, cities, previous, bases)
        self.city_ = EVERY_CITY if self.is_shared else cities[0]
        self._fit_parameters(history, cities, previous)
        self.trained_through_ = history.end
        return self

    def with_shared_cache(self, full_history: History) -> Self:
        """Let copies of this unfitted model share preprocessing, and return it. By default nothing is shared.

        Each copy must be fitted on `full_history` or on `full_history.until(time)`.
        """
        return self

    @property
    def cold_start_interval_days(self) -> int:
        """The age at which a cold start expires, so that the next fit is cold."""
        return COLD_START_INTERVAL_DAYS

    def count_training_data(self, history: History, cities: Sequence[str]) -> list[int]:
        """Count each kind of data that a cold start's choices depend on. By default, the observed days of `cities`."""
        requirements = self.requirements
        day_counts = (
            history.count_observed_days(city, requirements.resolution, requirements.fit_days) for city in cities
        )
        return [sum(day_counts)]

    def create_empty_forecast(
        self, resolution: Resolution, origins: pd.DatetimeIndex, cities: Sequence[str]
    ) -> Forecast:
        """Create an all-NaN forecast with this model's leads, for `predict` to fill in."""
        return Forecast.create_empty(resolution, origins, cities, self.leads[resolution])

    def uses_weather(self, city: str) -> bool:
        """Return whether this fit uses weather forecasts for `city`. Users are notified when no member did."""
        return False

    @property
    def guidance_sources(self) -> list[str]:
        """The sources of pollutant forecasts that this fit uses. Users are notified when one is late."""
        return []

    def update(self, history: History) -> Self:
        """Apply a cheap incremental update, as done at each origin. Return a new model, or `self` if unchanged."""
        return self

    def predict_ablated(
        self, history: History, cities: Sequence[str], origin: datetime, is_kept: NDArray
    ) -> Forecast | None:
        """Make a daily forecast with some inputs usual or unknown, for attribution. None means unsupported.

        `cities` are in `history`, and may repeat. `is_kept` is the [city, `INPUT_GROUPS`] mask of the inputs that keep
        their actual values. Where all do, the result equals that of `predict`.
        """
        return None

    def check_fitted(self) -> None:
        """Raise `UsageError` unless the model was fitted or loaded."""
        if not hasattr(self, "trained_through_"):
            raise UsageError(f"This {self.name} model is not fitted. Call fit(history, cities) first.")

    def forecast(
        self, history: History, cities: CitiesLike, origins: TimeLike | Sequence[TimeLike], resolution: Resolution
    ) -> pd.DataFrame:
        """Validate the arguments, convert city names and times, and return the result of `predict` as a long table.

        Raises:
            UsageError: The model is unfitted, does not serve `resolution` or one of `cities`, or an origin is missing.
        """
        self.check_fitted()
        if resolution not in self.variables:
            raise UsageError(f"{self.name} makes no {resolution} forecasts.")
        city_names = history.find_cities(cities)
        other_cities = [name for name in city_names if self.city_ not in (name, EVERY_CITY)]
        if other_cities:
            raise UsageError(f"This {self.name} fit belongs to {self.city_}, not to {', '.join(other_cities)}.")
        origin_times = to_beijing_times(origins)
        if origin_times.hasnans:
            raise UsageError(f"origins has {origin_times.isna().sum()} empty values. Drop them.")
        return self.predict(history, city_names, origin_times, resolution).to_table(self.name)

    @abstractmethod
    def _fit_parameters(self, history: History, cities: Sequence[str], previous: Self | None) -> None:
        """Set the learned attributes from `history`. `previous` is a valid warm start, or None for a cold start."""

    @abstractmethod
    def predict(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> Forecast:
        """Forecast every lead for each of `cities` from each of `origins`."""

    @abstractmethod
    def export_parts(self) -> dict[str, bytes]:
        """Serialise the learned attributes as file contents by file name. Loading them must run no stored code."""

    @abstractmethod
    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        """Set the learned attributes of a new instance from the result of `export_parts`."""

    def _check_history_length(self, history: History, cities: Sequence[str]) -> None:
        """Raise InsufficientDataError unless at least one of `cities` has the required number of observed days."""
        requirements = self.requirements
        observed_days = requirements.count_max_observed_days(history, cities)
        if observed_days < requirements.minimum_days:
            raise InsufficientDataError(
                Message(
                    "model.insufficient_history",
                    model=self.name,
                    needed=requirements.minimum_days,
                    resolution=RESOLUTION_NAMES[requirements.resolution],
                    found=observed_days,
                )
            )

    def _serialize_configuration(self, cities: Sequence[str]) -> str:
        """Return the seed and the settings of this model and its bases as JSON, then the city of a per-city fit."""
        table_names = {model.name.replace("-", "_") for model in (type(self), *self.builds_on)}
        settings_json = self.settings.model_dump_json(include={"seed", *table_names})
        return settings_json if self.is_shared else settings_json + cities[0]

    def _can_warm_start(self, previous: Self, current: ColdStart, ignore_age: bool) -> bool:
        """Return whether `previous` is a valid warm start. `current` describes a cold start on the present data.

        `previous` must have seen no later data. Its cold start must have the same configuration, be unexpired unless
        `ignore_age`, and have had at least 1 / `MAX_DATA_GROWTH_FACTOR` of each current data count.
        """
        original = previous.cold_start_
        if original is None or previous.trained_through_ > current.time or original.recipe != current.recipe:
            return False
        if not ignore_age and current.time - original.time >= self.cold_start_interval_days * DAY:
            return False
        counts = zip(original.amounts, current.amounts, strict=True)
        return all(count <= MAX_DATA_GROWTH_FACTOR * original_count for original_count, count in counts)

    def _fit_base_models(
        self, history: History, cities: Sequence[str], previous: Self | None, existing_fits: Sequence["Model"]
    ) -> dict[str, "Model"]:
        """Return a fit of each of `builds_on` by name, reusing `existing_fits` that have seen no later data."""
        reusable_fits = {model.name: model for model in existing_fits if model.trained_through_ <= history.end}
        base_models = {}
        for base_class in self.builds_on:
            name = base_class.name
            if name in reusable_fits:
                base_models[name] = reusable_fits[name]
            else:
                previous_base = previous.bases_[name] if previous else None
                base_models[name] = base_class(self.settings).fit(history, cities, previous_base)
        return base_models
