"""The contract tests that every model passes. A model's test file subclasses `ModelContract` and sets `name`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from airq_core.clock import DAY, HOUR, get_last_complete_day
from airq_core.domain.variables import EMISSION_VARIABLES, RESOLUTIONS, VARIABLES, WEATHER_VARIABLES
from airq_core.errors import InsufficientDataError, UnknownCityError, UsageError
from airq_core.history import History
from airq_core.history.guidance import Guidance
from airq_core.models.registry import model_class
from airq_core.models.saving import dump_model, load_model
from tests.support.synthetic_air import make_hourly_observations

CITY = "北京"


def copy_observations(history):
    """Return `history` with copies of its observation arrays, which a test may then modify in place."""
    hourly = replace(history.hourly, values=history.hourly.values.copy())
    daily = replace(history.daily, values=history.daily.values.copy())
    return replace(history, hourly=hourly, daily=daily)


def perturb_future(history, origin):
    """Return a copy of `history` with all observations, weather and emissions after `origin` tripled."""
    last_day = get_last_complete_day(origin)
    perturbed = copy_observations(history)
    perturbed.hourly.values[history.hourly.get_row_index(origin) + 1 :] *= 3
    perturbed.daily.values[history.daily.get_row_index(last_day) + 1 :] *= 3
    weather = history.guidance.table()
    weather.loc[weather["issued_at"] > origin, list(WEATHER_VARIABLES)] *= 3
    emissions = history.emissions.copy()
    emissions.loc[emissions["date"] > last_day, list(EMISSION_VARIABLES)] *= 3
    return replace(perturbed, guidance=Guidance.from_table(weather).until(history.end), emissions=emissions)


def assert_forecasts_close(actual, expected):
    for name in ("value", "q10", "q90", "exceedance"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-4, atol=1e-4)


class ModelContract:
    name: str

    @pytest.fixture(scope="class")
    @classmethod
    def history(cls):
        day_count = max(model_class(cls.name).requirements.minimum_days, 30) + 20
        return History.from_tables(make_hourly_observations(days=day_count))

    @pytest.fixture(scope="class")
    @classmethod
    def origins(cls, history):
        return pd.DatetimeIndex([history.end - 7 * DAY - 7 * HOUR, history.end - 5 * DAY])

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, history, origins):
        return model_class(cls.name)().fit(history.until(origins[0] - DAY), [CITY])

    def test_forecast_has_exactly_the_declared_leads_and_variables(self, model, history, origins):
        for resolution, variables in model.variables.items():
            table = model.forecast(history, [CITY], origins, resolution)

            assert set(table["variable"]) == set(variables)
            assert len(table) == len(origins) * len(model.leads[resolution]) * len(variables)
            assert (table["value"] >= 0).all()
            assert not ((table["q10"] > table["value"]) | (table["q90"] < table["value"])).any()

    def test_forecast_accepts_city_and_origin_as_strings(self, model, history, origins):
        resolution = next(iter(model.variables))

        table = model.forecast(history, "Beijing", str(origins[0]), resolution)

        pd.testing.assert_frame_equal(table, model.forecast(history, [CITY], origins[:1], resolution))

    def test_forecasting_or_saving_unfitted_model_raises(self, model, history, origins):
        with pytest.raises(UsageError, match=f"This {model.name} model is not fitted"):
            type(model)().forecast(history, [CITY], origins, next(iter(model.variables)))
        with pytest.raises(UsageError, match=f"This {model.name} model is not fitted"):
            dump_model(type(model)())

    def test_unknown_or_absent_city_raises(self, model, history, origins):
        resolution = next(iter(model.variables))
        with pytest.raises(UnknownCityError, match="There is no city '天京'"):
            type(model)().fit(history, "天京")
        with pytest.raises(UnknownCityError, match="There is no city '天京'"):
            model.forecast(history, ["天京"], origins, resolution)
        with pytest.raises(UsageError, match="no observations of 拉萨"):
            model.forecast(history, ["Lhasa"], origins, resolution)

    def test_only_shared_fit_forecasts_another_city(self, model, history, origins):
        other_city = "拉萨"
        renamed_panels = {
            resolution: replace(history.get_panel(resolution), cities=(other_city, *history.cities[1:]))
            for resolution in RESOLUTIONS
        }
        arguments = (replace(history, **renamed_panels), other_city, origins[:1], next(iter(model.variables)))
        for fitted in (model, load_model(dump_model(model))):
            if model.is_shared:
                assert set(fitted.forecast(*arguments)["city"]) == {other_city}
            else:
                with pytest.raises(UsageError, match=f"{model.name} fit belongs to {CITY}, not to {other_city}"):
                    fitted.forecast(*arguments)

    def test_data_after_origin_does_not_change_forecast(self, model, history, origins):
        truncated = history.until(origins[0])
        perturbed = perturb_future(history, origins[0])
        for resolution in model.variables:
            expected = model.predict(truncated, [CITY], origins[:1], resolution)

            assert_forecasts_close(model.predict(perturbed, [CITY], origins[:1], resolution), expected)
            with_later_origins = model.predict(perturbed, [CITY], origins, resolution)
            np.testing.assert_allclose(with_later_origins.value[:1], expected.value, rtol=1e-4, atol=1e-4)

    def test_predict_ignores_data_older_than_forecast_days(self, model, history, origins):
        window_start = origins[0] - model.requirements.forecast_days * DAY
        shortened = copy_observations(history)
        shortened.hourly.values[: max(history.hourly.get_row_index(window_start), 0)] = np.nan
        shortened.daily.values[: max(history.daily.get_row_index(window_start), 0)] = np.nan
        for resolution in model.variables:
            arguments = ([CITY], origins[:1], resolution)
            assert_forecasts_close(model.predict(shortened, *arguments), model.predict(history, *arguments))

    def test_saved_fit_gives_same_forecast(self, model, history, origins):
        updated = model.update(history.until(origins[0]))
        loaded = load_model(dump_model(updated))

        assert loaded.trained_through_ == updated.trained_through_ <= origins[0]
        for resolution in model.variables:
            arguments = (history, [CITY], origins, resolution)
            assert_forecasts_close(loaded.predict(*arguments), updated.predict(*arguments))

    def test_forecast_is_finite_despite_gap_before_origin(self, model, history, origins):
        origin_index = history.hourly.get_row_index(origins[0])
        with_gaps = copy_observations(history)
        with_gaps.hourly.values[origin_index - 30 : origin_index - 5] = np.nan
        with_gaps.hourly.values[origin_index] = np.nan
        with_gaps.daily.values[history.daily.get_row_index(origins[0]) - 1] = np.nan
        for resolution, variables in model.variables.items():
            value = model.predict(with_gaps, [CITY], origins[:1], resolution).value

            assert np.isfinite(value[..., [VARIABLES.index(variable) for variable in variables]]).all()

    def test_stale_observations_give_no_forecast(self, model, history):
        for resolution in model.variables:
            try:
                table = model.forecast(history, [CITY], [history.end + 20 * DAY], resolution)
            except InsufficientDataError:
                continue
            assert table.empty

    def test_insufficient_history_error_states_required_days(self, model, history):
        minimum_days = model.requirements.minimum_days
        if not minimum_days:
            assert type(model)().fit(history.until(history.hourly.start), [CITY]).trained_through_
            return
        with pytest.raises(InsufficientDataError, match=f"needs {minimum_days} days"):
            type(model)().fit(history.until(history.hourly.start + 2 * DAY), [CITY])
