"""The conventions of ERA5, CAMS and other CF files."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pyproj import CRS, Transformer

from tests.support.synthetic_grids import LATITUDE, LATITUDES, LONGITUDE, LONGITUDES, START, compute_gradient

GRID = {"latitude": LATITUDES, "longitude": LONGITUDES}
GRADIENT = compute_gradient(LATITUDES[:, None], LONGITUDES)


def list_times(*hours):
    return pd.Timestamp(START) + pd.to_timedelta(hours, "h")


def make_variable(dimensions, values, gradient=0 * GRADIENT, **attributes):
    """Return a variable on `dimensions` and the grid, which is `values` plus `gradient`."""
    return ((*dimensions.split(), *GRID), np.asarray(values, float)[..., None, None] + gradient, attributes)


@pytest.fixture
def write_dataset(tmp_path):
    def write(variables, coordinates, name="data.nc", encoding=None, **attributes):
        xr.Dataset(variables, GRID | coordinates, attributes).to_netcdf(tmp_path / name, encoding=encoding)
        return tmp_path / name

    return write


def test_old_era5_is_unpacked_and_its_experiment_versions_merged(write_dataset, import_grids, load_rows):
    variables = {
        "t2m": make_variable("time expver", [[298.15, np.nan], [np.nan, 300.15]], GRADIENT, units="K"),
        "tp": make_variable("time expver", [[0.001, np.nan], [np.nan, 0.002]], units="m"),
    }
    packing = {"dtype": "i2", "scale_factor": 0.001, "add_offset": 299.0, "_FillValue": -32767}
    coordinates = {"time": list_times(0, 1), "expver": [1, 5]}
    import_grids(write_dataset(variables, coordinates, encoding={"t2m": packing}, history="grib_to_netcdf (ecmwf)"))
    assert load_rows()[["source", "temperature", "precipitation"]].to_numpy().tolist() == [
        ["observed", 25, 1],
        ["observed", 27, 2],
    ]


def test_era5_land_totals_restart_after_midnight_utc(write_dataset, import_grids, load_rows):
    coordinates = {"valid_time": list_times(23, 24, 25, 26), "latitude": 37.2 - 0.1 * np.arange(len(LATITUDES))}
    variables = {"tp": make_variable("valid_time", [0.010, 0.012, 0.001, 0.004], units="m")}
    import_grids(write_dataset(variables, coordinates))
    assert load_rows()["precipitation"].to_dict() == {"02 08": 2, "02 09": 1, "02 10": 3}


def test_components_in_separate_files_give_the_wind(write_dataset, import_grids, get_refusal, load_rows):
    paths = [
        write_dataset({name: make_variable("time", [value], units="m s**-1")}, {"time": list_times(0)}, f"{name}.nc")
        for name, value in (("u10", 3), ("v10", 4))
    ]
    assert "eastward_wind without northward_wind" in get_refusal(paths[0])
    import_grids(*paths)
    assert load_rows()[["wind_speed", "wind_direction"]].to_numpy().tolist() == [[5, 217]]


def test_pressure_levels_give_only_the_temperatures_aloft(write_dataset, import_grids, load_rows):
    variables = {
        "t": make_variable("time level", [[250.15, 290.15, 295.15, 300.15]], units="K"),
        "r": make_variable("time level", [[10, 20, 30, 40]], units="%", standard_name="relative_humidity"),
    }
    levels = ("level", [500, 850, 925, 1000], {"units": "millibars"})
    import_grids(write_dataset(variables, {"time": list_times(0), "level": levels}))
    assert load_rows().iloc[0, 5:].to_dict() == {"temperature_925": 22, "temperature_850": 17}


def test_cams_runs_are_separate_issues(write_dataset, import_grids, load_rows):
    dimensions = "forecast_period forecast_reference_time"
    variables = {
        "pm2p5": make_variable(dimensions, [[50e-9, 70e-9], [60e-9, 80e-9]], units="kg m**-3"),
        "go3": make_variable(f"{dimensions} model_level", np.full((2, 2, 1), 1e-7), units="kg kg**-1"),
    }
    coordinates = {
        "forecast_period": ("forecast_period", [0.0, 3.0], {"units": "hours"}),
        "forecast_reference_time": list_times(0, 12),
        "model_level": [137.0],
    }
    import_grids(write_dataset(variables, coordinates, GRIB_centre="ecmf"))
    rows = load_rows()
    assert rows["pm25"].to_dict() == {"01 08": 50, "01 11": 60, "01 20": 70, "01 23": 80}
    assert rows["issued_at"].dt.hour.tolist() == [16, 16, 4, 4]
    assert (set(rows["source"]), set(rows["o3"])) == ({"cams"}, {118.4})


def test_converted_ensemble_has_totals_since_its_start(write_dataset, import_grids, load_rows):
    steps = pd.to_timedelta([0, 3, 6], "h")
    start = ((), pd.Timestamp(START), {"standard_name": "forecast_reference_time"})
    coordinates = {"number": [1, 2], "step": steps, "time": start, "valid_time": ("step", START + steps)}
    variables = {"tp": make_variable("number step", [[0, 0.001, 0.003], [0, 0.002, 0.002]], units="m")}
    import_grids(write_dataset(variables, coordinates, GRIB_centre="ecmf"))
    rain = load_rows().groupby("source")["precipitation"].apply(list).to_dict()
    assert rain == {"ecmwf-m01": [1, 2], "ecmwf-m02": [2, 0]}


def test_standard_names_and_rates_are_converted(write_dataset, import_grids, load_rows):
    variables = {
        "a": make_variable("time", [20, 20], standard_name="air_temperature", units="degC"),
        "b": make_variable("time", [0.5, 0.5], standard_name="relative_humidity", units="1"),
        "c": make_variable("time", [0, 1 / 3600], standard_name="precipitation_flux", units="kg m-2 s-1"),
        "d": make_variable("time", [101_000] * 2, standard_name="air_pressure_at_mean_sea_level", units="Pa"),
    }
    import_grids(write_dataset(variables, {"time": list_times(3, 6), "reftime": START}), source="own")
    expected = {"temperature": 20, "dew_point": 9.3, "humidity": 50, "precipitation": 3}
    assert load_rows().loc["01 14"].iloc[5:].to_dict() == expected
    assert set(load_rows()["source"]) == {"own"}


@pytest.mark.parametrize(
    ("mapping", "step", "direction"),
    [
        (
            {
                "grid_mapping_name": "lambert_conformal_conic",
                "standard_parallel": [30, 60],
                "longitude_of_central_meridian": 105,
                "latitude_of_projection_origin": 35,
            },
            20e3,
            279,
        ),
        (
            {
                "grid_mapping_name": "rotated_latitude_longitude",
                "grid_north_pole_latitude": 54,
                "grid_north_pole_longitude": LONGITUDE - 180,
            },
            0.2,
            270,
        ),
    ],
)
def test_grid_mapping_locates_places_and_turns_the_wind(tmp_path, import_grids, load_rows, mapping, step, direction):
    x, y = Transformer.from_crs("EPSG:4326", CRS.from_cf(mapping), always_xy=True).transform(LONGITUDE, LATITUDE)
    offsets = np.arange(-3.5, 4)
    fields = {"air_temperature": 300.15 + offsets + 2 * offsets[:, None], "x_wind": 4, "y_wind": 0}
    variables = {
        f"field_{index}": (("y", "x"), values + np.zeros((8, 8)), {"standard_name": name, "grid_mapping": "crs"})
        for index, (name, values) in enumerate(fields.items())
    }
    coordinates = {"x": x + offsets * step, "y": y + offsets * step, "time": START}
    xr.Dataset(variables | {"crs": ((), 0, mapping)}, coordinates).to_netcdf(tmp_path / "data.nc")
    import_grids(tmp_path / "data.nc")
    assert load_rows()[["temperature", "wind_direction"]].to_numpy().tolist() == [[27, direction]]


def test_converted_era5_sums_are_observed(write_dataset, import_grids, load_rows):
    starts = ("time", list_times(6, 18), {"standard_name": "forecast_reference_time"})
    coordinates = {"time": starts, "step": pd.to_timedelta(range(1, 13), "h")}
    variables = {"tp": make_variable("time step", np.tile([0.002, 0.001], (2, 6)), units="m")}
    import_grids(write_dataset(variables, coordinates, GRIB_centre="ecmf"))
    assert set(load_rows()["source"]) == {"observed"}
    assert load_rows()["precipitation"].tolist() == [2, 1] * 12


@pytest.mark.parametrize(
    ("name", "source"), [("era5.nc", "observed"), ("wrf_surface.nc", "wrf"), ("forecast.nc", "weather")]
)
def test_file_without_a_reference_time_is_classified_by_its_name(write_dataset, import_grids, load_rows, name, source):
    import_grids(write_dataset({"t2m": make_variable("time", [300, 301])}, {"time": list_times(0, 1)}, name))
    assert set(load_rows()["source"]) == {source}


@pytest.mark.parametrize(
    ("variables", "coordinates", "cause"),
    [
        ({"sst": make_variable("time", [290], units="K")}, {"time": list_times(0)}, "It has sst (K)"),
        ({"t2m": make_variable("time", [290, 291])}, {"time": list_times(0, 24)}, "daily or monthly"),
        ({"t2m": make_variable("time", [290])}, {"time": [0]}, "no time coordinate"),
        ({"t2m": make_variable("time", [20, 21, 22], units="K")}, {"time": list_times(0, 1, 2)}, "implausible"),
        ({"t2m": make_variable("time case", [[290, 291]])}, {"time": list_times(0)}, "dimension 'case'"),
        (
            {"pm2p5": make_variable("time", [5e-8], units="kg m**-3", GRIB_dataType="an")},
            {"time": list_times(0)},
            "an analysis of pollutants",
        ),
    ],
)
def test_unusable_file_is_refused_with_its_cause(write_dataset, get_refusal, variables, coordinates, cause):
    assert cause in get_refusal(write_dataset(variables, coordinates))


HOURS = np.arange(49)


@pytest.mark.parametrize(
    ("hours", "rain_mm", "attributes", "source"),
    [
        (HOURS, HOURS, {}, "weather"),  # a total since the start
        ([0, 3, 6, 12, 18, 24, 30], [0] * 7, {}, "weather"),
        (HOURS, HOURS % 2, {"date_created": "2024-07-01T05:10Z"}, "weather"),
        (HOURS, HOURS % 2, {"date_created": "2024-07-20T05:10Z"}, "observed"),
        (HOURS, (HOURS - 1) % 24 + 1, {}, "observed"),  # ERA5-Land's daily totals
        (HOURS, np.maximum(HOURS - 24, 0), {}, "observed"),  # the same, after a dry day
    ],
)
def test_unlabelled_file_is_classified_by_its_content(
    write_dataset, import_grids, load_rows, hours, rain_mm, attributes, source
):
    variables = {
        "t2m": make_variable("time", 300 + np.sin(hours)),
        "tp": make_variable("time", np.divide(rain_mm, 1e3), units="m"),
    }
    import_grids(write_dataset(variables, {"time": list_times(*hours)}, **attributes))
    assert set(load_rows()["source"]) == {source}
