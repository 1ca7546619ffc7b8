"""Tests of a study's default dates, its check of the stored data, and its loading."""

import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

from airq_app.cli.reproduce import Paper
from airq_core.errors import AirqError, UsageError
from airq_core.history import History
from airq_core.studies.study import Study, StudyRequest, load_study

PAPER = StudyRequest(("武汉",), datetime(2018, 1, 1), datetime(2020, 12, 1), datetime(2020, 12, 31))
STUDY = Study(PAPER, "daily", ("pm25",), minimum_days=100, required_data="武汉.csv", run=None)


def make_history(city, first_day, last_day):
    days = pd.date_range(first_day, last_day)
    table = {"city": city, "resolution": "daily", "observed_at": days, "pm25": 20 + days.day}
    return History.from_tables(pd.DataFrame(table))


def format_dates(request):
    return tuple(f"{day:%Y-%m-%d}" for day in (request.start, request.test_start, request.end))


@pytest.mark.parametrize("city", ["武汉", "北京"])
def test_paper_dates_are_the_default_when_the_data_covers_them(city):
    assert format_dates(STUDY.build_request(make_history(city, "2015-01-01", "2023-12-31"), [city])) == format_dates(
        PAPER
    )


@pytest.mark.parametrize(
    ("date_arguments", "expected"),
    [
        ({}, ("2023-01-01", "2023-12-01", "2023-12-31")),
        ({"end": datetime(2023, 10, 31)}, ("2023-01-01", "2023-10-01", "2023-10-31")),
        ({"start": datetime(2023, 3, 1)}, ("2023-03-01", "2023-12-01", "2023-12-31")),
        ({"test_start": datetime(2023, 7, 1)}, ("2023-01-01", "2023-07-01", "2023-07-31")),
    ],
)
def test_omitted_dates_follow_the_data_and_the_paper_period_lengths(date_arguments, expected):
    assert (
        format_dates(STUDY.build_request(make_history("北京", "2023-01-01", "2023-12-31"), ["北京"], **date_arguments))
        == expected
    )


def test_paper_city_without_paper_dates_reports_what_to_import():
    with pytest.raises(AirqError, match=r"has 0\. Stored data runs from 2023-01-01 to 2023-12-31\. Import 武汉\.csv"):
        STUDY.build_request(make_history("武汉", "2023-01-01", "2023-12-31"), ["武汉"])


def test_test_period_without_data_is_rejected():
    with pytest.raises(AirqError, match="from 2020-12-01 to 2020-12-31 and has 0"):
        STUDY.build_request(make_history("武汉", "2018-01-01", "2020-11-30"), ["武汉"])


def test_dates_out_of_order_are_a_usage_error():
    with pytest.raises(UsageError, match="in that order"):
        STUDY.build_request(
            make_history("武汉", "2018-01-01", "2020-12-31"), ["武汉"], start=PAPER.end, end=PAPER.start
        )


@pytest.mark.parametrize("paper", Paper)
def test_every_paper_option_has_a_study(paper):
    assert isinstance(load_study(paper), Study)


def test_reproduce_without_a_database_reports_what_to_import(tmp_path):
    command = [Path(sys.executable).with_name("airq"), "reproduce", "prophet-lstm", "--out", tmp_path / "out"]

    process = subprocess.run(command, capture_output=True, text=True)

    assert process.returncode == 1
    assert "武汉.csv" in process.stderr
    assert "Traceback" not in process.stderr
    assert not (tmp_path / "out").exists()
