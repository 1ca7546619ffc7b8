"""The conventions of CMAQ's and MCIP's files."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from pyproj import Proj

from tests.support.synthetic_grids import LATITUDE, LONGITUDE, START, write_ioapi

PARTICLES = {"PM25_TOT": ("ug m-3", [50, 60])}


@pytest.mark.parametrize(
    ("name", "first_time"), [("CCTM_ACONC.nc", "01 09"), ("CCTM_CONC_v54.nc", "01 08"), ("COMBINE.nc", "01 09")]
)
def test_averages_are_stored_under_the_end_of_their_hour(tmp_path, import_grids, load_rows, name, first_time):
    import_grids(write_ioapi(tmp_path / name, PARTICLES))
    assert load_rows().loc[first_time, "pm25"] == 50


@pytest.mark.parametrize(
    ("header", "projection"),
    [
        ({"GDTYP": 2, "XCENT": 116.0}, {"proj": "lcc", "lat_1": 25, "lat_2": 40}),
        ({"GDTYP": 6, "P_ALP": 1.0, "P_BET": 45.0, "YCENT": 90.0}, {"proj": "stere", "lat_0": 90, "lat_ts": 45}),
        ({"GDTYP": 7, "P_ALP": 20.0, "YCENT": 0.0}, {"proj": "merc", "lat_ts": 20}),
    ],
)
def test_origin_is_the_corner_of_the_first_cell(tmp_path, import_grids, load_rows, header, projection):
    project = Proj(**projection, lon_0=110, R=6_370_000)
    x, y = np.subtract(project(LONGITUDE, LATITUDE), project(header.get("XCENT", 110), header.get("YCENT", 34)))
    values = 100 + 10 * np.arange(10)[:, None] + np.arange(12)
    origin = {"XORIG": x - 3.5 * 27e3, "YORIG": y - 4.5 * 27e3}
    import_grids(write_ioapi(tmp_path / "grid.nc", {"PM25": ("ug/m3", [values])}, **header, **origin))
    assert load_rows()["pm25"].tolist() == [143]  # row 4, column 3


def test_each_day_of_a_run_is_available_from_when_it_was_written(tmp_path, import_grids, load_rows):
    third_day = START + timedelta(days=2)
    write_ioapi(tmp_path / "monday.nc", PARTICLES, third_day, WDATE=2024182, WTIME=200_000)
    write_ioapi(tmp_path / "tuesday.nc", {"PM25_TOT": ("ug/m3", [70, 80])}, third_day, WDATE=2024183, WTIME=200_000)
    import_grids(tmp_path / "monday.nc", tmp_path / "tuesday.nc", now=datetime(2024, 7, 2, 5))
    issues = load_rows().loc["03 09"].set_index("issued_at")["pm25"].to_dict()
    assert issues == {datetime(2024, 7, 1, 4): 50, datetime(2024, 7, 2, 4): 70}


def test_mcip_gives_weather(tmp_path, import_grids, load_rows):
    fields = {"TEMP2": ("K", [300.15] * 2), "WSPD10": ("M/S", [3, 4]), "WDIR10": ("DEGREES", [350, 10])}
    fields |= {"RN": ("CM", [0, 0.1]), "RC": ("CM", [0, 0.02]), "RGRND": ("WATTS/M**2", [100, 200])}
    import_grids(write_ioapi(tmp_path / "METCRO2D", fields))
    columns = ["source", "temperature", "wind_direction", "precipitation", "radiation"]
    assert load_rows().loc["01 09", columns].tolist() == ["mcip", 27, 10, 1.2, 200]


def test_deposition_is_refused_for_its_unit(tmp_path, get_refusal):
    assert "'O3' has the unit 'kg/hectare'" in get_refusal(
        write_ioapi(tmp_path / "dep.nc", {"O3": ("kg/hectare", [1])})
    )
