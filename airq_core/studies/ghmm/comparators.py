"""The comparators of the improved GHMM.

Each takes `aqi` [day], with NaN where missing, and is fitted once on `aqi[:training_days]`. It returns one value for
each later day, forecast from the observations before that day.
"""

import warnings
from itertools import product

import numpy as np
from numpy.typing import NDArray

from airq_core.models.ghmm.hmm import HiddenMarkovModel
from airq_core.models.ghmm.matching import compute_probability_differences, forecast_from_nearest_days
from airq_core.models.ghmm.predictor import FIT_ITERATIONS
from airq_core.numerics.gaps import fill_forward

STATE_COUNT = 6
MATCH_COUNT = 10
ARIMA_ORDERS = range(3)
ADF_SIGNIFICANCE_LEVEL = 0.05


def forecast_persistence(aqi: NDArray, training_days: int) -> NDArray:
    """Forecast each day of `aqi[training_days:]` as the last value observed before it."""
    return fill_forward(aqi)[training_days - 1 : -1]


def forecast_traditional_ghmm(aqi: NDArray, training_days: int, seed: int = 0) -> NDArray:
    """Forecast each day of `aqi[training_days:]` with hmmlearn's standard Gaussian HMM.

    The forecast is the mean of the most likely successor of the last state on the Viterbi path.
    """
    from hmmlearn.hmm import GaussianHMM

    is_observed = np.isfinite(aqi)
    observations = aqi[is_observed, None]
    cumulative_counts = np.cumsum(is_observed)
    # The small prior prevents an all-zero transition row for a state that is never left.
    hmm = GaussianHMM(STATE_COUNT, n_iter=100, transmat_prior=1.001, random_state=seed)
    hmm.fit(observations[: cumulative_counts[training_days - 1]])
    last_states = [hmm.predict(observations[:count])[-1] for count in cumulative_counts[training_days - 1 : -1]]
    next_states = hmm.transmat_[last_states].argmax(axis=1)
    return hmm.means_[next_states, 0]


def forecast_corrected_matching(aqi: NDArray, training_days: int) -> NDArray:
    """Forecast each day of `aqi[training_days:]` by the paper's equations 3 and 4, with only their sign corrected.

    It adds to the previous day's AQI a weighted mean of the changes that followed up to `MATCH_COUNT` earlier days with
    the nearest HMM state probability (ΔP). Unlike the service's model, it uses untransformed AQI and ΔP alone.
    """
    values = aqi[:, None]
    origin_rows = np.arange(training_days - 1, len(aqi) - 1)
    initial_hmm = HiddenMarkovModel.from_sorted_groups(values[:training_days], STATE_COUNT)
    hmm = initial_hmm.run_baum_welch(values[:training_days], FIT_ITERATIONS) or initial_hmm
    differences = compute_probability_differences(hmm.compute_state_probabilities(values), origin_rows)
    return forecast_from_nearest_days(differences, aqi, origin_rows, 1, MATCH_COUNT)


def forecast_printed_matching(aqi: NDArray, training_days: int) -> NDArray:
    """Forecast like `forecast_corrected_matching`, but with the day's change negated, as the paper prints it."""
    return 2 * aqi[training_days - 1 : -1] - forecast_corrected_matching(aqi, training_days)


def forecast_arima(aqi: NDArray, training_days: int) -> NDArray:
    """Forecast each day of `aqi[training_days:]` with ARIMA. The ADF test chooses d, and AIC chooses p and q."""
    from statsmodels.tsa.arima.model import ARIMA
    from statsmodels.tsa.stattools import adfuller

    training = aqi[:training_days]
    with warnings.catch_warnings(action="ignore"):  # some orders always converge badly, and AIC rejects them
        adf_p_value = adfuller(training[np.isfinite(training)])[1]
        difference_order = 1 if adf_p_value > ADF_SIGNIFICANCE_LEVEL else 0
        fits = [ARIMA(training, order=(p, difference_order, q)).fit() for p, q in product(ARIMA_ORDERS, repeat=2)]
        best_fit = min(fits, key=lambda fit: fit.aic)
        return best_fit.apply(aqi).fittedvalues[training_days:]


def forecast_lstm(aqi: NDArray, training_days: int, epochs: int, seed: int) -> NDArray:
    """Forecast each day of `aqi[training_days:]` with a plain LSTM that is trained for `epochs`."""
    from airq_core.studies.lstm import forecast_by_lstm

    return forecast_by_lstm(aqi, training_days, epochs, seed)[training_days:]
