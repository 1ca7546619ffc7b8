"""Annual metrics, their projection and the targets, through the core, the export and the page."""

import io
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_app.web.app import create_app
from airq_core.assessment.annual import assess_city_years, average_assessments
from airq_core.assessment.targets import judge_targets
from airq_core.domain.variables import POLLUTANTS
from airq_core.history import Panel
from airq_core.settings.root import load_settings
from airq_core.settings.targets import TargetSettings
from tests.support.fake_models import store_observations
from tests.web.scene import get_visible_text

DATES = pd.date_range("2022-01-01", "2023-12-31", unit="s")
MIDYEAR = datetime(2023, 6, 30)
TARGETS = """
[groups]
north = ["北京", "天津"]
[[targets]]
city = "Beijing"
year = 2023
pm25 = 45
good_days = 300
heavy_days = 30
[[targets]]
city = "north"
good_percent = 10
"""


def make_days(seed, dates=DATES):
    """Return daily concentrations by date. Only PM2.5 and PM10 can pass an AQI of 100, and 10 April is a dust storm."""
    rng = np.random.default_rng(seed)
    pm25 = np.rint(45 * np.exp(0.4 * np.cos(2 * np.pi * dates.day_of_year / 365) + rng.normal(0, 0.5, len(dates))))
    table = pd.DataFrame({"pm25": pm25, "pm10": np.rint(1.4 * pm25)}, dates)
    table = table.assign(**{name: level + dates.day % 5 for name, level in (("so2", 8), ("no2", 30), ("o3", 80))})
    table["co"] = (5 + dates.day % 5) / 10
    table.loc[(dates.month == 4) & (dates.day == 10), ["pm25", "pm10"]] = [110, 480]
    return table[list(POLLUTANTS)]


def assess_days(table, last_day):
    panel = Panel("daily", table.index[0].to_pydatetime(), ("北京",), table.to_numpy(float)[:, None])
    (assessment,) = assess_city_years(panel, "北京", last_day.year, last_day)
    return assessment


@pytest.fixture
def stored_days(any_database, home):
    days = {"北京": make_days(0), "天津": make_days(1).drop(datetime(2023, 2, 2))}
    table = pd.concat(days, names=["city", "observed_at"]).reset_index()
    store_observations(any_database, table.assign(resolution="daily", source="file"))
    home.mkdir(exist_ok=True)
    (home / "airq.toml").write_text(TARGETS, "utf-8")
    return days


def export_attainment(airq, *arguments):
    result = airq("export", "attainment", *arguments)
    assert result.status == 0, result.messages
    return pd.read_csv(io.StringIO(result.output)).set_index(["city", "year"])


def test_export_equals_a_direct_count_and_averages_a_group(stored_days, airq):
    table = export_attainment(airq, "--city", "north", "--end", "2023-06-30")

    assert list(table.index) == [(name, year) for name in ("北京", "天津", "north") for year in (2022, 2023)]
    for city, days in stored_days.items():
        row = table.loc[city, 2023]
        for suffix, year in (("", 2023), ("_last_year", 2022)):
            period = days[f"{year}-01-01" : f"{year}-06-30"]
            without_dust = period.drop(datetime(year, 4, 10))
            expected = {
                "valid_days": len(period),
                "good_days": (period["pm25"] <= 75).sum(),
                "heavy_days": (period["pm25"] > 150).sum() + 1,
                "heavy_days_deducted": (period["pm25"] > 150).sum(),
                "dust_days": 1,
                "pm25_mean": period["pm25"].mean(),
                "pm25_mean_deducted": without_dust["pm25"].mean(),
            }
            assert {name: row[name + suffix] for name in expected} == pytest.approx(expected, abs=0.006)
        assert row["pm25_mean_q10"] < row["pm25_mean_projected"] < row["pm25_mean_q90"]
    beijing = table.loc["北京", 2023]
    assert beijing["polluted_days_affordable"] == 184 - (300 - beijing["good_days"])
    assert beijing["heavy_days_affordable"] == 30 - beijing["heavy_days_deducted"]
    assert (beijing["pm25_chance"] < 0.05, beijing["heavy_chance"]) == (True, 1)
    assert table.loc["north", 2023]["good_days"] == table.loc[[("北京", 2023), ("天津", 2023)], "good_days"].mean()
    assert table.loc["north", "good_chance"].tolist() == [1, 1]
    assert table.loc["北京", 2022]["good_days_projected"] == table.loc["北京", 2022]["good_days"]
    assert np.isnan(table.loc["北京", 2022][["pm25_target", "good_days_last_year"]].astype(float)).all()


def test_official_list_replaces_the_estimate_until_it_is_removed(stored_days, airq, tmp_path):
    (tmp_path / "dust.csv").write_text("城市,日期\n北京市,2023-03-10\n北京市,2023-03-22\n", "utf-8")
    (tmp_path / "later.csv").write_text("date\n2023-05-01\n", "utf-8")
    arguments = ("--city", "north", "--start", "2023-01-01")

    assert airq("dust-days", "import", tmp_path / "dust.csv").status == 0
    assert "stored earlier" in airq("dust-days", "import", tmp_path / "later.csv", "--city", "Beijing").output
    table = export_attainment(airq, *arguments)

    assert table[["dust_days", "dust_source"]].to_numpy().tolist() == [[3, "official"], [1, "estimated"], [2, "mixed"]]
    kept_days = stored_days["北京"].loc["2023"].drop(pd.to_datetime(["2023-03-10", "2023-03-22", "2023-05-01"]))
    assert table.loc["北京", 2023]["pm25_mean_deducted"] == pytest.approx(kept_days["pm25"].mean(), abs=0.006)
    assert "03-10 03-22 05-01" in airq("dust-days").output
    airq("dust-days", "remove", "2023")
    assert set(export_attainment(airq, *arguments)["dust_source"]) == {"estimated"}


def test_page_and_download_show_the_year_as_of_at(stored_days, any_database, airq):
    client = TestClient(create_app(load_settings(), any_database), "http://localhost")
    expected = export_attainment(airq, "--city", "north", "--start", "2023-01-01", "--end", "2023-06-30")

    text = get_visible_text(client.get("/attainment?city=north&at=2023-07-01T08:00&lang=en"))
    download = client.get("/attainment.csv?city=north&at=2023-07-01T08:00")

    actual = pd.read_csv(io.BytesIO(download.content)).set_index(["city", "year"])
    pd.testing.assert_frame_equal(actual.sort_index(), expected.sort_index())
    assert "Through 2023-06-30, with 184 days to go." in text
    assert f"{expected.loc['北京', 2023]['polluted_days_affordable']:.0f} more polluted days" in text
    assert "2023 年 PM2.5 年均浓度为" in get_visible_text(client.get("/attainment?city=北京&lang=zh"))
    assert "本年度没有监测数据" in get_visible_text(client.get("/attainment?city=上海&lang=zh"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('city = "Atlantis"\npm25 = 30', "Atlantis"),
        ('city = "北京"\ngood_days = 300\ngood_percent = 80', "not both"),
        ('city = "北京"\ngood_percent = 0.8', "good_percent"),
        ('city = "北京"\npm25 = 30\n[[targets]]\ncity = 110000\npm25 = 31', "Two [[targets]] tables are for 北京"),
    ],
)
def test_invalid_target_is_named(database, home, airq, text, message):
    (home / "airq.toml").write_text(f"[[targets]]\n{text}", "utf-8")

    result = airq("export", "attainment")

    assert (result.status, message in result.messages) == (2, True)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(day_of_year=st.integers(1, 364), seed=st.integers(0, 100))
def test_projection_is_attainable_and_ignores_later_days(day_of_year, seed):
    days = make_days(seed)
    last_day = DATES[364 + day_of_year].to_pydatetime()

    assessment = assess_days(days, last_day)
    truncated = assess_days(days[:last_day], last_day)

    added_days = assessment.samples["good_days"] - assessment.get_value("good_days")
    assert 0 <= added_days.min() <= added_days.max() <= 365 - day_of_year
    np.testing.assert_array_equal(assessment.samples["pm25_mean"], truncated.samples["pm25_mean"])


def test_group_range_of_days_is_halfway_to_that_of_perfectly_correlated_cities():
    assessment = assess_days(make_days(0), MIDYEAR)
    values = np.array([200.0, 220.0, 240.0])
    cities = [replace(assessment, samples={"good_days": row, "pm25_mean": row}) for row in (values, values[::-1])]

    group = average_assessments("north", cities)

    assert group.compute_quantiles("good_days", [0, 0.5, 1]) == [210, 220, 230]
    assert group.compute_quantiles("pm25_mean", [0, 0.5, 1]) == [220, 220, 220]


def test_projection_uses_the_edition_of_the_remaining_days():
    dates = pd.date_range("2025-01-01", "2026-02-28", unit="s")
    days = make_days(0, dates).assign(pm25=66.0 + dates.day % 5, pm10=90.0)  # good up to 75, and from March up to 60

    assessment = assess_days(days, datetime(2026, 2, 28))

    assert assessment.get_value("good_days") == 59
    assert assessment.compute_quantiles("good_days", [0.5])[0] < 59 + 306 / 2


def test_short_record_has_an_allowance_but_no_projection():
    days = make_days(0).loc["2023"].assign(pm25=40.0, pm10=60.0)
    targets = {("北京", None): TargetSettings(city="北京", pm25=35, good_percent=90)}

    assessment = assess_days(days, MIDYEAR)
    outlooks = judge_targets(assessment, targets)

    assert assessment.samples is None
    assert np.isnan(outlooks["pm25"].chance)
    assert outlooks["pm25"].allowance == pytest.approx((35 * 365 - 40 * 181) / 184)
    assert outlooks["good"].allowance == 36  # 329 of 365 days are 90.1%, and 328 are 89.9%
