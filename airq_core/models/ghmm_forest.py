"""The `ghmm-forest` model: the GHMM paper's fusion, equations 5 to 7."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import DAY, floor_day
from airq_core.domain.forecast import AQI_INDEX, Forecast, compute_valid_times
from airq_core.domain.variables import Resolution
from airq_core.errors import InsufficientDataError
from airq_core.history import History
from airq_core.i18n.messages import Message
from airq_core.models.contract import DataRequirements, Model
from airq_core.models.forest import TRAINING_ORIGIN_OFFSET, Forest
from airq_core.models.ghmm.model import Ghmm
from airq_core.models.saving import pack_arrays, unpack_arrays

VALIDATION_DAYS = 31


def compute_ghmm_weight(ghmm: NDArray, forest: NDArray, observed: NDArray) -> NDArray:
    """Compute the GHMM's weight by equation 6: the mean over days of the forest's share of the two absolute errors.

    The forecasts `ghmm` and `forest`, and `observed`, are [day, ...]. Days with a missing value, or with both errors
    zero, are ignored; if no day is left, the weight is 0.5. The forest's weight (equation 7) is one minus this.

    >>> compute_ghmm_weight(np.array([90.0, 70.0]), np.array([130.0, 50.0]), np.array([100.0, 60.0])).item()
    0.625
    """
    forest_error = np.abs(observed - forest)
    total_error = np.abs(observed - ghmm) + forest_error
    is_counted = total_error > 0
    forest_shares = np.divide(forest_error, total_error, out=np.zeros(total_error.shape), where=is_counted)
    mean_share = forest_shares.sum(axis=0) / np.maximum(is_counted.sum(axis=0), 1)
    return np.where(is_counted.any(axis=0), mean_share, 0.5)


class GhmmForest(Model):
    """A weighted mean of `ghmm` and `forest`. Each lead's weight comes from 31 days of out-of-sample forecasts."""

    name = "ghmm-forest"
    variables: ClassVar = {"daily": ("aqi",)}
    leads = Forest.leads
    is_shared = False
    requirements = DataRequirements(
        "daily",
        minimum_days=max(Ghmm.requirements.minimum_days, Forest.requirements.minimum_days) + VALIDATION_DAYS,
        fit_days=max(Ghmm.requirements.fit_days, Forest.requirements.fit_days) + VALIDATION_DAYS,
        forecast_days=max(Ghmm.requirements.forecast_days, Forest.requirements.forecast_days),
    )
    builds_on = (Forest, Ghmm)  # the forest is first because missing weather, the usual failure, is cheap to detect

    weights_: NDArray  # [lead]: the GHMM's weight
    validation_forecasts_: NDArray  # [member, origin, lead]: the GHMM's and the forest's, which set the weights

    @property
    def ghmm_(self) -> Ghmm:
        return cast(Ghmm, self.bases_[Ghmm.name])

    @property
    def forest_(self) -> Forest:
        return cast(Forest, self.bases_[Forest.name])

    def uses_weather(self, city: str) -> bool:
        return self.forest_.uses_weather(city)

    def _fit_parameters(self, history: History, cities: Sequence[str], previous: Self | None) -> None:
        """Set each lead's weight from the two members' out-of-sample forecasts of the last VALIDATION_DAYS."""
        last_origin = floor_day(history.end) - DAY + TRAINING_ORIGIN_OFFSET
        origins = pd.date_range(end=last_origin, periods=VALIDATION_DAYS, freq=DAY, unit="s")
        if previous:
            self.validation_forecasts_ = previous._extend_validation_forecasts(history, origins)
        else:
            self.validation_forecasts_ = self._compute_validation_forecasts(history, cities, origins)
        valid_at = compute_valid_times(origins, "daily", self.leads["daily"])
        observed_aqi = history.daily.table(cities[0])["aqi"]
        observed = observed_aqi.reindex(valid_at.ravel()).to_numpy().reshape(valid_at.shape)
        ghmm_forecasts, forest_forecasts = self.validation_forecasts_
        self.weights_ = compute_ghmm_weight(ghmm_forecasts, forest_forecasts, observed)

    def _compute_validation_forecasts(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex
    ) -> NDArray:
        """Fit both members without the last VALIDATION_DAYS, and return their forecasts [member, origin, lead]."""
        training_history = history.until(history.end - VALIDATION_DAYS * DAY)
        try:
            forest = Forest(self.settings).fit(training_history, cities)
            ghmm = Ghmm(self.settings).fit(training_history, cities)
        except InsufficientDataError as error:
            message = Message("ghmm_forest.insufficient_history", count=VALIDATION_DAYS, lack=error)
            raise InsufficientDataError(message) from error
        return _predict_members(ghmm, forest, history, origins)

    def _extend_validation_forecasts(self, history: History, origins: pd.DatetimeIndex) -> NDArray:
        """Return the newest VALIDATION_DAYS of forecasts [member, origin, lead], for a warm fit that follows this one.

        They are this fit's stored forecasts, followed by its members' forecasts from the `origins` since it was fitted.
        """
        new_origins = origins[origins >= floor_day(self.trained_through_)]
        new_forecasts = np.full((2, len(new_origins), len(self.leads["daily"])), np.nan)
        if len(new_origins):
            with suppress(InsufficientDataError):  # days without weather stay NaN
                new_forecasts = _predict_members(self.ghmm_, self.forest_, history, new_origins)
        return np.concatenate([self.validation_forecasts_, new_forecasts], axis=1)[:, -VALIDATION_DAYS:]

    def update(self, history: History) -> Self:
        """Return a copy with its GHMM updated to `history`, or `self` if the GHMM is unchanged."""
        ghmm = self.ghmm_.update(history)
        if ghmm is self.ghmm_:
            return self
        updated = copy(self)
        updated.bases_ = {**self.bases_, Ghmm.name: ghmm}
        updated.trained_through_ = ghmm.trained_through_
        updated.cold_start_ = None  # its GHMM has now seen the days that a warm fit would validate it on
        return updated

    def predict(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> Forecast:
        """Forecast the daily AQI as the weighted mean of the two members' forecasts."""
        forecast = self.forest_.predict(history, cities, origins, resolution)
        forest_aqi = forecast.value[..., AQI_INDEX]
        ghmm_aqi = self.ghmm_.predict(history, cities, origins, resolution).value[..., AQI_INDEX]
        forecast.value[..., AQI_INDEX] = self.weights_ * ghmm_aqi + (1 - self.weights_) * forest_aqi
        return forecast

    def export_parts(self) -> dict[str, bytes]:
        return {"weights.npz": pack_arrays({"ghmm": self.weights_, "unseen": self.validation_forecasts_})}

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        arrays = unpack_arrays(parts["weights.npz"])
        self.weights_ = arrays["ghmm"]
        self.validation_forecasts_ = arrays["unseen"]
        self.city_ = self.ghmm_.city_


def _predict_members(ghmm: Ghmm, forest: Forest, history: History, origins: pd.DatetimeIndex) -> NDArray:
    """Return the AQI forecasts of `ghmm` and `forest` as [member, origin, lead]. Later data fills missing weather."""
    forest_aqi = forest.predict_aqi(history, ghmm.city_, origins, fill_missing_weather=True)
    ghmm_aqi = ghmm.predict(history, [ghmm.city_], origins, "daily").value[:, 0, :, AQI_INDEX]
    return np.stack([ghmm_aqi, forest_aqi])
