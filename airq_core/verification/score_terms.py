"""The additive terms that each case contributes to `ScoreSums`, and the scores that their sums give."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.filing_range import compute_filing_range
from airq_core.aqi.index import compute_level_number
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import THRESHOLDS
from airq_core.verification.scores import AQI_TOLERANCE

CONTINGENCY_TERMS = tuple(
    f"{outcome}_{threshold}" for threshold in THRESHOLDS for outcome in ("hits", "misses", "false_alarms")
)
# The sums are stored under these names, so a term that changes its meaning needs a new name.
TERMS = (
    "n",  # 1 for each case
    "error",  # forecast - observed
    "absolute",  # |error|
    "squared",  # error²
    "ranged",  # the forecast has an 80% interval
    "held",  # the observation is in that interval
    "observed",
    "observed_squared",
    "error_by_observed",  # error × observed
    "nonzero",  # the observation is not 0
    "relative",  # |error| / observed
    # The remaining terms apply only to the AQI.
    "within",  # the observation is within AQI_TOLERANCE of the forecast
    "same_level",
    "touched_level",  # the forecast ± AQI_TOLERANCE overlaps the observed level
    "filed_held",  # the observation is in the filing range
    "had_primary",  # a primary pollutant was observed, and the model is able to name one
    "same_primary",
    *CONTINGENCY_TERMS,
)
# Values are summed in hundredths. Most sums are then integers, which add exactly and compress well.
HUNDREDTHS_PER_UNIT = 100


class ForecastCases(NamedTuple):
    """A model's forecasts of individual hours or days. The arrays are [case, ...], with the last axes of `Forecast`."""

    value: NDArray
    q10: NDArray
    q90: NDArray
    alerts: NDArray
    primary: NDArray
    predicts_primary: NDArray  # [case]: False for a forecast of the AQI alone

    @classmethod
    def from_forecast(
        cls, forecast: Forecast, origin_index: NDArray, city_index: NDArray | int, lead_index: NDArray
    ) -> Self:
        """Gather the cases at the given [case] indices of the first three axes of `forecast`."""
        index = (origin_index, city_index, lead_index)
        has_pollutants = (np.isfinite(forecast.value[..., :AQI_INDEX]) | forecast.primary).any(axis=(2, 3))
        return cls(
            value=forecast.value[index],
            q10=forecast.q10[index],
            q90=forecast.q90[index],
            alerts=forecast.alerts[index],
            primary=forecast.primary[index],
            predicts_primary=has_pollutants[origin_index, city_index],
        )

    def select_cases(self, case_index: NDArray) -> Self:
        """Return the cases that `case_index` selects."""
        return type(self)(*(array[case_index] for array in self))


def generate_terms(cases: ForecastCases, observed: NDArray, observed_primary: NDArray) -> Iterator[tuple[str, NDArray]]:
    """Yield the name and values of each of `TERMS`, as [case, variable], or as [case] if it applies only to the AQI.

    `observed` is [case, variable], and `observed_primary` is a [case, pollutant] mask. Errors and observations are
    scaled by `HUNDREDTHS_PER_UNIT`. Cases with a missing value are not excluded.
    """
    scaled_observed = np.round(observed * HUNDREDTHS_PER_UNIT, 6)
    error = np.round(cases.value * HUNDREDTHS_PER_UNIT, 6) - scaled_observed
    yield "n", np.ones_like(error)
    yield "error", error
    yield "absolute", np.abs(error)
    yield "squared", error**2
    yield "ranged", np.isfinite(cases.q10 + cases.q90)
    yield "held", (cases.q10 <= observed) & (observed <= cases.q90)
    yield "observed", scaled_observed
    yield "observed_squared", scaled_observed**2
    yield "error_by_observed", error * scaled_observed
    yield "nonzero", scaled_observed != 0
    yield "relative", np.abs(error / np.where(scaled_observed == 0, np.inf, scaled_observed))
    yield from _generate_aqi_terms(cases, observed[:, AQI_INDEX], observed_primary)


def _generate_aqi_terms(
    cases: ForecastCases, observed_aqi: NDArray, observed_primary: NDArray
) -> Iterator[tuple[str, NDArray]]:
    """Yield the name and [case] values of each term that applies only to the AQI."""
    forecast_aqi = cases.value[:, AQI_INDEX]
    low = forecast_aqi * (1 - AQI_TOLERANCE)
    high = forecast_aqi * (1 + AQI_TOLERANCE)
    observed_level = compute_level_number(observed_aqi)
    yield "within", (low <= observed_aqi) & (observed_aqi <= high)
    yield "same_level", compute_level_number(forecast_aqi) == observed_level
    yield (
        "touched_level",
        (compute_level_number(low) <= observed_level) & (observed_level <= compute_level_number(high)),
    )
    filed_low, filed_high = compute_filing_range(forecast_aqi)
    yield "filed_held", (filed_low <= observed_aqi) & (observed_aqi <= filed_high)
    yield "had_primary", observed_primary.any(axis=-1) & cases.predicts_primary
    yield "same_primary", (observed_primary & cases.primary).any(axis=-1)
    for alert_flags, threshold in zip(cases.alerts.T, THRESHOLDS, strict=True):
        is_warned = np.where(np.isnan(alert_flags), forecast_aqi > threshold, alert_flags > 0)
        is_event = observed_aqi > threshold
        yield f"hits_{threshold}", is_warned & is_event
        yield f"misses_{threshold}", ~is_warned & is_event
        yield f"false_alarms_{threshold}", is_warned & ~is_event


def compute_scores_from_sums(sums: NDArray, variable: str) -> dict[str, Any]:
    """Return every score by name, from one model's [row, term] `sums` for `variable`. An undefined score is None.

    A sum is NaN in a row that was stored before its term existed. Each score uses only the rows that have its terms.
    Errors are in the variable's unit, `mape` is in percent, and the other ratios are fractions. The accuracies and
    contingency counts are None unless `variable` is "aqi".
    """
    is_stored = ~np.isnan(sums)
    pairwise_totals = (np.where(is_stored, sums, 0).T @ is_stored).tolist()

    def get_total(term: str, required_term: str) -> float:
        """Return the total of `term` over the rows that also have `required_term`."""
        return pairwise_totals[TERMS.index(term)][TERMS.index(required_term)]

    def compute_ratio(numerator_term: str, denominator_term: str, scale: float = 1) -> float | None:
        """Return the ratio of two totals, divided by `scale`, or None if the denominator is 0."""
        denominator = get_total(denominator_term, numerator_term)
        return get_total(numerator_term, denominator_term) / denominator / scale if denominator else None

    mse = compute_ratio("squared", "n", HUNDREDTHS_PER_UNIT**2)
    moment_terms = ("n", "error", "squared", "observed", "observed_squared", "error_by_observed")
    r2, correlation = _compute_r2_and_correlation(*(get_total(term, "error_by_observed") for term in moment_terms))
    scores = {
        "n": int(get_total("n", "n")),
        "mae": compute_ratio("absolute", "n", HUNDREDTHS_PER_UNIT),
        "mse": mse,
        "rmse": None if mse is None else mse**0.5,
        "bias": compute_ratio("error", "n", HUNDREDTHS_PER_UNIT),
        "mape": compute_ratio("relative", "nonzero", 0.01),
        "nmb": compute_ratio("error", "observed"),  # normalised mean bias, as a fraction
        "nme": compute_ratio("absolute", "observed"),  # normalised mean error, as a fraction
        "r2": r2,
        "correlation": correlation,
        "coverage": compute_ratio("held", "ranged"),
    }
    aqi_scores = {
        "range_accuracy": compute_ratio("within", "n"),
        "level_accuracy": compute_ratio("same_level", "n"),
        "level_range_accuracy": compute_ratio("touched_level", "n"),
        "filed_range_accuracy": compute_ratio("filed_held", "n"),
        "primary_accuracy": compute_ratio("same_primary", "had_primary"),
        **{term: int(get_total(term, term)) for term in CONTINGENCY_TERMS},
    }
    return scores | (aqi_scores if variable == "aqi" else dict.fromkeys(aqi_scores))


def _compute_r2_and_correlation(
    n: float, error: float, squared: float, observed: float, observed_squared: float, error_by_observed: float
) -> tuple[float | None, float | None]:
    """Return R² and Pearson's correlation, from the totals of the terms that the parameters are named after.

    Both are None if the observations are constant. The correlation is also None if the forecasts are.
    """
    # The variances and the covariance are all scaled by n². A variance within rounding error of 0 counts as 0.
    tolerance = 1e-12 * n * (observed_squared + squared)
    observed_variance = n * observed_squared - observed**2
    if observed_variance <= tolerance:
        return None, None
    r2 = 1 - n * squared / observed_variance
    error_covariance = n * error_by_observed - error * observed
    forecast_variance = observed_variance + 2 * error_covariance + n * squared - error**2
    if forecast_variance <= tolerance:
        return r2, None
    return r2, (observed_variance + error_covariance) / (observed_variance * forecast_variance) ** 0.5
