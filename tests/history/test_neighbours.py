"""Flags that use neighbouring places as evidence, and their consistency across all readers of observations."""

import csv
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_core.aqi.dust import has_dust_signature
from airq_core.domain.places import infer_place
from airq_core.domain.variables import POLLUTANTS
from airq_core.history import History, build_panel_evidence
from airq_core.history.neighbours import find_neighbours
from airq_core.history.quality import compute_quality_flags
from airq_core.sources.cnemc.parsing import compute_city_means, parse_station_rows
from airq_core.store.history import load_history
from airq_core.store.newest_hours import load_newest_hours
from benchmarks.real_data import read_archive_panel
from tests.sources.files.reading import read_values

CITY = "济南"
NEIGHBOURS = ("德州", "聊城", "泰安")
END = datetime(2023, 12, 28)
HOUR_COUNT = 96
FAULT_START = 24
SMOG = {"pm25": 180, "pm10": 240, "so2": 12, "no2": 60, "co": 1.5, "o3": 15}
CLEAN = {"pm25": 8, "pm10": 16, "so2": 4, "no2": 10, "co": 0.3, "o3": 60}


def make_observations(levels_by_city, resolution="hourly"):
    """Return HOUR_COUNT rows for each city, varying by up to 20% around its levels. The cities' rows are in order."""
    times = pd.date_range(end=END, periods=HOUR_COUNT, freq="h" if resolution == "hourly" else "D")
    factors = 1 + 0.2 * np.sin(np.arange(HOUR_COUNT))
    tables = [
        pd.DataFrame(np.outer(factors, list(levels.values())).round(1), columns=list(levels)).assign(
            city=city, observed_at=times, resolution=resolution
        )
        for city, levels in levels_by_city.items()
    ]
    return pd.concat(tables, ignore_index=True)


def make_stuck_observations(jitter=0, resolution="hourly"):
    """Return regional smog in which CITY reads PM2.5 6 and PM10 11 from row FAULT_START."""
    table = make_observations(dict.fromkeys([CITY, *NEIGHBOURS], SMOG), resolution)
    noise = np.random.default_rng(0).integers(-jitter, jitter + 1, (HOUR_COUNT - FAULT_START, 2))
    table.loc[FAULT_START : HOUR_COUNT - 1, ["pm25", "pm10"]] = np.array([6, 11]) + noise
    return table


def find_missing_rows(table, resolution="hourly"):
    """Return, by pollutant, the rows of CITY that are NaN after screening."""
    values = History.from_tables(table).get_panel(resolution).table(CITY)[list(POLLUTANTS)]
    return {name: np.flatnonzero(column.isna()).tolist() for name, column in values.items() if column.isna().any()}


def test_neighbours_are_the_nearest_cities_and_a_stations_siblings():
    stations = [infer_place(code) for code in ("1001A", "1003A", "1299A")]

    city, remote, station = find_neighbours(
        [infer_place(CITY), infer_place("和田"), stations[0].inherit_position()], stations
    )

    assert city.cities[0] == "泰安"
    assert set(NEIGHBOURS) < set(city.cities)
    assert not remote.cities
    assert station.stations == ("1003A",)


@pytest.mark.parametrize("jitter", [0, 2])
@pytest.mark.parametrize("resolution", ["hourly", "daily"])
def test_particles_stuck_low_in_smog_are_flagged_from_the_first_step(jitter, resolution):
    expected = list(range(FAULT_START, HOUR_COUNT))

    missing = find_missing_rows(make_stuck_observations(jitter, resolution), resolution)

    assert missing == {"pm25": expected, "pm10": expected}


def test_constant_particles_without_gases_are_flagged_from_the_twelfth_hour():
    table = make_stuck_observations().assign(no2=np.nan, co=np.nan)

    assert find_missing_rows(table)["pm25"] == list(range(FAULT_START + 11, HOUR_COUNT))


@pytest.mark.parametrize("first_clean_row", [0, FAULT_START], ids=["mountain or coast", "front"])
def test_clean_air_beside_smog_is_not_flagged(first_clean_row):
    table = make_observations(dict.fromkeys([CITY, *NEIGHBOURS], SMOG))
    table.update(make_observations({CITY: CLEAN})[first_clean_row:])

    assert not find_missing_rows(table)


def test_neighbours_confirm_smog_that_a_low_pm10_contradicts():
    table = make_observations(dict.fromkeys([CITY, *NEIGHBOURS], SMOG | {"co": 1.1}))
    table.loc[FAULT_START : HOUR_COUNT - 1, "pm10"] = 11

    assert find_missing_rows(table) == {"pm10": list(range(FAULT_START, HOUR_COUNT))}


@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_flags_use_nothing_after_the_origin(seed):
    rng = np.random.default_rng(seed)
    table = make_stuck_observations(jitter=2)
    table.loc[rng.random(len(table)) < 0.3, list(CLEAN)] = list(CLEAN.values())
    table.loc[rng.random(len(table)) < 0.05, ["pm25", "pm10"]] = 985
    origin = table["observed_at"][rng.integers(FAULT_START, HOUR_COUNT)]

    sliced = History.from_tables(table).until(origin)
    truncated = History.from_tables(table[table["observed_at"] <= origin])

    np.testing.assert_array_equal(sliced.hourly.values, truncated.hourly.values)
    np.testing.assert_array_equal(sliced.daily.values, truncated.daily.values)


def test_one_citys_history_export_and_newest_hour_agree_with_the_regions(airq, any_database, tmp_path):
    hours = make_stuck_observations()
    hours.loc[5, ["pm25", "pm10"]] = 985
    city_hours = hours[:HOUR_COUNT]
    dates = (city_hours["observed_at"] - pd.Timedelta(hours=1)).dt.normalize()
    days = city_hours.groupby(dates)[list(POLLUTANTS)].mean().round(1).reset_index()
    hours.to_csv(tmp_path / "hours.csv", index=False)
    days.assign(city=CITY, resolution="daily", source="cnemc").to_csv(tmp_path / "days.csv", index=False)
    assert airq("import", tmp_path / "hours.csv", tmp_path / "days.csv").status == 0

    rows = list(csv.DictReader(airq("export", "observations", "--city", CITY).output.splitlines()))
    with any_database.read() as connection:
        city_history = load_history(connection, END, 4, [CITY])
        region_history = load_history(connection, END, 4)
        _, _, newest = load_newest_hours(connection, END, CITY)

    expected_rows = [5, *range(FAULT_START, HOUR_COUNT)]
    expected_first_day = round(city_hours["pm25"][:24].drop(5).mean())
    exported_hours = [row for row in rows if row["resolution"] == "hourly"]
    exported_days = [row for row in rows if row["resolution"] == "daily"]
    assert np.flatnonzero(city_history.hourly.table(CITY)["pm25"].isna()).tolist() == expected_rows
    assert [index for index, row in enumerate(exported_hours) if row["flagged"]] == expected_rows
    assert np.isnan(newest[0]).tolist() == [True, True, False, False, False, False]
    np.testing.assert_array_equal(city_history.daily.table(CITY)["pm25"], [expected_first_day, np.nan, np.nan, np.nan])
    assert float(exported_days[0]["pm25"]) == expected_first_day
    assert [bool(row["flagged"]) for row in exported_days] == [False, True, True, True]
    for resolution in ("hourly", "daily"):
        pd.testing.assert_frame_equal(
            city_history.get_panel(resolution).table(CITY), region_history.get_panel(resolution).table(CITY)
        )


def test_an_audited_day_that_excludes_the_flagged_hours_is_kept():
    day = pd.DataFrame([SMOG | {"city": CITY, "resolution": "daily", "observed_at": datetime(2023, 12, 27)}])

    history = History.from_tables(pd.concat([make_stuck_observations(), day]))

    assert history.daily.table(CITY)["pm25"].iloc[-1] == SMOG["pm25"]


@pytest.mark.parametrize(("pm25", "pm10"), [(6, 11), (985, 985)])
def test_a_faulty_station_is_excluded_from_the_mean_of_a_feed_and_of_a_file(pm25, pm10):
    particles = {"1001A": (180, 240), "1003A": (pm25, pm10), "1004A": (200, 260)}
    shared_fields = {"Area": "北京市", "TimePoint": "2023-12-27T17:00:00", "SO2": 12, "NO2": 60, "CO": 1.5, "O3": 15}
    response_rows = [
        shared_fields | {"StationCode": code, "PM2_5": fine, "PM10": coarse}
        for code, (fine, coarse) in particles.items()
    ]
    lines = [f"20231227,17,{code},{fine},{coarse},12,60,1.5" for code, (fine, coarse) in particles.items()]

    from_feed = compute_city_means(parse_station_rows(response_rows)).iloc[0]
    (from_file,) = read_values("\n".join(["Date,Hour,WatchPoint,PM2.5,PM10,SO2,NO2,CO", *lines])).values()

    assert (from_feed["pm25"], from_feed["pm10"]) == (190, 250)
    assert (from_file["pm25"], from_file["pm10"]) == (190, 250)


def test_few_real_hours_of_2023_are_flagged_and_no_fireworks(shared):
    hours = read_archive_panel()
    get_neighbours = build_panel_evidence([hours]).make_panel_lookup("hourly", hours.times.to_numpy())

    flagged = compute_quality_flags(hours.values, "hourly", get_neighbours=get_neighbours).any(axis=-1)

    assert flagged.sum() <= 300
    assert flagged[has_dust_signature(hours.values)].mean() < 0.0002
    assert not flagged[hours.times.to_series().between("2023-01-21 18:00", "2023-01-22 12:00")].any()
