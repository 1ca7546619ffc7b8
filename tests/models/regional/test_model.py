"""`regional` without guidance: the model contract, forecast skill, missing data and warm fits."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from airq_core.aqi.forecast import get_forecast_editions
from airq_core.aqi.index import compute_overall_aqi, compute_sub_indices
from airq_core.clock import DAY, HOUR
from airq_core.domain.contributions import FACTORS
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS
from airq_core.errors import InsufficientDataError
from airq_core.forecasting.attribution import attribute_by_ablation
from airq_core.history import History
from airq_core.history.observed_values import build_observed_forecast
from airq_core.models.persistence import Persistence
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.model import Regional
from airq_core.models.saving import dump_model, load_model
from airq_core.verification.scores import coverage, mae
from tests.models.contract import CITY, ModelContract
from tests.support.synthetic_air import CITIES, make_hourly_observations

# In the synthetic data, each episode reaches 保定 twelve hours before 北京. The 2026 AQI edition starts after the fit.
OBSERVATIONS = make_hourly_observations(days=150, start="2025-11-01 01:00")
FIT_END = datetime(2026, 2, 20)
ORIGINS = pd.date_range(FIT_END, periods=60, freq="13h")


@pytest.fixture(scope="module")
def history():
    return History.from_tables(OBSERVATIONS)


@pytest.fixture(scope="module")
def model(history):
    return Regional().fit(history.until(FIT_END), CITIES)


class TestRegional(ModelContract):
    name = "regional"


def compute_pm25_mae(model, history, leads):
    forecast = model.predict(history, [CITY], ORIGINS, "hourly")
    observed = build_observed_forecast(history, [CITY], ORIGINS, "hourly")
    return mae(forecast.value[..., leads, 0], observed.value[..., leads, 0])


def remove_hourly_values(history, cities, since, pollutants=POLLUTANTS):
    values = history.hourly.values.copy()
    first_row = history.hourly.get_row_index(since)
    for city in cities:
        for pollutant in pollutants:
            values[first_row:, history.cities.index(city), POLLUTANTS.index(pollutant)] = np.nan
    return replace(history, hourly=replace(history.hourly, values=values))


def correlate_hidden_kernels(first_model, second_model):
    """Return, for each unguided member, the correlation between its hidden kernels in the two fits."""
    pairs = zip(first_model.fit_.unguided.members, second_model.fit_.unguided.members, strict=True)
    return np.array(
        [np.corrcoef(first["hidden_kernel"].ravel(), second["hidden_kernel"].ravel())[0, 1] for first, second in pairs]
    )


def test_upwind_observations_reduce_the_error(model, history):
    isolated_history = remove_hourly_values(history, ["天津", "保定"], history.hourly.start)
    leads = slice(5, 12)

    error_with_neighbours = compute_pm25_mae(model, history, leads)
    isolated_error = compute_pm25_mae(model, isolated_history, leads)

    assert error_with_neighbours < 0.8 * isolated_error
    assert isolated_error < 1.15 * compute_pm25_mae(Persistence(), history, leads)


@pytest.mark.parametrize(("polluted_cities", "cause"), [([CITY], "local"), (["保定", "天津"], "upwind")])
def test_planted_pollution_is_attributed_to_where_it_is(model, history, polluted_cities, cause):
    origin = FIT_END + 8 * HOUR
    values = history.hourly.values.copy()
    last_row = history.hourly.get_row_index(origin)
    for city in polluted_cities:
        values[last_row - 7 : last_row + 1, history.cities.index(city), :5] *= 2
    planted = replace(history, hourly=replace(history.hourly, values=values))

    before, after = (attribute_by_ablation(model, variant, [CITY], origin)[0, 0, 0] for variant in (history, planted))

    changes = dict(zip(FACTORS, after - before, strict=True))
    assert changes.pop(cause) > 3 * max(map(abs, changes.values()))


@pytest.mark.parametrize("resolution", RESOLUTIONS)
def test_intervals_cover_about_80_percent_out_of_sample(model, resolution):
    # A month has too few episodes to estimate coverage, so this is a later year from the same generator.
    year = History.from_tables(make_hourly_observations(days=400, start="2026-03-01 01:00", seed=1))
    origins = pd.date_range("2026-04-01", periods=110, freq="77h")

    forecast = model.predict(year, CITIES, origins, resolution)

    observed = build_observed_forecast(year, CITIES, origins, resolution)
    assert 0.7 < coverage(forecast.q10, forecast.q90, observed.value) < 0.9


@pytest.mark.parametrize("resolution", RESOLUTIONS)
def test_aqi_is_at_least_the_aqi_of_the_medians_under_each_edition(model, history, resolution):
    forecast = model.predict(history, CITIES, ORIGINS, resolution)

    editions = get_forecast_editions(forecast)
    lower_bound = compute_overall_aqi(compute_sub_indices(forecast.value[..., :AQI_INDEX], resolution, editions))
    assert set(editions.ravel()) == {2012, 2026}
    assert (forecast.value[..., AQI_INDEX] >= lower_bound).all()
    assert np.median(forecast.value[..., AQI_INDEX] / lower_bound) < 1.1


def test_equal_concentrations_give_a_higher_aqi_under_the_2026_edition(model):
    steady = OBSERVATIONS.assign(pm25=OBSERVATIONS["pm25"] ** 0.1 * 48, pm10=OBSERVATIONS["pm10"] ** 0.1 * 50)

    forecast = model.predict(History.from_tables(steady), [CITY], pd.DatetimeIndex(["2026-02-27 17:00"]), "daily")

    # From 50 to 80 µg/m³ of PM2.5, the index of 1 March is 10 to 19 above that of 28 February.
    february, march = forecast.value[0, 0, 1:3]
    assert 50 < february[0] < 80
    assert march[0] == pytest.approx(february[0], abs=4)
    assert 7 < march[AQI_INDEX] - february[AQI_INDEX] < 23
    assert forecast.primary[0, 0, 1].tolist() == [True, False, False, False, False, False]


def test_lead_zero_is_within_three_percent_in_the_evening(model, history):
    evenings = pd.date_range(FIT_END + 22 * HOUR, periods=25)

    forecast = model.predict(history, CITIES, evenings, "daily")

    observed = build_observed_forecast(history, CITIES, evenings, "daily")
    assert np.median(np.abs(forecast.value / observed.value - 1)[:, :, 0]) < 0.03


def test_new_city_without_a_position_is_forecast_and_an_absent_city_is_not(model):
    renamed = History.from_tables(OBSERVATIONS.replace({"city": {"天津": "某某新区"}}))

    forecast = model.predict(renamed, ["某某新区", "拉萨"], ORIGINS[:2], "hourly")

    assert np.isfinite(forecast.q90[:, 0]).all()
    assert np.isnan(forecast.value[:, 1]).all()


def test_city_with_one_day_of_hours_gets_no_forecast(model):
    table = OBSERVATIONS[(OBSERVATIONS["city"] != CITY) | (OBSERVATIONS["observed_at"] > FIT_END - DAY)]

    assert np.isnan(model.predict(History.from_tables(table), [CITY], ORIGINS[:1], "hourly").value).all()


def test_city_with_only_daily_data_gets_only_daily_forecasts_from_an_hourly_fit(model, history):
    daily_only = remove_hourly_values(history, [CITY], history.hourly.start)
    observed_aqi = build_observed_forecast(history, [CITY], ORIGINS, "daily").value[..., AQI_INDEX]

    model_aqi = model.predict(daily_only, [CITY], ORIGINS, "daily").value[..., AQI_INDEX]
    persistence_aqi = Persistence().predict(daily_only, [CITY], ORIGINS, "daily").value[..., AQI_INDEX]

    assert mae(model_aqi, observed_aqi) < mae(persistence_aqi, observed_aqi)
    assert model.forecast(daily_only, [CITY], ORIGINS[:2], "hourly").empty


def test_stale_pollutant_is_omitted_and_the_others_are_forecast(model, history):
    table = model.forecast(
        remove_hourly_values(history, [CITY], FIT_END - 3 * DAY, ["so2"]), [CITY], [FIT_END], "hourly"
    )

    assert set(table["variable"]) - {"aqi"} == set(POLLUTANTS) - {"so2"}


def test_origin_is_rounded_down_to_the_hour(model, history):
    origins = pd.DatetimeIndex([FIT_END, FIT_END + HOUR / 2, FIT_END + HOUR])

    values = model.predict(history, [CITY], origins, "hourly").value

    np.testing.assert_allclose(values[1], values[0], rtol=1e-4)


def test_warm_fit_replaces_the_oldest_members_without_modifying_the_previous_fit(model, history):
    stored = dump_model(model)

    warm = Regional().fit(history.until(FIT_END + DAY), CITIES, model)

    assert (
        sum(new is old for new, old in zip(warm.fit_.unguided.members, model.fit_.unguided.members, strict=True)) == 4
    )
    assert load_model(dump_model(warm)).fit_.warm_fit_count == 1
    assert dump_model(model) == stored


def test_stale_members_are_fine_tuned_once_and_then_replaced(model, history):
    fine_tuned = Regional().fit(history.until(FIT_END + 7 * DAY), CITIES, model)
    next_night = Regional().fit(history.until(FIT_END + 8 * DAY), CITIES, fine_tuned)
    replaced = Regional().fit(history.until(FIT_END + 15 * DAY), CITIES, load_model(dump_model(next_night)))

    correlations = correlate_hidden_kernels(fine_tuned, model)
    assert ((correlations > 0.9) & (correlations < 1 - 1e-6)).all()
    assert (correlate_hidden_kernels(replaced, next_night) < 0.3).all()
    models = (model, fine_tuned, next_night, replaced)
    assert [len(fitted.fit_.unguided.fine_tuned_members) for fitted in models] == [0, 6, 4, 0]


def test_fit_on_one_month_without_ozone_is_usable_and_ignores_a_later_previous_fit(model):
    month = History.from_tables(make_hourly_observations(days=31, cities=[CITY]).assign(o3=np.nan))

    cold = Regional().fit(month, [CITY])
    with_previous = Regional().fit(month, [CITY], model)

    assert dump_model(cold) == dump_model(with_previous)
    assert load_model(dump_model(cold)).fit_.unguided.ignored_inputs == cold.fit_.unguided.ignored_inputs
    table = cold.forecast(month, [CITY], [month.end], "daily")
    assert set(table["variable"]) - {"aqi"} == set(POLLUTANTS) - {"o3"}
    assert table[["q10", "q90"]].notna().all(axis=None)


def test_history_that_ended_before_the_training_period_is_rejected():
    table = make_hourly_observations(days=31, cities=[CITY])
    history = History.from_tables(table, end=datetime(2023, 1, 1) + (CONFIG.dataset.max_days + 30) * DAY)

    with pytest.raises(InsufficientDataError, match="too old"):
        Regional().fit(history, [CITY])
