"""The metrics on which a city's year is assessed, computed from totals that add over days and over cities."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.dust import DUST_PM10_THRESHOLD, PM10_INDEX, PM25_INDEX

MAX_GOOD_AQI = 100
MAX_AQI_BELOW_HEAVY = 200
# Stricter than the signature of a dust forecast, because a ratio of 0.4 to 0.5 is common on northern winter days.
MAX_DEDUCTED_FINE_FRACTION = 0.4
# The suffix of a metric that leaves the dust days out.
DEDUCTED = "_deducted"


def estimate_dust_days(concentrations: NDArray) -> NDArray:
    """Return where daily [..., pollutant] `concentrations` have PM10 over 150 µg/m³, of which under 40% is PM2.5."""
    pm10 = concentrations[..., PM10_INDEX]
    return (pm10 > DUST_PM10_THRESHOLD) & (concentrations[..., PM25_INDEX] < MAX_DEDUCTED_FINE_FRACTION * pm10)


class AssessedDays(NamedTuple):
    """What the assessment needs of each day. All arrays are [..., day]."""

    pm25: NDArray  # µg/m³; NaN if missing
    has_aqi: NDArray
    is_good: NDArray
    is_heavy: NDArray
    is_dust: NDArray

    @classmethod
    def from_aqi(cls, pm25: NDArray, aqi: NDArray, is_dust: NDArray) -> Self:
        """Classify days by their `aqi`, which is NaN if missing."""
        return cls(pm25, np.isfinite(aqi), aqi <= MAX_GOOD_AQI, aqi > MAX_AQI_BELOW_HEAVY, is_dust)

    def select_days(self, day_slice: slice) -> Self:
        return type(self)(*(array[..., day_slice] for array in self))

    def compute_totals(self) -> NDArray:
        """Return [..., basis, total] sums over the days. The bases are all days, and then the days without dust.

        The totals are the sum of PM2.5, and the counts of days with PM2.5, days with an AQI, good days, heavy days and
        dust days.
        """
        has_pm25 = np.isfinite(self.pm25)
        terms = (np.where(has_pm25, self.pm25, 0), has_pm25, self.has_aqi, self.is_good, self.is_heavy, self.is_dust)
        is_kept = ~self.is_dust
        totals = [[term.sum(axis=-1) for term in terms], [term.sum(axis=-1, where=is_kept) for term in terms]]
        return np.moveaxis(np.array(totals, float), (0, 1), (-2, -1))


def compute_metrics(totals: NDArray) -> dict[str, NDArray]:
    """Return each metric by name, as [...], from [..., basis, total] `totals`. A ratio over no days is NaN.

    >>> days = AssessedDays.from_aqi(np.array([20, 40, 150.0]), np.array([40, 70, 400.0]), np.array([0, 0, 1], bool))
    >>> metrics = compute_metrics(days.compute_totals())
    >>> [float(metrics[name]) for name in ("pm25_mean", "pm25_mean_deducted", "heavy_days", "heavy_days_deducted")]
    [70.0, 30.0, 1.0, 0.0]
    """
    metrics = {"dust_days": totals[..., 0, -1]}
    for basis_index, suffix in enumerate(("", DEDUCTED)):
        pm25_sum, pm25_days, valid_days, good_days, heavy_days, _ = np.moveaxis(totals[..., basis_index, :], -1, 0)
        metrics |= {
            f"pm25_days{suffix}": pm25_days,
            f"valid_days{suffix}": valid_days,
            f"pm25_mean{suffix}": pm25_sum / np.where(pm25_days > 0, pm25_days, np.nan),
            f"good_days{suffix}": good_days,
            f"good_percent{suffix}": 100 * good_days / np.where(valid_days > 0, valid_days, np.nan),
            f"heavy_days{suffix}": heavy_days,
        }
    return metrics
