"""`regional` with guidance: its benefit, its absence or lateness, and the exclusion of future data."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from airq_core.clock import DAY
from airq_core.domain.contributions import FACTORS
from airq_core.domain.scenario import Scenario
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS
from airq_core.forecasting.attribution import attribute_by_ablation
from airq_core.history import History
from airq_core.history.guidance import Guidance
from airq_core.history.guidance.scenario import apply_scenario
from airq_core.history.observed_values import build_observed_forecast
from airq_core.models.regional.dataset import sample_training_data
from airq_core.models.regional.features.guidance import GuidanceReader
from airq_core.models.regional.features.guidance_layout import select_layout
from airq_core.models.regional.features.spatial import SpatialKernels
from airq_core.models.regional.features.weather.estimation import estimate_weather_skill
from airq_core.models.regional.model import Regional
from airq_core.models.saving import dump_model, load_model
from airq_core.verification.scores import coverage, mae
from tests.models.contract import CITY, assert_forecasts_close, perturb_future
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_weather import make_wind_driven_history

pytestmark = pytest.mark.slow

PM25 = POLLUTANTS.index("pm25")
NO2 = POLLUTANTS.index("no2")


@pytest.fixture(scope="module")
def history():
    """Wind lowers 北京's PM2.5. Each morning's guidance has four days of the true wind and of twice the true NO2."""
    table = make_hourly_observations(days=110, cities=[CITY, "广州"])
    is_city = table["city"] == CITY
    wind, traffic = lfilter([0.3], [1, -0.95], np.random.default_rng(1).normal(size=(2, is_city.sum())))
    table.loc[is_city, "pm25"] = (45 * np.exp(-0.7 * wind)).round()
    table.loc[is_city, "no2"] = (30 * np.exp(0.5 * traffic)).round()
    times = table.loc[is_city, "observed_at"].to_numpy()
    issue_indices = np.repeat(np.arange(7, len(times) - 96, 24), 96)
    valid_indices = issue_indices + np.resize(np.arange(1, 97), len(issue_indices))
    issues = pd.DataFrame(
        {"city": CITY, "resolution": "hourly", "issued_at": times[issue_indices], "valid_at": times[valid_indices]}
    )
    weather = issues.assign(wind_speed=2 * np.exp(0.4 * wind[valid_indices]), wind_direction=315)
    guidance = issues.assign(model="cmaq", no2=60 * np.exp(0.5 * traffic[valid_indices]))
    return History.from_tables(table, weather=weather, guidance=guidance)


@pytest.fixture(scope="module")
def origins(history):
    return pd.date_range(history.end - 40 * DAY, periods=45, freq="17h")


@pytest.fixture(scope="module")
def model(history, origins):
    return Regional().fit(history.until(origins[0]), [CITY])


def replace_guidance(history, table):
    return replace(history, guidance=Guidance.from_table(table).until(history.end))


def remove_guidance(history):
    return replace(history, guidance=Guidance())


@pytest.mark.parametrize("variable", [PM25, NO2])
@pytest.mark.parametrize(("resolution", "leads"), [("hourly", slice(None)), ("daily", slice(3))])
def test_weather_and_a_biased_source_reduce_the_error_and_the_interval_width(
    model, history, origins, variable, resolution, leads
):
    index = (..., leads, variable)
    observed = build_observed_forecast(history, [CITY], origins, resolution).value[index]

    guided = model.predict(history, [CITY], origins, resolution)
    unguided = model.predict(remove_guidance(history), [CITY], origins, resolution)

    assert mae(guided.value[index], observed) < 0.65 * mae(unguided.value[index], observed)
    assert (guided.q90 - guided.q10)[index].mean() < 0.8 * (unguided.q90 - unguided.q10)[index].mean()
    assert coverage(guided.q10[index], guided.q90[index], observed) > 0.65
    assert coverage(unguided.q10[index], unguided.q90[index], observed) > 0.65


def test_attribution_finds_the_planted_causes_and_sums_to_the_forecast(model, history, origins):
    sample = origins[::3]
    observed = build_observed_forecast(history, [CITY], sample, "daily").value[:, 0, 2]

    parts = np.array([attribute_by_ablation(model, history, [CITY, "广州"], origin)[0] for origin in sample])

    np.testing.assert_allclose(parts.sum(axis=-1), model.predict(history, [CITY], sample, "daily").value[:, 0], 1e-3)
    for variable, cause in [(PM25, "weather"), (NO2, "guidance")]:
        third_day = pd.DataFrame(parts[:, 2, variable], columns=FACTORS).drop(columns="baseline")
        assert np.corrcoef(third_day[cause], observed[:, variable])[0, 1] > 0.8
        assert third_day.std().idxmax() == cause
        # Both causes persist, so the city's own past is informative too. The other inputs are not.
        assert third_day[cause].std() > 3 * third_day.drop(columns=[cause, "local"]).std().max()


@pytest.mark.parametrize("resolution", RESOLUTIONS)
def test_weaker_wind_raises_the_forecast_and_an_empty_scenario_changes_nothing(model, history, origins, resolution):
    def predict_pm25(guidance):
        forecast = model.predict(replace(history, guidance=guidance), [CITY], origins[:1], resolution)
        return forecast.reindex_leads(range(1, 3) if resolution == "daily" else range(24, 48)).value[..., PM25]

    issued = predict_pm25(history.guidance)

    np.testing.assert_array_equal(predict_pm25(apply_scenario(history.guidance, Scenario(), origins[0])), issued)
    assert (predict_pm25(apply_scenario(history.guidance, Scenario(wind_factor=0.6), origins[0])) > 1.2 * issued).all()


def test_late_guidance_gives_an_interval_width_between_fresh_and_none(model, history, origins):
    def compute_width(variant):
        forecast = model.predict(variant, [CITY], origins[:1], "hourly").reindex_leads(range(1, 25))
        return np.log(forecast.q90 / forecast.value)[..., PM25].mean()

    late = replace(history, guidance=history.guidance.until(origins[0] - 2 * DAY))

    assert compute_width(history) < compute_width(late) < compute_width(remove_guidance(history))


def test_weather_reduces_the_error_when_the_pollutant_source_is_missing(model, history, origins):
    table = history.guidance.table()
    observed = build_observed_forecast(history, [CITY], origins, "hourly").value[..., PM25]

    weather_only = model.predict(replace_guidance(history, table[table["source"] != "cmaq"]), [CITY], origins, "hourly")
    unguided = model.predict(remove_guidance(history), [CITY], origins, "hourly")

    assert mae(weather_only.value[..., PM25], observed) < 0.7 * mae(unguided.value[..., PM25], observed)


def test_places_and_leads_without_guidance_keep_the_unguided_forecast(model, history, origins):
    guided = model.predict(history, ["广州", CITY], origins, "daily").value
    unguided = model.predict(remove_guidance(history), ["广州", CITY], origins, "daily").value

    np.testing.assert_array_equal(guided[:, 0], unguided[:, 0])
    np.testing.assert_array_equal(guided[:, 1, 5:], unguided[:, 1, 5:])
    assert (guided[:, 1, 1, PM25] != unguided[:, 1, 1, PM25]).all()


def test_leads_without_guidance_in_training_ignore_it_in_prediction(model, history, origins):
    table = history.guidance.table()
    extended = pd.concat([table, table.assign(valid_at=table["valid_at"] + 4 * DAY)])

    guided = model.predict(replace_guidance(history, extended), [CITY], origins[:2], "daily").value
    unguided = model.predict(remove_guidance(history), [CITY], origins[:2], "daily").value

    np.testing.assert_array_equal(guided[:, :, 5:], unguided[:, :, 5:])


@pytest.mark.parametrize("resolution", RESOLUTIONS)
def test_later_issues_and_observations_do_not_change_the_forecast(model, history, origins, resolution):
    expected = model.predict(history.until(origins[1]), [CITY], origins[1:2], resolution)

    batched = model.predict(perturb_future(history, origins[1]), [CITY], origins[[3, 1, 2]], resolution)

    np.testing.assert_allclose(batched.q90[1:2], expected.q90, rtol=1e-4)


def test_predict_ignores_guidance_older_than_guidance_days(model, history, origins):
    table = history.guidance.table()
    recent = replace_guidance(history, table[table["valid_at"] >= origins[0] - model.requirements.guidance_days * DAY])

    expected = model.predict(history, [CITY], origins[:1], "daily")

    assert_forecasts_close(model.predict(recent, [CITY], origins[:1], "daily"), expected)


def test_saved_fit_keeps_its_guided_stages(model, history, origins):
    arguments = (history, [CITY], origins[:2], "daily")

    loaded = load_model(dump_model(model))

    assert_forecasts_close(loaded.predict(*arguments), model.predict(*arguments))
    assert loaded.uses_weather(CITY)
    assert loaded.guidance_sources == ["cmaq"]


def test_layout_includes_a_field_after_30_days_of_forecasts_or_observations(history):
    table = history.guidance.table()
    weather = table[table["source"] != "cmaq"]
    observed = weather.drop_duplicates("valid_at")
    observed = observed.assign(source="observed", issued_at=observed["valid_at"], humidity=60)
    last_issue = weather[weather["issued_at"] == weather["issued_at"].max()]
    wind_fields = ["east", "north", "wind_speed"]

    def select_hourly_layout(*tables):
        return select_layout(Guidance.from_table(pd.concat(tables)), "hourly")

    def add_humidity(day_count):
        return weather.assign(humidity=np.where(weather["issued_at"] > history.end - day_count * DAY, 60, np.nan))

    assert select_hourly_layout(table) == {"": wind_fields, "cmaq": ["no2"]}
    assert select_hourly_layout(add_humidity(20)) == {"": wind_fields}
    assert select_hourly_layout(add_humidity(50)) == {"": [*wind_fields, "humidity"]}
    assert select_hourly_layout(last_issue) == {}
    assert select_hourly_layout(observed) == {"": [*wind_fields, "humidity"]}
    assert select_hourly_layout(observed, last_issue) == {"": wind_fields}  # no source forecasts the humidity


@pytest.mark.parametrize("resolution", RESOLUTIONS)
def test_forecast_does_not_depend_on_earlier_calls_with_the_same_history(model, history, origins, resolution):
    for other_origins in (origins[-1:], origins[:1] - 40 * DAY, origins[:1] - 5 * DAY):
        model.predict(history, [CITY], other_origins, resolution)

    forecast = model.predict(history, [CITY], origins, resolution)

    assert_forecasts_close(forecast, model.predict(history.until(history.end), [CITY], origins, resolution))


@pytest.mark.parametrize("field", ["temperature", "radiation", "wind_speed"])
def test_reader_accepts_a_source_with_a_single_field(history, origins, field):
    issues = history.guidance.table().query("source == 'cmaq'")[["city", "resolution", "issued_at", "valid_at"]]
    single_field_history = replace_guidance(history, issues.assign(source="wrf", **{field: 5.0}))
    kernels = SpatialKernels.from_history(single_field_history)
    hours = origins[[0, -1]].to_numpy().astype("M8[h]")

    layout = select_layout(single_field_history.guidance, "daily")
    skill = estimate_weather_skill(single_field_history, layout[""], "daily")
    reader = GuidanceReader(single_field_history, "daily", layout, skill)
    features = reader.compute_features(kernels, hours, np.zeros((2, 1), int), np.zeros((2, 1, 2, 3, 6), np.float32))

    assert field in reader.layout[""]
    assert features.has_guidance[:, 1].all()
    assert features.anomalies == pytest.approx(0, abs=1e-3)  # the field is constant, within float16's precision


def test_daily_observations_and_weather_give_ten_guided_days_and_no_hours():
    history = make_wind_driven_history(days=200)
    origins = pd.date_range(history.end - 50 * DAY, periods=40) + pd.Timedelta(hours=9)
    model = Regional().fit(history.until(origins[0]), [CITY])
    observed = build_observed_forecast(history, [CITY], origins, "daily").value[..., :5, PM25]

    guided = model.predict(history, [CITY], origins, "daily")
    unguided = model.predict(remove_guidance(history), [CITY], origins, "daily")

    assert np.isfinite(guided.q90).all()
    assert guided.leads == range(10)
    assert mae(guided.value[..., :5, PM25], observed) < 0.7 * mae(unguided.value[..., :5, PM25], observed)
    assert model.forecast(history, [CITY], origins, "hourly").empty


def test_truncated_training_data_does_not_depend_on_later_observations(history):
    cutoff = history.end - 14 * DAY
    perturbed_history = replace(perturb_future(history, cutoff), guidance=history.guidance)

    original = sample_training_data(history, seed=0).truncate_at(cutoff)
    perturbed = sample_training_data(perturbed_history, seed=0).truncate_at(cutoff)

    np.testing.assert_equal(asdict(perturbed), asdict(original))
    assert original.examples.features.origin.max().astype("M8[D]") == np.datetime64(cutoff - DAY, "D")
    assert set(original.guidance) == set(RESOLUTIONS)
