"""Tests of the behaviour that `Model.fit` and `Trainer` give every model."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from airq_core.clock import DAY
from airq_core.history import History
from airq_core.settings.models import ModelSettings
from tests.support.fake_models import RollingMeanModel
from tests.support.synthetic_air import make_hourly_observations

HISTORY = History.from_tables(make_hourly_observations(days=110))
FIRST_FIT_TIME = HISTORY.end - 40 * DAY


class SpyModel(RollingMeanModel):
    """Records whether its fit was warm, and how many BLAS threads it had."""

    requirements = replace(RollingMeanModel.requirements, fit_days=100)

    def _fit_parameters(self, history, cities, previous):
        self.is_warm_ = previous is not None
        self.thread_counts_ = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def fit_spy(days_later=0, previous=None, city="北京", settings=None, **options):
    model = SpyModel(ModelSettings(**settings or {}))
    return model.fit(HISTORY.until(FIRST_FIT_TIME + days_later * DAY), [city], previous, **options)


@pytest.mark.parametrize(
    ("days_later", "options", "expected_warm"),
    [
        (29, {}, True),
        (30, {}, False),
        (35, {"ignore_cold_start_age": True}, True),
        (-1, {"ignore_cold_start_age": True}, False),
        (1, {"city": "天津"}, False),
        (1, {"settings": {"seed": 1}}, False),
        (1, {"settings": {"ghmm": {"matches": 5}}}, False),
        (1, {"settings": {"prophet_lstm": {"units": 5}}}, True),
    ],
)
def test_warm_start_requires_recent_earlier_fit_with_same_city_and_settings(days_later, options, expected_warm):
    assert fit_spy(days_later, fit_spy(), **options).is_warm_ == expected_warm


def test_warm_start_age_counts_from_cold_start():
    assert not fit_spy(30, fit_spy(29, fit_spy())).is_warm_


@pytest.mark.parametrize(("observed_days", "expected_warm"), [(34, False), (36, True)])
def test_doubled_history_forces_cold_start(observed_days, expected_warm):
    daily_values = HISTORY.daily.values.copy()
    daily_values[: 70 - observed_days] = np.nan
    short_history = replace(HISTORY, daily=replace(HISTORY.daily, values=daily_values)).until(FIRST_FIT_TIME)

    assert fit_spy(0, SpyModel().fit(short_history, ["北京"])).is_warm_ == expected_warm


def test_fit_uses_one_thread_and_restores_thread_limits():
    fit_spy()
    with threadpool_limits(2):
        original_pools = threadpool_info()

        assert fit_spy().thread_counts_ == {1}
        assert threadpool_info() == original_pools


@pytest.mark.parametrize(("average_over", "expected"), [(1, -3), (2, -2.25), (3, -17 / 9)])
def test_trainer_returns_moving_average_of_weights(average_over, expected):
    from airq_core.models.keras_backend import keras
    from airq_core.models.training import Trainer

    layer = keras.Layer()
    weight = layer.add_weight((), "zeros")
    trainer = Trainer(layer, lambda _, gradient: gradient * weight, keras.optimizers.SGD())

    # SGD with a gradient of 2 and a learning rate of 0.5 gives the weights -1, -2 and -3.
    # The average starts at the first of them, and then moves 1 / average_over of the way to each later one.
    (trained_weight,) = trainer.fit(trainer.initial_weights, [(np.float32(2),)] * 3, [0.5] * 3, average_over)

    assert trained_weight == pytest.approx(expected)


def test_trainer_uses_each_batch_once_when_last_call_is_partial():
    from airq_core.models.keras_backend import keras
    from airq_core.models.training import Trainer

    layer = keras.Layer()
    weight = layer.add_weight((), "zeros")
    trainer = Trainer(layer, lambda _, gradient: gradient * weight, keras.optimizers.SGD())

    (trained_weight,) = trainer.fit(
        trainer.initial_weights, [(np.float32(gradient),) for gradient in range(1, 41)], [1] * 40
    )

    assert trained_weight == -40 * 41 / 2


def test_trainer_changes_averaging_between_fits_without_recompiling():
    from airq_core.models.keras_backend import keras
    from airq_core.models.training import Trainer

    layer = keras.Layer()
    weight = layer.add_weight((), "zeros")
    trainer = Trainer(layer, lambda _, gradient: gradient * weight, keras.optimizers.SGD())
    arguments = (trainer.initial_weights, [(np.float32(2),)] * 3, [0.5] * 3)

    trained_weights = [trainer.fit(*arguments, average_over)[0] for average_over in (2, 1, 2)]

    assert trained_weights == [-2.25, -3, -2.25]
    assert trainer.run_steps.experimental_get_tracing_count() == 1
