"""The sample files in ../shared/data/more_cases/gridded, against the values that their README gives."""

import pandas as pd
import pytest

GRIB_VALUES = {"temperature": 30, "dew_point": 15, "pressure": 988, "wind_speed": 5, "wind_direction": 0}
GRIB_VALUES |= {"temperature_925": 23, "temperature_850": 19, "precipitation": 3}
WRF_VALUES = {"temperature": 28, "dew_point": 16.5, "humidity": 49.5, "pressure": 989, "wind_direction": 217}
WRF_VALUES |= {"boundary_layer_height": 900, "radiation": 620, "precipitation": 0.9}
GASES = {"o3": 58.9, "no2": 37.6, "so2": 13.1, "co": 0.801}
ERA5_VALUES = {"temperature": 26, "humidity": 50.7, "wind_direction": 217, "precipitation": 1.2, "radiation": 400}


@pytest.mark.parametrize(
    ("name", "source", "issued_at", "time", "expected", "expected_at_zibo"),
    [
        ("wrfout_d01_2024-07-01_00_00_00", "wrf", "07-01 16:00", "01 11", WRF_VALUES, {"temperature": 26.7}),
        ("cmaq_COMBINE_ACONC_20240701.nc", "cmaq", "07-02 03:30", "02 07", GASES | {"pm25": 80}, {"pm25": 92.5}),
        ("cmaq_CCTM_ACONC_20240701.nc", "cmaq", "07-02 03:30", "02 07", GASES, GASES),
        ("era5_cds_download.zip", "observed", "07-01 09:00", "01 09", ERA5_VALUES, {"temperature": 24.7}),
        ("ecmwf_open_data_2024070100.grib2", "ecmwf", "07-01 16:00", "01 14", GRIB_VALUES, {"temperature": 28.7}),
        ("gfs_2024070100.grib2", "gfs", "07-01 16:00", "01 14", GRIB_VALUES, {"temperature": 28.7}),
    ],
)
def test_sample_gives_its_documented_values(
    shared, import_grids, load_rows, name, source, issued_at, time, expected, expected_at_zibo
):
    import_grids(shared / "data" / "more_cases" / "gridded" / name)
    row = load_rows().loc[time]
    assert (row["source"], row["issued_at"]) == (source, pd.Timestamp(f"2024-{issued_at}"))
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=0.003)
    assert load_rows("淄博").loc[time, list(expected_at_zibo)].to_dict() == pytest.approx(expected_at_zibo, rel=0.003)
