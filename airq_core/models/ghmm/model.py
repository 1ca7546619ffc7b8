"""The `ghmm` model: its rolling window of daily data, and one predictor for each target index."""

from collections.abc import Mapping, Sequence
from copy import copy
from datetime import datetime
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.forecast import get_forecast_editions
from airq_core.aqi.index import INDEX_BREAKPOINTS, get_edition_for_day
from airq_core.clock import DAY, get_last_complete_day
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.history import History
from airq_core.models.contract import DataRequirements, Model
from airq_core.models.ghmm.hmm import HiddenMarkovModel
from airq_core.models.ghmm.predictor import FIT_ITERATIONS, UPDATE_ITERATIONS, IndexPredictor, search_predictor
from airq_core.models.ghmm.series import read_daily_window, to_model_series
from airq_core.models.saving import pack_arrays, unpack_arrays
from airq_core.settings.models import MAX_GHMM_WINDOW_DAYS

# The window is stored in the fit, so a daily run reads only this many days, including any revisions to them.
RECENT_DAYS = 35


class Ghmm(Model):
    """Daily AQI. Lead 0 is one step after the last complete day; today's hours and the weather are not read."""

    name = "ghmm"
    variables: ClassVar = {"daily": ("aqi",)}
    leads: ClassVar = {"daily": range(6)}
    is_shared = False
    requirements = DataRequirements(
        "daily", minimum_days=60, fit_days=MAX_GHMM_WINDOW_DAYS, forecast_days=RECENT_DAYS + 1
    )

    window_: NDArray  # a result of `read_daily_window`, ending at the last complete day of `trained_through_`
    predictors_: list[IndexPredictor]

    def _fit_parameters(self, history: History, cities: Sequence[str], previous: Self | None) -> None:
        """Search for each predictor's state count and inputs, or keep those of `previous` and only refit its HMMs."""
        settings = self.settings.ghmm
        last_day = get_last_complete_day(history.end)
        self.window_ = read_daily_window(history, self.city_, last_day, settings.window_days)
        series = _to_training_series(self.window_, last_day)
        if previous:
            self.predictors_ = [predictor.refit_hmm(series, FIT_ITERATIONS) for predictor in previous.predictors_]
            return
        targets = ("aqi",) if settings.mode == "direct" else POLLUTANTS
        self.predictors_ = [search_predictor(series, target, settings.inputs, settings.matches) for target in targets]

    def count_training_data(self, history: History, cities: Sequence[str]) -> list[int]:
        """Count the observed days of each pollutant and emission, since any of them may be selected as an input."""
        last_day = get_last_complete_day(history.end)
        window = read_daily_window(history, cities[0], last_day, self.settings.ghmm.window_days)
        return np.isfinite(window).sum(axis=0).tolist()

    def update(self, history: History) -> Self:
        """Return a copy whose window ends at the last complete day of `history`, or `self` if it already does.

        The HMMs are refitted after each new day, so one call over several days equals one call on each day.
        """
        last_day = get_last_complete_day(history.end)
        new_day_count = min((last_day - get_last_complete_day(self.trained_through_)).days, RECENT_DAYS)
        if new_day_count <= 0:
            return self
        window_length = len(self.window_)
        extended_window = self._build_window(history, last_day, window_length + new_day_count - 1)
        updated = copy(self)
        for offset in range(new_day_count):
            updated.window_ = extended_window[offset : offset + window_length]
            window_end = last_day - (new_day_count - 1 - offset) * DAY
            series = _to_training_series(updated.window_, window_end)
            updated.predictors_ = [predictor.refit_hmm(series, UPDATE_ITERATIONS) for predictor in updated.predictors_]
        updated.trained_through_ = history.end
        return updated

    def predict(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> Forecast:
        """Forecast the fitted city's daily AQI, each lead under its own day's edition. Other `cities` get NaN."""
        forecast = self.create_empty_forecast(resolution, origins, cities)
        if self.city_ not in cities:
            return forecast
        aqi = forecast.value[:, list(cities).index(self.city_), :, AQI_INDEX]
        for origin_index, (origin, editions) in enumerate(
            zip(origins, get_forecast_editions(forecast)[:, 0], strict=True)
        ):
            window = self._build_window(history, get_last_complete_day(origin), len(self.window_))
            for edition in np.unique(editions):
                lead_mask = editions == edition
                aqi[origin_index, lead_mask] = self.predict_indices(window, edition).max(axis=0)[lead_mask]
        return forecast

    def predict_indices(self, window: NDArray, edition: int) -> NDArray:
        """Forecast the AQI, or the six sub-indices, as [target, lead] for the days after a `read_daily_window`.

        The values are in index units under `edition`, capped at the top of the scale, and NaN for a stale target.
        """
        series = to_model_series(window, edition)
        lead_count = len(self.leads["daily"])
        indices = [predictor.forecast(series, lead_count, self.settings.ghmm.matches) for predictor in self.predictors_]
        return np.minimum(indices, INDEX_BREAKPOINTS[-1])

    def _build_window(self, history: History, last_day: datetime, length: int) -> NDArray:
        """Return the `length` days up to `last_day`: the stored window, overlaid with RECENT_DAYS of `history`."""
        shift_days = (last_day - get_last_complete_day(self.trained_through_)).days
        window = self._shift_window(shift_days, length)
        recent = read_daily_window(history, self.city_, last_day, RECENT_DAYS)
        window[-RECENT_DAYS:] = np.where(np.isnan(recent), window[-RECENT_DAYS:], recent)
        return window

    def _shift_window(self, shift_days: int, length: int) -> NDArray:
        """Return a copy of the stored window, cut or NaN-padded to `length` days that end `shift_days` later."""
        rows = np.arange(-length, 0) + len(self.window_) + shift_days
        is_stored = (rows >= 0) & (rows < len(self.window_))
        return np.where(is_stored[:, None], self.window_[np.where(is_stored, rows, 0)], np.nan)

    def export_parts(self) -> dict[str, bytes]:
        parts = {"window.npz": pack_arrays({"days": self.window_, "city": np.array(self.city_)})}
        for index, predictor in enumerate(self.predictors_):
            parts[f"chain_{index}.npz"] = pack_arrays({"inputs": np.array(predictor.inputs)} | vars(predictor.hmm))
        return parts

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        window_arrays = unpack_arrays(parts["window.npz"])
        self.city_ = window_arrays["city"].item()
        self.window_ = window_arrays["days"]
        self.predictors_ = [_unpack_predictor(parts[name]) for name in sorted(parts) if name.startswith("chain_")]


def _unpack_predictor(data: bytes) -> IndexPredictor:
    arrays = unpack_arrays(data)
    inputs = tuple(arrays.pop("inputs").tolist())
    return IndexPredictor(inputs, HiddenMarkovModel(**arrays))


def _to_training_series(window: NDArray, last_day: datetime) -> NDArray:
    """Convert a `window` that ends on `last_day` to model series, under the AQI edition of the following day."""
    return to_model_series(window, int(get_edition_for_day(last_day + DAY)))
