"""The conventions of GRIB 1 and 2."""

import gzip

import numpy as np
import pytest

from tests.support.synthetic_grids import LONGITUDE, compute_gradient, encode_grib

GRIB1 = "regular_ll_sfc_grib1"
LAMBERT_GRID = {
    "gridType": "lambert",
    "Ni": 20,
    "Nj": 20,
    "latitudeOfFirstGridPointInDegrees": 35,
    "longitudeOfFirstGridPointInDegrees": 114,
    "LoVInDegrees": 105,
    "Latin1InDegrees": 30,
    "Latin2InDegrees": 60,
    "DxInMetres": 27_000,
    "DyInMetres": 27_000,
    "jScansPositively": 1,
}


def compute_temperature(latitudes, longitudes):
    return 300.15 + np.clip(compute_gradient(latitudes, longitudes), -30, 30)


def encode_ncep(category, number, value, steps, statistic=None):
    """Encode a field at the surface by its codes, as GFS does. `statistic` is 0 for a mean and 1 for a sum."""
    keys = {"centre": 7, "deleteLocalDefinition": 1}
    if statistic is not None:
        keys |= {"productDefinitionTemplateNumber": 8, "typeOfStatisticalProcessing": statistic}
    return encode_grib(keys | {"parameterCategory": category, "parameterNumber": number, "stepRange": steps}, value)


@pytest.fixture
def import_messages(tmp_path, import_grids):
    def run_import(*messages):
        (tmp_path / "download").write_bytes(b"".join(messages))
        return import_grids(tmp_path / "download")

    return run_import


@pytest.mark.parametrize(
    ("sample", "grid"),
    [
        (GRIB1, {}),
        ("regular_ll_sfc_grib2", {"jPointsAreConsecutive": 1}),
        ("reduced_gg_pl_96_grib2", {}),
        ("regular_gg_sfc_grib1", {}),
        ("GRIB2", LAMBERT_GRID),
        ("GRIB1", LAMBERT_GRID),
    ],
)
def test_each_grid_is_interpolated(import_messages, load_rows, sample, grid):
    keys = {"typeOfLevel": "surface", "shortName": "2t", "step": 6}
    import_messages(encode_grib(keys, compute_temperature, sample, **grid))
    assert load_rows().loc["01 14", "temperature"] == 27
    assert load_rows("淄博").loc["01 14", "temperature"] == pytest.approx(28.25, abs=0.06)


@pytest.mark.parametrize(("flags", "direction"), [(0b1000, 279), (0, 270)])
def test_wind_is_turned_only_if_relative_to_the_grid(import_messages, load_rows, flags, direction):
    grid = LAMBERT_GRID | {"resolutionAndComponentFlags": flags}
    components = {"10u": 4, "10v": 0}
    import_messages(*(encode_grib({"shortName": name}, value, "GRIB2", **grid) for name, value in components.items()))
    assert load_rows()["wind_direction"].tolist() == [direction]


def test_gfs_buckets_and_running_means_give_each_step(import_messages, load_rows):
    rain = {"0-3": 1, "0-6": 3, "6-9": 4, "6-12": 4.5}
    radiation = {"0-3": 500, "0-6": 600, "6-9": 400, "6-12": 250}
    messages = [encode_ncep(1, 8, value, steps, statistic=1) for steps, value in rain.items()]
    messages += [encode_ncep(4, 192, value, steps, statistic=0) for steps, value in radiation.items()]
    import_messages(*messages, *(encode_ncep(3, 196, 900, str(step)) for step in (3, 6, 9, 12)))
    rows = load_rows()
    assert set(rows["source"]) == {"gfs"}
    assert rows["precipitation"].tolist() == [1, 2, 4, 0.5]
    assert rows["radiation"].tolist() == [500, 700, 400, 100]
    assert rows["boundary_layer_height"].tolist() == [900] * 4


def test_ecmwf_grib1_totals_count_from_the_start_across_a_change_of_step(import_messages, load_rows):
    totals = {0: (0, 0), 3: (0.001, 5.4e6), 6: (0.003, 10.8e6), 12: (0.009, 12.96e6)}
    import_messages(
        *(
            encode_grib({"shortName": name, "step": step}, value, GRIB1)
            for step, values in totals.items()
            for name, value in zip(("tp", "ssrd"), values, strict=True)
        )
    )
    assert load_rows()[["precipitation", "radiation"]].to_numpy().tolist() == [[1, 500], [2, 500], [6, 100]]


@pytest.mark.parametrize(
    ("mars_class", "start", "amounts"),
    [("ea", 600, {"01 15": 1, "01 16": 3}), ("l5", 0, {"01 09": 1, "01 10": 2})],
)
def test_era5_is_observed_although_its_rain_is_labelled_a_forecast(
    import_messages, load_rows, mars_class, start, amounts
):
    keys = {"marsClass": mars_class, "dataTime": start, "shortName": "tp", "stepType": "accum"}
    steps = {"0-1": 0.001, "1-2": 0.003}
    import_messages(*(encode_grib(keys | {"stepRange": step}, value, GRIB1) for step, value in steps.items()))
    assert set(load_rows()["source"]) == {"observed"}
    assert load_rows()["precipitation"].to_dict() == amounts


def test_members_are_separate_sources_and_their_spread_is_not_read(import_messages, load_rows):
    keys = {"productDefinitionTemplateNumber": 1, "shortName": "2t", "step": 6}
    members = [encode_grib(keys | {"perturbationNumber": number}, 293.15 + number) for number in (0, 1, 12)]
    import_messages(*members, encode_grib(keys | {"productDefinitionTemplateNumber": 2, "derivedForecast": 4}, 1.5))
    temperatures = load_rows().set_index("source")["temperature"].to_dict()
    assert temperatures == {"ecmwf-m00": 20, "ecmwf-m01": 21, "ecmwf-m12": 32}


def test_bitmap_leaves_a_place_without_a_value(import_messages, load_rows):
    import_messages(encode_grib({"shortName": "2t"}, lambda _, x: np.where(x > LONGITUDE, np.nan, 300.15)))
    assert load_rows()["temperature"].tolist() == [27]
    assert load_rows("淄博").empty


def test_cams_gives_pollutants_at_the_lowest_level(import_messages, load_rows):
    ozone = {"shortName": "go3", "typeOfLevel": "hybrid", "step": 3}
    import_messages(
        encode_grib({"shortName": "pm2p5", "step": 3}, 80e-9, GRIB1),
        encode_grib(ozone | {"level": 137}, 1e-7),
        encode_grib(ozone | {"level": 100}, 3e-7),
    )
    assert load_rows().loc["01 11", ["source", "pm25", "o3"]].tolist() == ["cams", 80, 118.4]


def test_compressed_file_without_an_extension_is_found_in_a_directory(tmp_path, import_grids, load_rows):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "gfs.t00z.pgrb2.0p25.f006").write_bytes(gzip.compress(encode_ncep(3, 196, 900, "6")))
    (tmp_path / "run" / "gfs.t00z.pgrb2.0p25.f006.idx").write_text("1:0:d=2024070100:HPBL:surface:6 hour fcst:")
    import_grids(tmp_path / "run")
    assert load_rows()["boundary_layer_height"].to_dict() == {"01 14": 900}


@pytest.mark.parametrize(("constituent", "gas", "expected"), [(0, "o3", 118.4), (5, "no2", 118.4), (4, "co", 0.12)])
def test_gas_is_identified_by_its_constituent_type(import_messages, load_rows, constituent, gas, expected):
    keys = {"tablesVersion": 32, "productDefinitionTemplateNumber": 40, "parameterCategory": 20, "parameterNumber": 2}
    keys |= {"constituentType": constituent, "typeOfLevel": "hybrid", "level": 137, "step": 3}
    import_messages(encode_grib(keys, 1e-7))
    assert load_rows()[gas].tolist() == pytest.approx([expected], abs=0.005)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"shortName": "2t", "marsStream": "moda", "stepType": "avgfc"}, "monthly means"),
        ({"shortName": "t", "typeOfLevel": "isobaricInhPa", "level": 500}, "t (isobaricInhPa 500)"),
    ],
)
def test_refusal_names_the_level_or_statistic_of_a_known_parameter(tmp_path, get_refusal, keys, cause):
    (tmp_path / "download").write_bytes(encode_grib(keys, 280, GRIB1))
    assert cause in get_refusal(tmp_path / "download")
