"""The dust model: its prior, its training, its guidance and its samples."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from airq_core.clock import DAY, HOUR
from airq_core.history import History
from airq_core.models.dust.model import DustCorrection, DustModel
from airq_core.models.dust.prior import DUST_LEADS
from airq_core.models.dust.samples import SAMPLE_COUNT, interpolate_arrival_probabilities, sample_dust_pm10
from airq_core.models.dust.training import WEIGHT_PENALTY, TrainingRows, compute_gradients, fit_dust_model
from airq_core.models.dust.upwind import find_upwind_cities
from tests.support.synthetic_dust import START, make_dust_observations

PASSAGE = START + 2 * DAY
ORIGIN = PASSAGE - 4 * HOUR
LEAD_12_INDEX = DUST_LEADS.tolist().index(12)


def predict_probability(history, model=None, city="德州", origin=ORIGIN):
    """Return the probability of dust within 12 hours."""
    prediction = (model or DustModel()).predict(history, [city], pd.DatetimeIndex([origin]))
    return prediction.exceedance[0, 0, LEAD_12_INDEX, 0]


def make_guidance_table(issued_at, **fields):
    times = pd.date_range(ORIGIN + HOUR, periods=48, freq="h")
    return pd.DataFrame({"city": "德州", "resolution": "hourly", "issued_at": issued_at, "valid_at": times, **fields})


@pytest.fixture(scope="module")
def observations():
    return make_dust_observations(4, [PASSAGE])


@pytest.fixture(scope="module")
def history(observations):
    return History.from_tables(observations)


@pytest.fixture(scope="module")
def southerly_history():
    """Plumes that come from the south, which the prior does not expect. The last passes 德州 on day 58."""
    passage_times = [START + (2 + 4 * index) * DAY + 5 * (index % 2) * HOUR for index in range(15)]
    return History.from_tables(make_dust_observations(60, passage_times, bearing=165))


@pytest.fixture(scope="module")
def southerly_model(southerly_history):
    return fit_dust_model(southerly_history.until(START + 56 * DAY), seed=0)


def test_prior_expects_dust_only_downwind_of_a_plume(history):
    assert predict_probability(history) > 0.5
    assert predict_probability(history, city="广州") < 0.01
    assert predict_probability(history, origin=PASSAGE - DAY) < 0.01
    assert predict_probability(history, city="北京", origin=PASSAGE + 12 * HOUR) < 0.05  # the plume is south of it


def test_smog_upwind_is_not_dust(observations):
    smog = observations.assign(pm25=0.7 * observations["pm10"], co=observations["pm10"] / 200)

    assert predict_probability(History.from_tables(smog)) < 0.05


def test_place_without_particles_nearby_gets_no_probability(history):
    assert np.isnan(predict_probability(history, city="拉萨"))
    assert predict_probability(history, city="天津") > 0.2  # it has no observations, but its neighbours do


def test_prediction_ignores_everything_after_the_origin(history, southerly_model):
    assert predict_probability(history, southerly_model) == predict_probability(history.until(ORIGIN), southerly_model)


def test_forecast_wind_counts_only_once_it_is_issued():
    def predict_with_wind(direction, issued_at=ORIGIN):
        weather = make_guidance_table(issued_at, wind_speed=8, wind_direction=direction)
        return predict_probability(History.from_tables(weak_plume, weather=weather))

    weak_plume = make_dust_observations(4, [PASSAGE], pm10=450)
    without_wind = predict_probability(History.from_tables(weak_plume))

    assert predict_with_wind(165) < without_wind < predict_with_wind(345)
    assert predict_with_wind(165, issued_at=ORIGIN + HOUR) == without_wind


def test_forecast_coarse_particles_raise_the_odds_by_their_load():
    clean = make_dust_observations(4, [])
    guidance = make_guidance_table(ORIGIN, model="cams", pm25=100, pm10=900)

    before = predict_probability(History.from_tables(clean))
    after = predict_probability(History.from_tables(clean, guidance=guidance))

    assert after / (1 - after) / (before / (1 - before)) == pytest.approx(np.hypot(1, 800 / 150), rel=1e-3)


def test_history_without_dust_keeps_the_prior():
    assert fit_dust_model(History.from_tables(make_dust_observations(10, [])), seed=0).correction is None


def test_training_learns_a_direction_that_the_prior_lacks(southerly_history, southerly_model):
    origin = START + 58 * DAY - 2 * HOUR

    prior_probability = predict_probability(southerly_history, origin=origin)

    assert predict_probability(southerly_history, southerly_model, origin=origin) > prior_probability + 0.1
    assert predict_probability(southerly_history, southerly_model, origin=origin - DAY) < 12 / 96  # the base rate


def test_stored_model_predicts_the_same(history, southerly_model):
    document = json.loads(json.dumps(southerly_model.to_document()))

    restored = DustModel.from_document(document)

    assert predict_probability(history, restored) == pytest.approx(
        predict_probability(history, southerly_model), abs=1e-3
    )
    assert DustModel.from_document(document | {"layout": 0}).correction is None
    document["correction"]["hidden_weights"].pop()
    with pytest.raises(ValueError, match="mismatch"):
        DustModel.from_document(document)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    network = DustCorrection(*(rng.normal(size=shape) for shape in [(3, 4), 4, (4, 2), 2]))
    rows = TrainingRows(rng.normal(size=(6, 3)), rng.normal(size=(6, 2)), rng.random((6, 2)) < 0.5, rng.random(6))

    def compute_loss(candidate):
        log_odds = rows.prior_log_odds + candidate.compute_outputs(candidate.compute_hidden_units(rows.inputs))
        losses = (np.logaddexp(0, log_odds) - rows.labels * log_odds).sum(axis=1)
        squares = (candidate.hidden_weights**2).sum() + (candidate.output_weights**2).sum()
        return (rows.weights * losses).mean() + WEIGHT_PENALTY * squares / 2

    gradients = compute_gradients(network, rows, np.arange(6))

    for (name, parameter), gradient in zip(vars(network).items(), gradients, strict=True):
        step = 1e-7 * rng.normal(size=parameter.shape)
        change = compute_loss(replace(network, **{name: parameter + step})) - compute_loss(network)
        assert change == pytest.approx((gradient * step).sum(), rel=1e-4)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(arrays(float, (1, len(DUST_LEADS), 3), elements=st.floats(0.001, 1)))
def test_samples_reproduce_the_arrival_probabilities(probabilities):
    exceedance = np.minimum.accumulate(np.maximum.accumulate(probabilities, axis=1), axis=2)
    absent = np.zeros(1)
    expected = interpolate_arrival_probabilities(exceedance, absent, np.arange(1, 97))[0]

    has_arrived = np.logical_or.accumulate(sample_dust_pm10(exceedance, absent)[0] > 420, axis=1)

    assert has_arrived.mean(axis=0) * expected[-1] == pytest.approx(expected, abs=1 / SAMPLE_COUNT)


def test_upwind_cities_exclude_those_that_the_plume_has_moved_on_to(history):
    before, after = (find_upwind_cities(history, ["德州"], origin)[0] for origin in (ORIGIN, PASSAGE + 11 * HOUR))

    assert {"保定", "廊坊"} <= {city for city, _ in before}
    assert all(1300 < pm10 < 1800 for _, pm10 in before)
    assert after == []
