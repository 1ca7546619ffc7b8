"""Scores of the alerts that a backtest would have raised."""

import numpy as np
import pandas as pd

from airq_core.alerts.tracking import review_alerts
from airq_core.clock import DAY, floor_day
from airq_core.history import History
from airq_core.history.observed_values import build_observed_forecast
from airq_core.models.persistence import Persistence
from airq_core.settings.alerts import AlertRule
from airq_core.settings.root import Settings
from airq_core.verification.alert_scores import AlertScores
from airq_core.verification.backtest import BacktestBatch
from tests.alerts.alert_cycles import load_episode_changes
from tests.alerts.synthetic_forecasts import (
    CLEAN_CONCENTRATIONS,
    ORIGIN,
    make_daily_forecast,
    make_smog_concentrations,
    store_forecast,
)

START = floor_day(ORIGIN)
PM25 = [10] * 4 + [120, 170, 170] + [10] * 17  # AQIs of 158, 220 and 220 on days 4 to 6: orange


def score_alerts(forecasts):
    """Return the table of alert scores for `forecasts`, which have one origin at each midnight."""
    days = pd.DataFrame([CLEAN_CONCENTRATIONS | make_smog_concentrations(value) for value in [10] * 7 + PM25])
    days["observed_at"] = pd.date_range(START - 7 * DAY, periods=len(days))
    history = History.from_tables(days.assign(city="淄博", resolution="daily"))
    scores = AlertScores("published", {"淄博": AlertRule()}, Settings().alerts)
    for forecast in forecasts:
        by_model = {
            "published": forecast,
            "persistence": Persistence().predict(history, ["淄博"], forecast.origins, "daily"),
        }
        truth = build_observed_forecast(history, ["淄博"], forecast.origins, "daily")
        scores.add_batch(BacktestBatch(by_model, truth, np.zeros((1, 1), bool), [], history))
    return scores.to_table().set_index(["colour", "model"])


def make_forecasts(smog_days_by_origin):
    """Return 14 daily forecasts. The argument maps an origin's day to the days on which it forecasts an AQI of 260."""
    return [
        make_daily_forecast(
            *(260 if day + lead in smog_days_by_origin.get(day, ()) else 40 for lead in range(10)),
            origin=START + day * DAY,
        )
        for day in range(14)
    ]


def test_notice_is_measured_from_the_first_warning_of_an_episode():
    table = score_alerts(make_forecasts(dict.fromkeys(range(2, 7), (5, 6))))

    columns = ["episodes", "caught", "caught_in_time", "notice_hours", "warnings", "false_warnings"]
    assert table.loc[("orange", "published"), columns].tolist() == [1, 1, 1, 48, 1, 0]
    assert table.loc[("orange", "persistence"), columns].tolist() == [1, 1, 0, -24, 1, 0]
    assert table.loc[("red", "published"), columns[:2]].tolist() == [0, 0]


def test_warning_for_other_days_is_false_and_catches_no_episode():
    table = score_alerts(make_forecasts({0: (1, 2), 9: (11, 12)}))

    assert table.loc[("orange", "published"), ["caught", "warnings", "false_warnings"]].tolist() == [0, 2, 2]


def test_simulated_message_count_matches_the_service(database):
    daily_forecasts = make_forecasts({0: (1,), 1: (1, 2), 9: (11, 12)})
    for forecast in daily_forecasts:
        store_forecast(database, forecast)
        origin = forecast.origins[0].to_pydatetime()
        review_alerts(database, Settings(), ["淄博"], origin, origin, notify=True)

    assert load_episode_changes(database) == [["opened", "raised", "closed"], ["opened", "closed"]]
    assert score_alerts(daily_forecasts).loc[("yellow", "published"), "messages"] == 5
