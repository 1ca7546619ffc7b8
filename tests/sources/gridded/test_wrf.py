"""The conventions of wrfout files."""

import numpy as np
import pytest

from tests.support.synthetic_grids import (
    LAMBERT,
    LATITUDE,
    LONGITUDE,
    compute_gradient,
    make_projected_grid,
    write_wrf,
)

POLAR = {"proj": "stere", "lat_0": 90, "lat_ts": 30, "lon_0": 105}
MERCATOR = {"proj": "merc", "lat_ts": 30, "lon_0": 105}
ROTATED_POLE = {"proj": "ob_tran", "o_proj": "eqc", "o_lat_p": 54, "lon_0": LONGITUDE}


@pytest.mark.parametrize(
    ("map_proj", "projection", "direction", "has_coordinates"),
    [
        # 济南 is 12.12° east of the central meridian, and the cone constant for 30° and 60° is 0.7156.
        (1, LAMBERT, 279, True),
        (1, LAMBERT, 279, False),
        (2, POLAR, 282, False),
        (3, MERCATOR, 270, False),
        (6, ROTATED_POLE, 270, True),
    ],
)
def test_each_projection_is_sampled_and_its_wind_turned_to_north(
    tmp_path, import_grids, load_rows, map_proj, projection, direction, has_coordinates
):
    grid = make_projected_grid(projection)
    fields = {"T2": 300.15 + 10 * compute_gradient(*grid), "U10": 4, "V10": 0}
    fields |= {} if has_coordinates else {"XLAT": None, "XLONG": None}
    attributes = {"MAP_PROJ": map_proj, "TRUELAT1": 30.0, "TRUELAT2": 60.0, "STAND_LON": 105.0, "DX": 27e3, "DY": 27e3}
    attributes |= {"CEN_LAT": LATITUDE - 0.02, "CEN_LON": LONGITUDE + 0.03}
    import_grids(write_wrf(tmp_path / "wrfout", [3], fields, grid, **attributes))
    assert load_rows().loc["01 11", ["temperature", "wind_speed", "wind_direction"]].tolist() == [27, 4, direction]
    assert load_rows("淄博").loc["01 11", "temperature"] == 39.5


def test_rain_adds_its_parts_and_its_emptied_buckets(tmp_path, import_grids, load_rows):
    fields = {"T2": 300, "RAINC": [0, 1, 1, 3], "RAINNC": [0, 8, 2, 2], "I_RAINNC": [0, 0, 1, 1], "I_RAINC": 0}
    import_grids(write_wrf(tmp_path / "wrfout", range(4), fields, BUCKET_MM=10.0))
    assert load_rows()["precipitation"].dropna().to_dict() == {"01 09": 9, "01 10": 4, "01 11": 2}


def test_total_at_a_late_first_frame_is_not_taken_for_one_hour(tmp_path, import_grids, load_rows):
    summary = import_grids(write_wrf(tmp_path / "wrfout", [24, 25], {"T2": 300, "RAINNC": [30, 31]}))
    assert load_rows()["precipitation"].dropna().to_dict() == {"02 09": 1}
    assert "no earlier step" in summary.format_report()


def test_temperatures_aloft_and_chemistry_come_from_the_model_levels(tmp_path, import_grids, load_rows):
    def by_level(*values):
        return np.reshape(values, (1, -1, 1, 1))

    pressures = by_level(99_000, 94_000, 90_000, 84_000)
    potential_temperatures = (290 + 40 * np.log(pressures / 85_000)) * (1e5 / pressures) ** (2 / 7)
    fields = {"PB": pressures - 500, "P": by_level(500, 500, 500, 500), "T": potential_temperatures - 300}
    fields |= {"PM2_5_DRY": by_level(80, 40, 20, 10), "o3": by_level(0.05, 0.06, 0.07, 0.08)}
    import_grids(write_wrf(tmp_path / "wrfout", [1], fields, file_format="NETCDF4"))
    row = load_rows().loc["01 09"]
    assert row[["temperature_850", "temperature_925"]].tolist() == pytest.approx([16.85, 20.23], abs=0.06)
    assert row[["pm25", "o3"]].tolist() == [80, 98.1]


def test_only_frames_on_the_hour_are_stored(tmp_path, import_grids, load_rows):
    import_grids(write_wrf(tmp_path / "wrfout", [0, 0.5, 1.01], {"T2": [293.15, 294.15, 295.15], "PBLH": [0, 9, 500]}))
    assert load_rows()["temperature"].to_dict() == {"01 08": 20, "01 09": 22}
    assert load_rows()["boundary_layer_height"].dropna().to_dict() == {"01 09": 500}


def test_moving_nest_is_located_in_each_frame(tmp_path, import_grids, load_rows):
    latitudes, longitudes = make_projected_grid(LAMBERT)
    grid = (np.stack([latitudes, latitudes + 0.3]), np.stack([longitudes, longitudes]))
    import_grids(write_wrf(tmp_path / "wrfout", [1, 2], {"T2": 300.15 + compute_gradient(*grid)}, grid))
    assert load_rows()["temperature"].tolist() == [27, 27]


def test_fill_value_in_one_cell_is_not_blended_in(tmp_path, import_grids, load_rows):
    heights = np.full((12, 14), 800.0)
    heights[5, 6] = 9999
    heights[6, 6] = 9.97e36
    import_grids(write_wrf(tmp_path / "wrfout", [1], {"PBLH": heights}))
    assert load_rows()["boundary_layer_height"].tolist() == [800]


def test_moving_nest_keeps_its_rain_and_may_leave_every_place(tmp_path, import_grids, load_rows):
    # The map factor changes the spacing on the ground as a nest moves.
    grids = [make_projected_grid(LAMBERT, cell_km=cell_km) for cell_km in (27, 26.5, 26)]
    latitudes, longitudes = np.stack(grids, axis=1)
    latitudes[2] += 10
    fields = {"T2": 300.15, "RAINNC": [4, 6, 7]}
    import_grids(write_wrf(tmp_path / "wrfout", [12, 13, 14], fields, (latitudes, longitudes), DX=27_000.0))
    assert load_rows()["temperature"].to_dict() == {"01 20": 27, "01 21": 27}
    assert load_rows()["precipitation"].dropna().to_dict() == {"01 21": 2}
