"""The Prophet component: the trend, seasonality and holiday effects of each series."""

import logging
import tempfile
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.errors import FitFailedError
from airq_core.i18n.messages import Message
from airq_core.models.prophet_lstm.calendar import CALENDAR_TERMS, YEARLY_TERMS, compute_calendar_terms

if TYPE_CHECKING:
    from prophet import Prophet

MIN_OBSERVED_DAYS = 30  # a series with fewer is not fitted
MIN_DAYS_PER_MONTH = 15  # in each calendar month, for the yearly terms to be fitted
DAYS_PER_CHANGEPOINT = 120
# Of each calendar term, as a fraction of the series' range. It shrinks the effect of a holiday that was seen once.
PRIOR_SCALE = 0.03


def fit_prophet(table: pd.DataFrame, regressors: dict[str, float], **options: Any) -> "Prophet":
    """Fit `Prophet(**options)` to `table`, without leaving temporary files. Its loggers stay disabled afterwards.

    `regressors` maps extra columns of `table` to their prior scales. Any failure raises FitFailedError.
    """
    for name in ("prophet", "prophet.models", "prophet.plot", "cmdstanpy"):
        logging.getLogger(name).disabled = True
    try:
        from prophet import Prophet

        model = Prophet(uncertainty_samples=0, **options)
        for column, prior_scale in regressors.items():
            model.add_regressor(column, prior_scale, standardize=False)
        # Stan's output files would otherwise accumulate until the process exits.
        with tempfile.TemporaryDirectory() as output_directory:
            return model.fit(table, output_dir=output_directory)
    except Exception as error:  # a version mismatch with cmdstanpy raises any of several unrelated errors
        raise FitFailedError(Message("prophet_lstm.prophet_failed", kind=type(error).__name__, error=error)) from error


@dataclass(frozen=True)
class ProphetBaseline:
    """Prophet fits of several series, as arrays. The field names are keys in stored fits."""

    days: NDArray  # [day]: the fitted days, as datetime64[D]
    trend: NDArray  # [day, series]: NaN for a series that was not fitted
    effects: NDArray  # [term, series]: the coefficient of each of CALENDAR_TERMS

    @classmethod
    def fit(cls, days: NDArray, values: NDArray, growth: str, changepoint_ranges: NDArray) -> Self:
        """Fit one Prophet to each series of `values` [day, series], with its entry of `changepoint_ranges`.

        A series with fewer than MIN_OBSERVED_DAYS is not fitted, and predicts NaN. `growth` is Prophet's trend type.
        """
        calendar = pd.DataFrame(compute_calendar_terms(days), columns=CALENDAR_TERMS).assign(ds=days.astype("M8[s]"))
        trend = np.full(values.shape, np.nan, np.float32)
        effects = np.zeros((len(CALENDAR_TERMS), values.shape[1]))
        for index in np.flatnonzero(np.isfinite(values).sum(axis=0) >= MIN_OBSERVED_DAYS):
            is_observed = np.isfinite(values[:, index])
            table = calendar.assign(y=values[:, index])[is_observed]
            fitted_trend, effects[:, index] = _fit_series(table, growth, float(changepoint_ranges[index]))
            trend[:, index] = np.interp(np.arange(len(days)), np.flatnonzero(is_observed), fitted_trend)
        return cls(days, trend, effects)

    def predict(self, days: NDArray) -> NDArray:
        """Return the trend plus the calendar effects as [..., series], for `days` of any shape.

        Outside the fitted days the trend is held constant, because its last slope is mostly noise.
        """
        unique_days, inverse_indices = np.unique(days, return_inverse=True)
        rows = np.clip((unique_days - self.days[0]).astype(int), 0, len(self.days) - 1)
        return (self.trend[rows] + compute_calendar_terms(unique_days) @ self.effects)[inverse_indices]


def _fit_series(table: pd.DataFrame, growth: str, changepoint_range: float) -> tuple[NDArray, NDArray]:
    """Fit Prophet to one series. Return its trend on the rows of `table`, and the effect of each of CALENDAR_TERMS."""
    # A yearly cycle would be unconstrained in any month that has not been observed.
    covers_every_month = (table["ds"].dt.month.value_counts() >= MIN_DAYS_PER_MONTH).sum() == 12
    terms = [term for term in CALENDAR_TERMS if covers_every_month or term not in YEARLY_TERMS]
    if growth == "logistic":
        table = table.assign(floor=table["y"].min() - 0.1, cap=table["y"].max() + 0.1)
    model = fit_prophet(
        table,
        dict.fromkeys(terms, PRIOR_SCALE),
        growth=growth,
        n_changepoints=max(len(table) // DAYS_PER_CHANGEPOINT, 1),
        changepoint_range=changepoint_range,
        yearly_seasonality=False,
        weekly_seasonality=False,
        daily_seasonality=False,
        scaling="minmax",
    )
    effects = pd.Series(model.params["beta"][0] * model.y_scale, terms).reindex(CALENDAR_TERMS, fill_value=0)
    return np.asarray(model.predict_trend(model.history)), effects.to_numpy()
