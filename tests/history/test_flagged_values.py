"""Every reader of observations excludes flagged values."""

import csv
from datetime import datetime

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.settings.root import load_settings
from airq_core.store.history import load_history
from tests.sources.files.reading import read_values
from tests.web.scene import get_visible_text

NOW = datetime(2023, 12, 22, 8)


def test_a_flagged_hour_is_excluded_from_histories_exports_and_pages(airq, any_database, tmp_path):
    times = pd.date_range(end=NOW, periods=60, freq="h")
    hours = pd.DataFrame({"time": times, "pm25": 9 + times.hour % 3, "pm10": 28 + times.hour % 3, "so2": 3})
    hours = hours.assign(no2=12, co=0.3, o3=50 + times.hour % 5)
    hours.loc[59, "pm25"] = 985
    hours.loc[20, "pm10"] = 9_999
    hours.loc[30, "o3"] = 700
    hours.to_csv(tmp_path / "北京.csv", index=False)

    summary = airq("import", tmp_path / "北京.csv").output
    rows = list(csv.DictReader(airq("export", "observations", "--resolution", "hourly").output.splitlines()))
    page = TestClient(create_app(load_settings(), any_database, lambda: NOW), "http://localhost").get("/cities/北京")
    with any_database.read() as connection:
        history = load_history(connection, NOW, 3)

    assert "Values set aside: 3" in summary
    assert [(row["flagged"], row["aqi"]) for row in rows if row["flagged"]] == [("pm10", ""), ("o3", ""), ("pm25", "")]
    assert np.argwhere(np.isnan(history.hourly.values[:, 0])).tolist() == [[20, 1], [30, 5], [59, 0]]
    assert "PM10 30" in get_visible_text(page)
    assert "985" not in get_visible_text(page)


def test_a_stations_spike_is_excluded_from_the_city_mean():
    lines = ["20200402,1,甲,20", "20200402,1,乙,30", "20200402,2,甲,985", "20200402,2,乙,32"]

    means = read_values("\n".join(["Date,Hour,WatchPoint,PM2.5", *lines])).values()

    assert [values["pm25"] for values in means] == [25, 32]
