"""Time `airq import` of a WRF run, beside plain xarray that selects the same points.

The run has 300 by 300 cells and 120 hourly steps, and the installation declares 2,000 places. Each side is a new
process on one core. xarray is given each place's cell, takes the nearest value, and checks and converts nothing.
"""

import json
import shutil
import statistics
import sys
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import QUICK, clear_settings_variables, pin_to_one_core, print_table, run_command
from tests.support.synthetic_grids import LAMBERT, START, make_projected_grid, write_wrf

CELL_COUNT = 60 if QUICK else 300
STEP_COUNT = 6 if QUICK else 120
PLACE_COUNT = 50 if QUICK else 2_000
REPEAT_COUNT = 1 if QUICK else 3
RUN_COUNT = 2 if QUICK else 10
# Each variable's mean and amplitude.
FIELDS = {
    "T2": (295, 5),
    "Q2": (0.008, 0.002),
    "PSFC": (99_000, 500),
    "U10": (1, 4),
    "V10": (-1, 3),
    "PBLH": (800, 500),
    "SWDOWN": (400, 300),
}
# A default wrfout file has about 200 variables, which each reader must list. These stand for them, without the data.
UNUSED_VARIABLE_COUNT = 188
WRF_ATTRIBUTES = {"FieldType": 104, "MemoryOrder": "XY ", "description": "UNUSED", "units": "", "stagger": ""}
# `load` before `isel` is the fastest plain way: the NetCDF library reads scattered indices one at a time.
XARRAY_SCRIPT = """
import json, sqlite3, sys
from pathlib import Path
import xarray as xr
directory, cells_path, database_path = sys.argv[1:]
indices = json.loads(Path(cells_path).read_text())
cells = {name: xr.DataArray(values, dims="place") for name, values in indices.items()}
names = ["T2", "Q2", "PSFC", "U10", "V10", "PBLH", "SWDOWN", "RAINC", "RAINNC"]
parts = []
for path in sorted(Path(directory).iterdir()):
    with xr.open_dataset(path) as dataset:
        parts.append(dataset[names].load().isel(cells))
table = xr.concat(parts, "Time").to_dataframe()
if database_path:
    table.to_sql("weather", sqlite3.connect(database_path))
"""


def write_run(directory, grid, frames_per_file, start=START, unused_count=0):
    """Write a run of smooth, moving waves with a little noise, which compress as weather does."""
    directory.mkdir(parents=True)
    generator = np.random.default_rng(0)
    phases = (np.add(*grid) + generator.normal(0, 0.05, grid[0].shape)).astype(np.float32)
    for first_hour in range(0, STEP_COUNT, frames_per_file):
        hours = np.arange(first_hour, first_hour + frames_per_file, dtype=np.float32)
        angles = phases + hours[:, None, None] / 4
        wave = np.sin(angles)
        fields = {name: mean + amplitude * wave for name, (mean, amplitude) in FIELDS.items()}
        fields["RAINNC"] = fields["RAINC"] = angles - phases + wave - np.sin(phases)
        unused = dict.fromkeys((f"UNUSED_{index}" for index in range(unused_count)), WRF_ATTRIBUTES)
        write_wrf(directory / f"wrfout_d01_{first_hour:03d}", hours.tolist(), fields, grid, start=start, unused=unused)


def create_installation(home, grid, cells_path):
    """Create an installation that declares places at random cells, and write those cells to `cells_path`."""
    rows, columns = np.random.default_rng(1).integers(1, CELL_COUNT - 1, (2, PLACE_COUNT))
    cells_path.write_text(json.dumps({"south_north": rows.tolist(), "west_east": columns.tolist()}))
    positions = zip(grid[0][rows, columns], grid[1][rows, columns], strict=True)
    tables = [
        f"[places.site-{index}]\nlatitude = {y:.4f}\nlongitude = {x:.4f}\n" for index, (y, x) in enumerate(positions)
    ]
    home.mkdir()
    (home / "airq.toml").write_text("".join(tables))
    table_path = home / "site-0.csv"
    table_path.write_text("date,pm25\n2024-06-30,35\n")
    run_command(sys.executable, "-m", "airq_app", "import", table_path, AIRQ_HOME=home)


def measure_import(root, directory):
    """Import `directory` into a copy of the installation under `root`, and return the cost."""
    home = shutil.copytree(root / "installation", root / "home")
    cost = run_command(sys.executable, "-m", "airq_app", "import", directory, AIRQ_HOME=home)
    shutil.rmtree(home)
    return cost


def measure_xarray(root, directory, store):
    """Select the places from `directory` with xarray, and write them to SQLite if `store`. Return the cost."""
    database_path = root / "xarray.db"
    database_path.unlink(missing_ok=True)
    return run_command(
        sys.executable, "-c", XARRAY_SCRIPT, directory, root / "cells.json", database_path if store else ""
    )


def compare_with_xarray(root, directory, layout):
    """Return a table row for each way of reading `directory`, with the medians of alternating runs."""
    repeats = [
        {
            "xarray, selecting only": measure_xarray(root, directory, store=False),
            "xarray, then `to_sql`": measure_xarray(root, directory, store=True),
            "`airq import`": measure_import(root, directory),
        }
        for _ in range(REPEAT_COUNT)
    ]
    return [
        {
            "Run": layout,
            "Reader": name,
            "CPU s": statistics.median(costs[name].cpu_seconds for costs in repeats),
            "Peak MB": statistics.median(costs[name].peak_mb for costs in repeats),
        }
        for name in repeats[0]
    ]


def write_inputs(root):
    """Write the installation and the runs. They take about 5 GB."""
    grid = make_projected_grid(LAMBERT, (CELL_COUNT, CELL_COUNT), cell_km=3)
    create_installation(root / "installation", grid, root / "cells.json")
    write_run(root / "single", grid, STEP_COUNT)
    write_run(root / "default", grid, 1, unused_count=UNUSED_VARIABLE_COUNT)
    for index in range(RUN_COUNT):
        write_run(root / "runs" / str(index), grid, 1, START + timedelta(hours=12 * index))


def main():
    clear_settings_variables()
    pin_to_one_core()
    with TemporaryDirectory() as name:
        root = Path(name)
        # A child's peak memory is never below this process's, so the inputs are written by another.
        code = "import sys, pathlib, benchmarks.gridded as module; module.write_inputs(pathlib.Path(sys.argv[1]))"
        run_command(sys.executable, "-c", code, root, *sys.argv[1:])
        rows = compare_with_xarray(root, root / "default", f"{STEP_COUNT} files of 200 variables")
        rows += compare_with_xarray(root, root / "runs" / "0", f"{STEP_COUNT} files of 12 variables")
        rows += compare_with_xarray(root, root / "single", "One file of 12 variables")
        cost = measure_import(root, root / "runs")
        layout = f"{RUN_COUNT} runs in {RUN_COUNT * STEP_COUNT:,} files"
        rows.append({"Run": layout, "Reader": "`airq import`", "CPU s": cost.cpu_seconds, "Peak MB": cost.peak_mb})
    print_table(f"{CELL_COUNT} by {CELL_COUNT} cells, {STEP_COUNT} steps, {PLACE_COUNT:,} places", rows)


if __name__ == "__main__":
    main()
