"""Runs that span files, domains and imports, and files that are refused whole."""

import os
import subprocess
import sys
import time
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.domain.variables import WEATHER_VARIABLES
from airq_core.settings.root import load_settings
from airq_core.sources import inbox
from airq_core.sources.gridded.accumulations import spread_over_hours
from airq_core.sources.gridded.fields import ONE_HOUR, Field, Run
from airq_core.sources.gridded.sampling import Sites
from airq_core.sources.imports.importer import import_paths, revert_import
from airq_core.store.guidance.records import load_guidance, load_guidance_table
from tests.support.synthetic_grids import LAMBERT, encode_grib, make_projected_grid, write_wrf

TOTALS = {0: 0, 3: 3, 6: 9, 9: 9.6}  # by lead


def write_frame(directory, hour):
    return write_wrf(directory / f"wrfout_{hour}", [hour], {"T2": 293.15 + hour, "RAINNC": TOTALS[hour]})


def read_hours(database, variable):
    """Return what a model reads of `variable` for the nine hours after the run's start."""
    origin = datetime(2024, 7, 1, 17)
    with database.read() as connection:
        weather = load_guidance(connection, ["济南"], datetime(2024, 7, 1), origin).weather
    values = weather.get_values([origin], ["济南"], range(-8, 1), "hourly")
    return values[0, 0, :, WEATHER_VARIABLES.index(variable)].tolist()


@pytest.mark.parametrize("passes", [[(0, 3, 6, 9)], [(0,), (3,), (6,), (9,)], [(0, 6), (9,), (3,)], [(9, 6), (0, 3)]])
def test_run_reads_the_same_however_its_frames_arrive(tmp_path, database, import_grids, passes):
    for index, hours in enumerate(passes):
        import_grids(*(write_frame(tmp_path, hour) for hour in hours), now=datetime(2024, 7, 1, 12 + index, 30))
    assert read_hours(database, "precipitation") == pytest.approx([1] * 3 + [2] * 3 + [0.2] * 3)
    assert read_hours(database, "temperature") == pytest.approx(range(21, 30))


def test_command_joins_frames_under_a_given_source(tmp_path, any_database, airq):
    for hour in (3, 6):
        assert airq("import", write_frame(tmp_path, hour), "--city", "济南", "--source", "WRF-3km").status == 0
    assert read_hours(any_database, "precipitation")[3:6] == [2, 2, 2]
    assert "wrf-3km" in airq("export", "weather", "--city", "济南").output


def test_repeated_import_adds_nothing_and_undo_removes_all(tmp_path, database, import_grids, load_rows):
    first = import_grids(write_frame(tmp_path, 0), write_frame(tmp_path, 3))
    before = load_rows()
    second = import_grids(write_frame(tmp_path, 6))
    assert import_grids(write_frame(tmp_path, 6)).batch_id is None
    revert_import(database, second.batch_id, datetime(2024, 8, 2))
    assert load_rows().equals(before)
    revert_import(database, first.batch_id, datetime(2024, 8, 2))
    assert load_rows().empty
    import_grids(write_frame(tmp_path, 9))
    assert "precipitation" not in load_rows()  # the undone totals are forgotten


def test_undo_removes_what_later_parts_derived(tmp_path, any_database, home):
    def import_frame(hour):
        paths = [write_frame(tmp_path, hour)]
        return import_paths(any_database, home, paths, datetime(2024, 7, 1, 12, hour), watched=["济南"]).batch_id

    batch_ids = {hour: import_frame(hour) for hour in TOTALS}
    revert_import(any_database, batch_ids[3], datetime(2024, 8, 2))
    with any_database.read() as connection:
        assert len(load_guidance_table(connection, ["济南"])["issued_at"].unique()) == 1
    # The total of 9 mm at lead 6 is now spread over six hours.
    assert read_hours(any_database, "precipitation") == pytest.approx([1.5] * 6 + [0.2] * 3)
    assert read_hours(any_database, "temperature") == pytest.approx(range(21, 30))


def test_undo_of_a_nest_restores_the_domain_imported_after_it(tmp_path, database, import_grids, load_rows):
    nest = import_grids(write_wrf(tmp_path / "fine", [1, 2], {"T2": 298.15}, make_projected_grid(LAMBERT, cell_km=3)))
    import_grids(write_wrf(tmp_path / "coarse", [1, 2, 3], {"T2": 293.15}))
    revert_import(database, nest.batch_id, datetime(2024, 8, 2))
    assert load_rows()["temperature"].tolist() == [20, 20, 20]


@pytest.mark.parametrize("passes", [[("fine", "coarse")], [("fine",), ("coarse",)], [("coarse",), ("fine",)]])
def test_finest_domain_wins_where_it_covers_a_place(tmp_path, import_grids, load_rows, passes):
    write_wrf(tmp_path / "coarse", [1, 2, 3], {"T2": 293.15})
    write_wrf(tmp_path / "fine", [1, 2], {"T2": 298.15}, make_projected_grid(LAMBERT, cell_km=3))
    for names in passes:
        import_grids(*(tmp_path / name for name in names))
    assert load_rows()["temperature"].tolist() == [25, 25, 20]
    assert load_rows("淄博")["temperature"].tolist() == [20, 20, 20]


@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4", "GRIB"])
def test_truncated_file_is_refused(tmp_path, get_refusal, file_format):
    if file_format == "GRIB":
        content = encode_grib({"shortName": "2t"}, 300) * 2
    else:
        content = write_wrf(tmp_path / "whole", [0, 1], {"T2": 300}, file_format=file_format).read_bytes()
    for size in (20, len(content) * 3 // 4, len(content) - 1):
        (tmp_path / "part").write_bytes(content[:size])
        assert "truncated" in get_refusal(tmp_path / "part")


def test_grid_without_a_place_is_refused(tmp_path, get_refusal):
    latitudes, longitudes = make_projected_grid(LAMBERT)
    path = write_wrf(tmp_path / "wrfout", [0], {"T2": 300}, (latitudes, longitudes - 200))
    assert "No place lies inside its grid" in get_refusal(path)


def test_failed_run_does_not_stop_another(tmp_path, import_grids, load_rows):
    failed = write_wrf(tmp_path / "failed", [1, 2, 3], {"T2": [20, 21, 22]}, start=datetime(2024, 7, 2))
    summary = import_grids(failed, write_frame(tmp_path, 0), may_refuse=True)
    assert [file.name for file in summary.refused_files] == ["failed"]
    assert load_rows().index.tolist() == ["01 08"]


@pytest.mark.parametrize(("age_seconds", "is_kept"), [(120, True), (7_200, False)])
def test_inbox_keeps_a_truncated_grid_while_its_copy_may_resume(home, database, monkeypatch, age_seconds, is_kept):
    monkeypatch.setattr(inbox, "SIZE_CHECK_SECONDS", 0)
    (home / "inbox").mkdir()
    path = write_frame(home / "inbox", 3)
    os.truncate(path, path.stat().st_size - 100)
    os.utime(path, (time.time() - age_seconds,) * 2)
    inbox.process_inbox(database, load_settings(), datetime(2024, 7, 1, 12))
    assert path.exists() == is_kept


def test_importing_a_table_loads_no_library_of_grids(tmp_path):
    code = "import sys, airq_app.cli.main, airq_core.sources.inbox; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"xarray", "netCDF4", "eccodes", "pyproj"}.isdisjoint(modules)


@given(st.lists(st.floats(0, 50), min_size=1, max_size=30), st.sampled_from([1, 3, 6, 100]))
def test_totals_with_any_bucket_give_back_the_hourly_amounts(amounts, bucket_hours):
    hours = np.datetime64("2024-07-01T09", "s") + np.arange(len(amounts)) * ONE_HOUR
    first_indices = np.arange(len(amounts)) // bucket_hours * bucket_hours
    totals = np.array([[sum(amounts[first : last + 1])] for last, first in enumerate(first_indices)], np.float32)
    field = Field(Run("gfs"), "precipitation", 28.0, hours, totals, hours[first_indices] - ONE_HOUR)
    assert spread_over_hours([field, field], hours)[:, 0] == pytest.approx(amounts, abs=1e-3)


@given(st.floats(0, 1), st.floats(0, 1), st.booleans(), st.booleans())
def test_any_point_of_a_continental_grid_is_located(row_fraction, column_fraction, flip_rows, transpose):
    from scipy.ndimage import map_coordinates

    latitudes, longitudes = make_projected_grid(LAMBERT, (80, 100), cell_km=60)
    grid = [array[:: -1 if flip_rows else 1] for array in (latitudes, longitudes)]
    grid = [array.T if transpose else array for array in grid]
    position = (np.array(grid[0].shape) - 1) * [row_fraction, column_fraction]
    sites = Sites(["site"], *(map_coordinates(array, position[:, None], order=1) for array in grid))
    sampler = sites.get_sampler("grid", lambda: grid)
    indices = np.indices(grid[0].shape, float)[(slice(None), *sampler.window)]
    assert sampler.sample_values(indices)[:, 0] == pytest.approx(position, abs=0.01)
