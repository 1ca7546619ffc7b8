"""The axes and the network inputs of `regional`."""

from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from airq_core.aqi.daily_values import compute_daily_values
from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.places import infer_place
from airq_core.domain.variables import WEATHER_VARIABLES
from airq_core.history import History
from airq_core.models.regional.axes import DAILY_STEPS, LOG_SHIFTS, TODAY_STEP, compute_lead_hours, from_logs, to_logs
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.guidance_fields import encode_fields
from airq_core.models.regional.features.observed import compute_observed_rows
from airq_core.models.regional.features.spatial import SpatialKernels
from tests.support.synthetic_air import make_hourly_observations

HISTORY = History.from_tables(make_hourly_observations(days=40))
ORIGIN = datetime(2023, 2, 5, 23)


def compute_first_city_row(history=HISTORY):
    origins = np.array([ORIGIN], "M8[h]")
    kernels = SpatialKernels.from_history(history)
    return compute_observed_rows(history, kernels, origins, np.array([[0]]), reads_hours=True)


@given(arrays(np.float32, 6, elements=st.floats(0, 3000, width=32)))
def test_from_logs_inverts_to_logs(values):
    np.testing.assert_allclose(from_logs(to_logs(values)), values, rtol=1e-5, atol=1e-4)


def test_lead_hours_of_a_daily_step_are_measured_to_its_noon():
    lead_hours = compute_lead_hours(np.array(["2023-02-05T17", "2023-02-06T00"], "M8[h]"))

    assert lead_hours[:, DAILY_STEPS][:, :3].tolist() == [[-5, 19, 43], [12, 36, 60]]


def test_diurnal_cycle_is_the_30_day_mean_at_each_hour():
    window_end = floor_day(ORIGIN)
    ozone = HISTORY.hourly.table(HISTORY.cities[0]).loc[window_end - 30 * DAY + HOUR : window_end, "o3"]
    logs = np.log(ozone + LOG_SHIFTS[-1])
    expected = logs.groupby(logs.index.hour).mean()[np.arange(1, 25) % 24].to_numpy()

    assert compute_first_city_row().diurnal_cycle[0, :, -1] == pytest.approx(expected, abs=0.04)


def test_diurnal_cycle_is_unaffected_by_a_trend_and_a_missing_hour():
    trend = np.exp(np.linspace(3, 6, 960)) - LOG_SHIFTS[0]
    table = make_hourly_observations(days=40, cities=["北京"]).assign(pm25=trend).drop(index=750)

    assert np.ptp(compute_first_city_row(History.from_tables(table)).diurnal_cycle[0, :, 0]) < 0.001


def test_initial_median_at_23_00_approximates_the_daily_value():
    expected = compute_daily_values(HISTORY.hourly.get_window(ORIGIN + HOUR, 24)[:, 0])

    initial_median = compute_first_city_row().features.initial_median

    assert from_logs(initial_median[0, TODAY_STEP]) == pytest.approx(expected, rel=0.06)


def test_stale_observations_set_the_age_and_leave_the_sectors_empty():
    features = compute_first_city_row(HISTORY.until(ORIGIN - 12 * HOUR)).features

    assert np.expm1(2 * features.place.observation_age) == pytest.approx(12)
    assert not features.sector_means.any()
    assert compute_first_city_row().features.sector_means.any()


def test_neighbour_is_assigned_to_the_sector_of_its_bearing_and_distance():
    # 郑州 lies about 620 km south-south-west of 北京, and 沈阳 630 km east-north-east. 天津 is marked as a station.
    names = ("北京", "郑州", "沈阳", "某某新区", "天津")
    positions = [infer_place(name).position or (np.nan, np.nan) for name in names]
    kernels = SpatialKernels(np.array(positions), is_neighbour=np.arange(5) < 4)
    sectors = [(km, 360 * index // count) for km, count in CONFIG.spatial.rings for index in range(count)]

    (weights,) = kernels.compute_sector_means(np.eye(5)[None], np.ones((1, 5), bool), np.arange(5)[None])

    assert sectors[weights[0, :, 1].argmax()] in [(650, 180), (650, 225)]
    assert sectors[weights[0, :, 2].argmax()] in [(650, 45), (650, 90)]
    assert not weights[0, :, [0, 3, 4]].any()
    assert weights[4, :, 0].any()  # a station has neighbours, although it is not one
    assert not weights[3].any()


def test_smoothing_recovers_a_northward_gradient_despite_missing_places():
    latitude, longitude = (grid.ravel() for grid in np.meshgrid(np.arange(20, 50.1, 0.5), np.arange(105, 125.1, 2)))
    field = np.where(np.arange(len(latitude)) % 7, 3 + (latitude - 35) * 111.2 / 170, np.nan)
    centre_index = np.flatnonzero((latitude == 35) & (longitude == 115))
    kernels = SpatialKernels(np.column_stack([latitude, longitude]), np.ones(len(field), bool))

    smoothed = kernels.smooth_fields(field[None, :, None], centre_index[None])

    # Under a Gaussian of 170 km, the first moment of a plane is its increase over 170 km.
    assert smoothed[0, 0, 0, :, 0] == pytest.approx([3, 0, 1], abs=0.1)


def test_encode_fields_gives_wind_components_and_inversion_strength():
    weather = {"wind_speed": 8**0.5, "wind_direction": 315, "temperature": -3, "temperature_925": 2}
    values = np.array([[weather.get(name, np.nan) for name in WEATHER_VARIABLES]])

    encoded = encode_fields(values, "weather", ["east", "north", "inversion_925", "humidity"], "daily")

    assert encoded[0] == pytest.approx([1, -1, 2, np.nan], nan_ok=True)


def test_sector_means_of_merged_places_approximate_a_smooth_field():
    positions = np.random.default_rng(0).uniform([28, 108], [40, 120], (1500, 2))
    positions[0] = (34, 114)
    northward_km = 111.2 * (positions[:, :1] - 34)
    kernels = SpatialKernels(positions, np.ones(len(positions), bool))

    means = kernels.compute_sector_means(northward_km[None], np.ones((1, 1500), bool), np.array([[0]]))

    assert means[0, 0, 1:7, 0] == pytest.approx(130 * np.cos(np.radians(np.arange(0, 360, 60))), abs=20)
