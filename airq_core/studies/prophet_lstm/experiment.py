"""Run the Prophet–LSTM paper's method, the service's model and persistence for one city."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import DAY
from airq_core.domain.variables import LABELS, POLLUTANTS
from airq_core.errors import InsufficientDataError
from airq_core.history import History
from airq_core.models.persistence import Persistence
from airq_core.models.prophet_lstm.model import ProphetLstm
from airq_core.models.prophet_lstm.network import HORIZON_DAYS
from airq_core.settings.models import ModelSettings
from airq_core.studies.prophet_lstm.recipe import RecipeResult, RecipeSize, run_recipe, validate_lstm_shape
from airq_core.studies.report import PERSISTENCE, SERVICE
from airq_core.studies.study import StudyRequest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServiceBacktest:
    """Daily forecasts of the service's model and of persistence, with the observations that verify them.

    Each array is [origin day, lead, variable]. `observed` is NaN wherever either forecast is missing.
    """

    model: ProphetLstm
    service: NDArray
    persistence: NDArray
    observed: NDArray

    @classmethod
    def from_history(cls, history: History, city: str, first_day: datetime, last_day: datetime, seed: int = 0) -> Self:
        """Fit `ProphetLstm` once before `first_day`, then forecast from 00:00 of each day through `last_day`."""
        origins = pd.date_range(first_day, last_day)
        leads = range(HORIZON_DAYS)
        model = ProphetLstm(ModelSettings(seed=seed)).fit(history.until(first_day), [city])
        service = model.predict(history, [city], origins, "daily").reindex_leads(leads).value[:, 0]
        persistence = Persistence().predict(history, [city], origins, "daily").reindex_leads(leads).value[:, 0]
        daily_table = history.daily.table(city)[:last_day]
        observed = np.stack([daily_table.reindex(origins + lead * DAY) for lead in leads], axis=1)
        return cls(model, service, persistence, np.where(np.isnan(service + persistence), np.nan, observed))


@dataclass(frozen=True)
class CityExperiment:
    """One city's observations and the results of every model."""

    city: str
    observed: pd.DataFrame  # a row for each day and a column for each pollutant
    training_day_count: int
    recipe_results: dict[str, RecipeResult]  # by pollutant; each run also has `SERVICE` and `PERSISTENCE` columns
    sensitivity: dict[tuple[int, int], tuple[float, float]]  # validation (MAE, RMSE) by (time step, batch size)
    backtest: ServiceBacktest  # over the test period
    backtests_by_year: dict[int, ServiceBacktest]

    @property
    def training_rows(self) -> slice:
        return slice(0, self.training_day_count)

    @property
    def test_rows(self) -> slice:
        return slice(self.training_day_count, None)

    def compute_scores(self, pollutant: str, rows: slice, metric: Callable[..., float]) -> pd.Series:
        """Compute `metric` for `pollutant` on the days in `rows`, by model, averaged over the repeated runs."""
        observed = self.observed[pollutant].iloc[rows]
        runs = self.recipe_results[pollutant].runs
        return pd.DataFrame([run.iloc[rows].apply(metric, args=(observed,)) for run in runs]).mean()


def run_experiment(history: History, city: str, request: StudyRequest, size: RecipeSize) -> CityExperiment:
    """Run the service's model, the paper's method for each pollutant, and the LSTM's sensitivity test for `city`.

    Unless `request.quick`, the service's model is also backtested on earlier years.
    """
    history = drop_days_before(history, request.start)
    observed = history.daily.table(city).reindex(pd.date_range(request.start, request.end))[list(POLLUTANTS)]
    training_days = (request.test_start - request.start).days
    log.info("%s: the service's model", city)
    backtest = ServiceBacktest.from_history(history, city, request.test_start, request.end, request.seed)

    recipe_results = {}
    for index, pollutant in enumerate(POLLUTANTS):
        log.info("%s: the paper's recipe for %s (%d of %d)", city, LABELS[pollutant], index + 1, len(POLLUTANTS))
        repeats = size.repeats if pollutant == "pm25" else 1
        recipe_results[pollutant] = run_recipe(observed[pollutant], training_days, size, repeats, request.seed)
        for run in recipe_results[pollutant].runs:
            run[SERVICE] = pd.Series(backtest.service[:, 0, index], observed.index[training_days:])
            run[PERSISTENCE] = observed[pollutant].ffill().shift()

    sensitivity = {}
    for shape in size.lstm_shapes:
        log.info("%s: the LSTM with time step %d and batch size %d", city, *shape)
        sensitivity[shape] = validate_lstm_shape(observed["pm25"], training_days, shape, size.epochs, request.seed)

    backtests_by_year = {} if request.quick else _backtest_earlier_years(history, city, request)
    return CityExperiment(city, observed, training_days, recipe_results, sensitivity, backtest, backtests_by_year)


def _backtest_earlier_years(history: History, city: str, request: StudyRequest) -> dict[int, ServiceBacktest]:
    """Backtest the service's model on each whole calendar year before the test that has enough earlier data."""
    backtests = {}
    for year in range(request.start.year + 1, request.test_start.year):
        log.info("%s: the service's model in %d", city, year)
        first_day = datetime(year, 1, 1)
        last_day = datetime(year, 12, 31)
        with suppress(InsufficientDataError):
            backtests[year] = ServiceBacktest.from_history(history, city, first_day, last_day, request.seed)
    return backtests


def drop_days_before(history: History, start: datetime) -> History:
    """Return `history` without its daily rows before `start`, so that every model trains on the same period."""
    daily = history.daily
    first_row = max(daily.get_row_index(start), 0)
    trimmed = replace(daily, start=daily.start + first_row * DAY, values=daily.values[first_row:])
    return replace(history, daily=trimmed)
