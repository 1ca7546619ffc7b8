"""What `airq status` and the overview say about the serving fit's inputs."""

import json
from dataclasses import asdict

import pandas as pd
import pytest

from airq_core.clock import DAY, HOUR
from airq_core.domain.variables import EVERY_CITY, REGIONAL
from airq_core.i18n.messages import render_message
from airq_core.models.saving import write_archive
from airq_core.operations.readiness import assess_readiness, group_paper_models
from airq_core.settings.root import Settings
from airq_core.store.batches import create_batch
from airq_core.store.fits import save_fit
from airq_core.store.guidance.records import save_guidance
from airq_core.store.trainings import FitStatus
from tests.support.fake_models import NOW

INTRANET = Settings(feeds={"enabled": False}, weather={"enabled": False})


def store_fit(
    database, place_count=300, observation_days=1096, observed_weather_days=1096, pollutant_sources=(), stations=()
):
    inputs = {
        "observation_days": observation_days,
        "reads_hours": True,
        "observed_weather_days": observed_weather_days,
        "weather_sources": [],
        "pollutant_sources": [{"name": name, "days": 40} for name in pollutant_sources],
    }
    data = write_archive(
        {
            "facts.json": json.dumps(
                {"inputs": inputs, "places": [f"site-{index}" for index in range(place_count)] + list(stations)}
            ).encode()
        }
    )
    with database.write() as connection:
        columns = {"trained_through": NOW - DAY, "fitted_at": NOW - DAY, "verdict": "", "scores": {}, "data": data}
        save_fit(connection, REGIONAL, EVERY_CITY, "fingerprint", promoted=True, **columns)


def store_guidance(database, source, field="temperature", city="北京", issued_at=NOW - HOUR):
    hours = pd.date_range(NOW - DAY, NOW + DAY, freq="h")
    table = pd.DataFrame({"valid_at": hours, "issued_at": hours if source == "observed" else issued_at, field: 5.0})
    with database.write() as connection:
        batch_id = create_batch(connection, source, "import", NOW)
        save_guidance(connection, table.assign(city=city, source=source, resolution="hourly"), batch_id)


def assess(database, settings=None):
    with database.read() as connection:
        readiness = assess_readiness(connection, settings or Settings(), ["北京"], NOW)
    return readiness, {status.key: status for status in readiness.inputs}


def test_a_complete_installation_names_its_sources_and_needs_no_advice(database):
    store_fit(database, pollutant_sources=["cams"])
    for source, field in (("gefs-m00", "temperature"), ("gefs-m01", "temperature"), ("cams", "pm25"), ("cmaq", "o3")):
        store_guidance(database, source, field)

    readiness, inputs = assess(database)

    assert readiness.is_ready
    assert (inputs["weather_forecasts"].in_use, inputs["pollutant_forecasts"].in_use) == ("gefs", "cams")
    assert [status.advice for status in readiness.inputs] == [None] * 5


def test_observed_weather_a_later_issue_and_another_city_are_no_weather_forecast(database):
    store_fit(database)
    store_guidance(database, "observed")
    store_guidance(database, "wrf", issued_at=NOW + HOUR)
    store_guidance(database, "gfs", city="上海")

    readiness, inputs = assess(database)

    assert inputs["weather_forecasts"].state == "missing"
    assert render_message(readiness.summary, "zh").endswith("以下输入不全：天气预报。")


@pytest.mark.parametrize(("settings", "mentions_backfill"), [(Settings(), True), (INTRANET, False)])
def test_the_advice_suits_an_online_or_an_intranet_installation(database, settings, mentions_backfill):
    assert ("backfill" in assess(database, settings)[0].summary) == mentions_backfill
    store_fit(database, place_count=1, observation_days=400, observed_weather_days=0)
    store_guidance(database, "wrf")

    readiness, inputs = assess(database, settings)

    assert [status.state for status in readiness.inputs] == ["partial", "partial", "missing", "partial", "optional"]
    assert inputs["weather_forecasts"].in_use == "wrf: stored, but not used"
    for key in ("observations", "places", "past_weather"):
        assert "airq import PATH" in inputs[key].advice
        assert ("backfill" in inputs[key].advice) == mentions_backfill


def test_status_shows_the_inputs_as_text_and_json_without_counting_them_as_problems(airq, database, monkeypatch):
    monkeypatch.setattr("airq_core.clock.now", lambda: NOW)
    monkeypatch.setenv("AIRQ_CITIES", "北京")
    store_fit(database, observed_weather_days=0)

    report = json.loads(airq("status", "--json").output)

    assert "| Past weather | missing | none |" in " ".join(airq("status").output.split())
    assert report["readiness"]["ready"] is False
    assert report["readiness"]["inputs"] == [asdict(status) for status in assess(database)[0].inputs]
    assert not any("weather" in problem for problem in report["problems"])


def test_the_papers_models_share_one_line_unless_they_need_attention():
    listed = [
        FitStatus(REGIONAL, EVERY_CITY, 1, NOW),
        FitStatus("ghmm", "天津", 2, NOW, problem="It diverged.", broken=True),
        FitStatus("prophet-lstm", "天津", 3, NOW - 31 * DAY),
        FitStatus("poa-vmd-lstm", EVERY_CITY, 4, NOW, held=True),
    ]
    grouped = [FitStatus("ghmm", "北京", 5, NOW), FitStatus("forest", "北京", missing_days=20)]

    assert group_paper_models(grouped + listed, NOW) == (
        listed,
        "The papers' models: 1 of 2 fits are in service. Waiting for data: forest.",
    )


def test_the_stations_of_one_city_are_not_its_neighbours(database):
    store_fit(database, place_count=0, stations=[f"{number}A" for number in range(1001, 1013)])

    with database.read() as connection:
        inputs = assess_readiness(connection, INTRANET, ["北京"], NOW).inputs

    assert [status.state for status in inputs if status.key == "places"] == ["partial"]
