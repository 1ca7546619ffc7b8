"""Validation of DataFrames in the layouts of `airq_core.tabular.schemas`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from airq_core.domain.places import infer_place
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS, WEATHER_VARIABLES
from airq_core.tabular.schemas import TIME_DTYPE, check_resolutions
from airq_core.tabular.validation.dataset import Coordinates, ValidationReport
from airq_core.tabular.validation.pipeline import validate_values


def validate_table(table: pd.DataFrame, units: Mapping[str, str]) -> ValidationReport:
    """Apply `validate_values` to a table of observations or guidance. The report's arrays follow the table's rows.

    Each resolution is validated separately, and variables without any value are omitted. `table` is not modified.
    """
    check_resolutions(table["resolution"].unique())
    columns = {
        name: table[name].to_numpy(float, copy=True) for name in (*POLLUTANTS, *WEATHER_VARIABLES) if name in table
    }
    columns = {name: values for name, values in columns.items() if not np.isnan(values).all()}
    city_ids, cities = pd.factorize(table["city"])
    latitudes = np.array([infer_place(city).inherit_position().latitude for city in cities], float)[city_ids]
    source_ids = pd.factorize(table["source"], use_na_sentinel=False)[0]
    series_ids = source_ids * len(cities) + city_ids
    times = table["valid_at" if "valid_at" in table else "observed_at"].to_numpy(TIME_DTYPE)
    result = ValidationReport(columns)
    for resolution in RESOLUTIONS:
        rows = np.flatnonzero(table["resolution"] == resolution)
        if not len(rows):
            continue
        issued_at = table["issued_at"].to_numpy(TIME_DTYPE)[rows] if "issued_at" in table else None
        coordinates = Coordinates(resolution, times[rows], series_ids[rows], issued_at, latitudes[rows])
        report = validate_values({name: values[rows] for name, values in columns.items()}, units, coordinates)
        reported = {problem.variable for problem in result.problems}
        result.problems += [problem for problem in report.problems if problem.variable not in reported]
        result.masked_counts += report.masked_counts
        for name, values in report.values.items():
            columns[name][rows] = values
    return result
