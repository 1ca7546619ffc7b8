"""Other systems' pollutant forecasts: issuing, scoring, and labels when they are late."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import AQI_INDEX
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.settings.root import Settings
from airq_core.store.batches import create_batch
from airq_core.store.guidance.records import save_guidance
from airq_core.store.issues import find_issues
from airq_core.training.train import run_training
from airq_core.verification.live_scores import load_monthly_sums, score_issues
from tests.support.fake_models import NOW, DecayingPersistenceModel, register_fake_models, store_observations
from tests.support.synthetic_air import make_hourly_observations

ORIGIN = datetime(2023, 2, 10, 17)
OBSERVATIONS = make_hourly_observations(days=50)
CLEAN_CONCENTRATIONS = {"pm10": 20, "so2": 5, "no2": 10, "co": 0.5, "o3": 30}


@pytest.fixture
def guidance_database(database):
    """Three-hourly CMAQ guidance for 北京 only: one issue before the origin, and one an hour after it."""
    store_observations(database, OBSERVATIONS)
    key = {"city": "北京", "source": "cmaq", "resolution": "hourly"}
    valid_times = pd.date_range(ORIGIN.date(), periods=25, freq="3h")
    issues = [
        pd.DataFrame(key | CLEAN_CONCENTRATIONS | {"issued_at": issued_at, "valid_at": valid_times, "pm25": pm25})
        for issued_at, pm25 in ((ORIGIN - 9 * HOUR, 115), (ORIGIN + HOUR, 250))
    ]
    with database.write() as connection:
        save_guidance(connection, pd.concat(issues), create_batch(connection, "cmaq.csv", "import", NOW))
    return database


def test_external_source_is_issued_and_scored_but_not_blended(guidance_database):
    for resolution in ("hourly", "daily"):
        issue_forecasts(guidance_database, Settings(), ["北京", "天津"], resolution, ORIGIN, ORIGIN)
    score_issues(guidance_database, ORIGIN + 5 * DAY)

    with guidance_database.read() as connection:
        (hourly_issue,) = find_issues(connection, "北京", "hourly", "cmaq")
        (daily_issue,) = find_issues(connection, "北京", "daily", "cmaq")
        (published,) = find_issues(connection, "北京", "daily", "published")
        (baseline,) = find_issues(connection, "北京", "daily", "persistence")
        assert find_issues(connection, "天津", "daily", "cmaq") == []
        monthly_sums = load_monthly_sums(connection, "北京", "daily", datetime(2023, 2, 1), datetime(2023, 2, 1))
    assert hourly_issue.forecast.value[0, 0, :, 0].tolist() == [115] * 55
    assert daily_issue.forecast.value[0, 0, 1:, AQI_INDEX].tolist() == [150] * 2
    observed_today = OBSERVATIONS.query("city == '北京'").set_index("observed_at")["pm25"][ORIGIN - 16 * HOUR : ORIGIN]
    assert daily_issue.forecast.value[0, 0, 0, 0] == round((observed_today.sum() + 7 * 115) / 24)
    assert published.details["sources"] == ["cmaq"]
    assert published.details["members"] == ["persistence"]
    np.testing.assert_array_equal(published.forecast.value, baseline.forecast.value)
    assert (datetime(2023, 2, 1), "cmaq") in monthly_sums


def test_backtest_accepts_an_external_source_as_the_model(guidance_database, airq, tmp_path):
    options = "--city", "北京", "--start", "2023-02-10T17:00", "--end", "2023-02-11T17:00"

    result = airq("backtest", "daily", "--model", "CMAQ", *options, "--out", str(tmp_path / "out.csv"))

    assert result.status == 0, result.messages
    rows = pd.read_csv(tmp_path / "out.csv").query("variable == 'aqi' and lead > 0")
    assert rows["model"].unique().tolist() == ["cmaq"]
    assert rows["value"].tolist() == [150, 150, 300]
    unknown_model_result = airq("backtest", "daily", "--model", "camx", *options)
    assert unknown_model_result.status == 2
    assert "cmaq" in unknown_model_result.messages


def test_late_guidance_is_labelled_and_does_not_prevent_the_forecast(guidance_database, monkeypatch):
    register_fake_models(monkeypatch)
    monkeypatch.setattr(DecayingPersistenceModel, "guidance_sources", ["cmaq"])
    monkeypatch.setattr(DecayingPersistenceModel, "uses_weather", lambda *_: True)
    row = {
        "city": "北京",
        "source": "wrf",
        "resolution": "daily",
        "issued_at": ORIGIN,
        "valid_at": datetime(2023, 2, 14),
    }
    # The new row of another field must not reset the age.
    rows = [row | {"humidity": 50}, row | {"issued_at": ORIGIN + 47 * HOUR, "cloud_cover": 10}]
    with guidance_database.write() as connection:
        save_guidance(connection, pd.DataFrame(rows), create_batch(connection, "wrf", "import", NOW))
    run_training(guidance_database, Settings(), ["北京"], ORIGIN, NOW)

    early = issue_forecasts(guidance_database, Settings(), ["北京"], "daily", ORIGIN + DAY, NOW)
    late = issue_forecasts(guidance_database, Settings(), ["北京"], "daily", ORIGIN + 2 * DAY, NOW)

    assert early.fallbacks == {}
    assert late.new_cities == ["北京"]
    assert "weather forecast is 48 hours old" in late.fallbacks["北京"]
    assert "cmaq is 47 hours old" in late.fallbacks["北京"]


@pytest.mark.parametrize(
    ("minutes", "replay", "expected_pm25"), [(70, False, 250), (50, False, 115), (70, True, 115)], ids=str
)
def test_only_a_live_forecast_reads_guidance_issued_between_its_origin_and_now(
    guidance_database, minutes, replay, expected_pm25
):
    issue_forecasts(
        guidance_database, Settings(), ["北京"], "hourly", ORIGIN, ORIGIN + minutes * HOUR / 60, replay=replay
    )

    with guidance_database.read() as connection:
        (issue,) = find_issues(connection, "北京", "hourly", "cmaq")
    assert issue.forecast.value[0, 0, 5, 0] == expected_pm25
