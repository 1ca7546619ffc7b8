"""The shrinkage of far leads towards each place's seasonal norm."""

import numpy as np
import pandas as pd
import pytest

from airq_core.domain.variables import POLLUTANTS
from airq_core.history import History
from airq_core.models.regional.axes import DAILY_STEPS, HOURLY_LEADS, HOURLY_STEPS, STEP_COUNT, to_logs
from airq_core.models.regional.features.observed import compute_observed_rows
from airq_core.models.regional.features.spatial import SpatialKernels
from airq_core.models.regional.seasons import SeasonalNorms


def compute_seasonal_pm25(times):
    """Return concentrations whose shifted log is exactly one annual sinusoid, with its peak on 1 January."""
    years = (times - pd.Timestamp("2023-01-01")) / pd.Timedelta(days=365.2425)
    return 50 * np.exp(0.6 * np.cos(2 * np.pi * years)) - 8


def shrink_zero_median(days, city="北京"):
    """Fit norms to `days` of 北京 and apply them to a median of 0 for `city`. Return its PM2.5 logs and the origin."""
    times = pd.date_range("2023-01-01 01:00", periods=24 * days, freq="h")
    table = pd.DataFrame({"city": "北京", "resolution": "hourly", "observed_at": times})
    history = History.from_tables(table.assign(pm25=compute_seasonal_pm25(times)))
    origins = np.array([history.end], "M8[h]")
    kernels = SpatialKernels.from_history(history)
    features = compute_observed_rows(history, kernels, origins, np.array([[0]]), reads_hours=True).features
    norms = SeasonalNorms.fit(history.daily, 730)
    median = norms.shrink_median(np.zeros((1, STEP_COUNT, len(POLLUTANTS))), features, [city])
    assert not median[0, :, 1:].any()  # the pollutants that were never observed
    return median[0, :, 0], history.end


def test_only_far_leads_are_shrunk_towards_the_extrapolated_norm():
    median, origin = shrink_zero_median(304)

    def compute_norm(lead_hours):
        return to_logs(np.full(6, compute_seasonal_pm25(origin + pd.Timedelta(hours=lead_hours))))[0]

    assert not median[HOURLY_STEPS][HOURLY_LEADS <= 28].any()
    assert median[HOURLY_STEPS][-1] == pytest.approx(0.22 * compute_norm(72), rel=0.005)
    assert median[DAILY_STEPS][[0, 5]] == pytest.approx([0, 0.45 * compute_norm(132)], rel=0.005)


@pytest.mark.parametrize(("days", "city"), [(100, "北京"), (304, "天津")])
def test_short_history_and_unknown_city_are_not_shrunk(days, city):
    median, _ = shrink_zero_median(days, city)

    assert not median.any()
