"""Tests of `airq run` without a Prefect server."""

import os
import subprocess
import sys
import threading
from datetime import datetime

import pandas as pd
import pytest
from sqlalchemy import func, select

from airq_core import clock
from airq_core.clock import DAY, HOUR
from airq_core.operations.health import check_health
from airq_core.settings.root import load_settings
from airq_core.store.issues import find_issues
from airq_core.store.runs import HEARTBEAT_TIMEOUT, list_recent_runs
from airq_core.store.schema.alerts import alerts, outbox
from airq_core.store.schema.observations import other_observations
from tests.support.fake_models import register_fake_models, store_observations
from tests.support.mock_feeds import NOW, read_stored_rows, serve_mock_feeds
from tests.support.synthetic_air import make_hourly_observations

COMMAND = [sys.executable, "-m", "airq_app", "run"]


def find_beijing_issues(database, resolution="hourly", model="published"):
    with database.read() as connection:
        return find_issues(connection, "北京", resolution, model)


def list_runs(database, now=NOW):
    with database.read() as connection:
        return list_recent_runs(connection, now)


def count_rows(database, table):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_first_run_publishes_labelled_fallback_and_training_replaces_it(feeds, airq, any_database):
    assert [airq("run", flow).status for flow in ("hourly", "backfill", "train", "hourly", "daily")] == [0] * 5
    trained_issue, first_issue = find_beijing_issues(any_database)
    assert first_issue.fallback.startswith("Persistence stands in")
    assert trained_issue.fallback is None
    assert trained_issue.origin == first_issue.origin == datetime(2023, 2, 10, 14)
    assert len(find_beijing_issues(any_database, "daily", "ghmm")) == 1
    assert {run.state for run in list_runs(any_database)} == {"completed"}


def test_origin_is_previous_hour_until_current_hour_is_published(feeds, airq, database):
    feeds.now = NOW.replace(minute=5)
    airq("run", "hourly")
    assert find_beijing_issues(database)[0].origin == datetime(2023, 2, 10, 13)


def test_feed_outage_is_reported_and_forecast_is_still_issued(feeds, airq, database):
    airq("run", "hourly")
    feeds.now += 2 * HOUR
    feeds.inject_fault = lambda _: (503, b"")
    outcome = airq("run", "hourly")
    assert outcome.status == 1
    assert "status 503" in outcome.messages
    assert "Traceback" not in outcome.messages
    assert find_beijing_issues(database)[0].origin == datetime(2023, 2, 10, 16)
    assert list_runs(database)[0].state == "failed"


def test_stale_feed_is_reported_in_health(feeds, airq, database):
    airq("run", "hourly")
    stale_responses = {request.path: feeds.handle_request(request) for request in feeds.requests}
    feeds.now += DAY
    feeds.inject_fault = lambda request: stale_responses[request.path]
    assert airq("run", "hourly").status == 1
    assert find_beijing_issues(database)[0].fallback
    assert any("stale" in problem for problem in check_health(database, load_settings(), feeds.now).problems)


def test_city_without_data_does_not_stop_other_cities(feeds, airq, database):
    outcome = airq("run", "hourly", "--city", "拉萨", "--city", "Beijing")
    assert outcome.status == 1
    assert "拉萨 has no hourly forecast" in outcome.messages
    assert len(find_beijing_issues(database)) == 1


def test_all_skips_city_that_stopped_reporting_without_failing(feeds, airq, database):
    store_observations(
        database, pd.concat([make_hourly_observations(40, ["北京"]), make_hourly_observations(5, ["天津"])])
    )
    arguments = "run", "hourly", "--city", "all", "--as-of", "2023-02-09T08:00"

    outcome = airq(*arguments)

    assert (outcome.status, len(find_beijing_issues(database))) == (0, 1)
    assert "Left out for lack of recent observations: 天津" in outcome.messages
    assert airq(*arguments, "--city", "天津").status == airq(*arguments[:-1], "2022-12-01T08:00").status == 1


def test_repeated_run_adds_no_forecast_or_alert(feeds, airq, database):
    feeds.panels["hourly"].values[..., :2] += 250
    for _ in range(3):
        airq("run", "daily")
    assert (len(find_beijing_issues(database, "daily")), count_rows(database, alerts)) == (1, 1)


def test_as_of_run_neither_fetches_nor_notifies(feeds, airq, database, monkeypatch):
    monkeypatch.setenv("AIRQ_ALERTS__CHANNELS__DUTY__URL", "json://127.0.0.1:9")
    observations = make_hourly_observations(30)
    store_observations(database, observations.assign(pm25=observations["pm25"] + 250, pm10=observations["pm10"] + 250))
    for flow in ("backfill", "train", "hourly", "daily"):
        assert airq("run", flow, "--as-of", "2023-01-27T09:20Z").status == 0
    assert feeds.requests == []
    assert find_beijing_issues(database, "daily")[0].origin == datetime(2023, 1, 27, 17)
    assert (count_rows(database, alerts), count_rows(database, outbox)) == (1, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hourly", "--as-of", "yesterday"], "is not a time"),
        (["hourly", "--as-of", "2023-02-11T00:00"], "lies in the future"),
        (["hourly", "--city", "Beijng"], "Did you mean 北京"),
        (["weekly"], "hourly"),
    ],
)
def test_invalid_arguments_exit_with_usage_error(feeds, airq, arguments, message):
    outcome = airq("run", *arguments)
    assert outcome.status == 2
    assert message in outcome.messages
    assert feeds.requests == []


@pytest.mark.parametrize("command", [["up"], ["run", "hourly"], ["run", "backfill"]])
def test_unknown_published_model_is_rejected_before_any_request(feeds, airq, monkeypatch, command):
    monkeypatch.setenv("AIRQ_MODELS__PUBLISHED__DAILY", '{"aqi": "ghm"}')
    monkeypatch.setattr("deployments.service.run_service", lambda *_, **__: None)

    outcome = airq(*command)

    assert (outcome.status, feeds.requests) == (2, [])
    assert "models.published.daily: there is no model named 'ghm'" in outcome.messages


def test_flow_runs_directly_when_server_is_unreachable(feeds, airq, database):
    os.environ["PREFECT_API_URL"] = "http://127.0.0.1:9/api"
    outcome = airq("run", "hourly")
    assert outcome.status == 0
    assert "will not appear in its UI" in outcome.messages


def test_exception_in_one_task_does_not_stop_later_tasks(feeds, airq, database, monkeypatch):
    monkeypatch.setattr("airq_core.sources.cnemc.fetching.fetch_stations", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in airq("run", "hourly").messages
    assert len(find_beijing_issues(database)) == 1


def test_concurrent_runs_store_each_row_once_without_prefect_output(any_database, monkeypatch):
    with serve_mock_feeds(monkeypatch, clock.now()):
        processes = [
            subprocess.Popen([*COMMAND, flow], stderr=subprocess.PIPE) for flow in ("hourly", "hourly", "daily")
        ]
        messages = b"".join(process.communicate()[1] for process in processes).decode()
    assert [process.returncode for process in processes] == [0, 0, 0], messages
    assert "prefect" not in messages.lower()
    assert (len(read_stored_rows(any_database)), len(read_stored_rows(any_database, resolution="daily"))) == (24, 14)
    assert len(find_beijing_issues(any_database)) == len(find_beijing_issues(any_database, "daily")) == 1
    other_rows = read_stored_rows(any_database, table=other_observations)
    assert not other_rows.reset_index().duplicated(["index", "source"]).any()


def test_killed_run_becomes_interrupted_and_next_run_succeeds(database, airq, monkeypatch):
    request_received = threading.Event()
    killed = threading.Event()

    def block_request(request):
        if "citycode" not in request.parameters:
            request_received.set()
            killed.wait(120)

    with serve_mock_feeds(monkeypatch, clock.now()) as feeds:
        feeds.inject_fault = block_request
        with subprocess.Popen([*COMMAND, "hourly"], stderr=subprocess.DEVNULL) as process:
            assert request_received.wait(120)
            process.kill()
        killed.set()
        assert list_runs(database, clock.now())[0].state == "running"
        assert list_runs(database, clock.now() + 2 * HEARTBEAT_TIMEOUT)[0].state == "interrupted"
        register_fake_models(monkeypatch)
        assert airq("run", "hourly").status == 0
    assert len(find_beijing_issues(database)) == 1
