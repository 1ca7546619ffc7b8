"""Conversion of a user's DataFrame to a schema in `schemas`, with the parsers and checks that files get."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core import clock
from airq_core.clock import DAY, HOUR
from airq_core.domain.places import infer_place
from airq_core.domain.variables import MAX_RUN_DELAY_HOURS, POLLUTANTS, RESOLUTIONS, Resolution
from airq_core.errors import UsageError
from airq_core.tabular.availability import cap_issue_times, find_availability_columns, is_run_start
from airq_core.tabular.cells import clean_cell
from airq_core.tabular.column_selection import select_best_columns
from airq_core.tabular.headings import Column, parse_heading
from airq_core.tabular.numbers import parse_numbers
from airq_core.tabular.schemas import LAST_MINUTE, OBSERVATION_COLUMNS, TIME_DTYPE, check_resolutions, to_beijing_times
from airq_core.tabular.spellings import FORECAST_PARTS, MEASURES
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET
from airq_core.tabular.times import has_time_of_day
from airq_core.tabular.validation.messages import format_problems
from airq_core.tabular.validation.tables import validate_table

log = logging.getLogger(__name__)

# Fewer distinct midnights than this may be hourly rows, such as each city's newest hour.
MIN_DAILY_TABLE_DATES = 7
MAX_HEADINGS_SHOWN = 30


class _InputColumn(NamedTuple):
    """A column or index level of the user's DataFrame."""

    column: Column
    values: Any  # a Series or an Index


def parse_table(table: pd.DataFrame, schema: dict[str, str], resolution: Resolution | None = None) -> pd.DataFrame:
    """Return the columns of `schema` from `table`, in the stored units and the same row order, without validation.

    A column may have any heading that `airq import` accepts, or be an index level. `resolution` selects among a
    pollutant's averaging periods.

    Raises:
        UsageError: If a key column other than `source` is absent, all measures are absent, or a cell is invalid.
    """
    rows, measure_columns = _extract_columns(table, schema, resolution)
    return rows.assign(**{name: column.to_stored_unit(rows[name]) for name, column in measure_columns.items()})


def parse_observation_table(table: pd.DataFrame) -> pd.DataFrame:
    """Convert `table` to `OBSERVATION_COLUMNS` in the stored units, and validate it.

    An absent `resolution` is daily if all times are midnight, and otherwise hourly. A zero is a missing value, except
    in this product's exports, which have the columns `resolution` and `source` and are validated only if a heading
    states a unit. Raise `UsageError` if `table` is invalid or a forecast.
    """
    for column, _ in _list_input_columns(table):
        if column.meaning in FORECAST_PARTS:
            raise UsageError(f"The column {column.heading} makes the table a forecast. Pass it as guidance.")
    rows, measure_columns = _extract_time_series(table, OBSERVATION_COLUMNS)
    is_export = {"resolution", "source"} <= set(table)
    if is_export and not any(column.unit for column in measure_columns.values()):
        return rows
    if not is_export:
        for pollutant in POLLUTANTS:
            rows[pollutant] = rows[pollutant].mask(rows[pollutant] == 0)
    return _validate_measures(rows, measure_columns)


def parse_guidance_table(table: pd.DataFrame, schema: dict[str, str], run_delay_hours: int) -> pd.DataFrame:
    """Convert `table` to the guidance `schema`, validate it, and set `issued_at` to the time of availability.

    As in `airq import`, an issue with only a date is available at the end of that day. A row whose day was already over
    is observed weather, and keeps its midnight. A run's nominal start, such as `init_time`, is available
    `run_delay_hours` later, or from the current hour if that is sooner.
    """
    if run_delay_hours not in range(MAX_RUN_DELAY_HOURS + 1):
        raise UsageError(
            f"run_delay_hours must be an integer from 0 to {MAX_RUN_DELAY_HOURS}, not {run_delay_hours!r}."
        )
    rows, measure_columns = _extract_time_series(table, schema)
    rows = _validate_measures(rows, measure_columns)
    stated_times = rows["issued_at"]
    issue_column, issue_values = _require_column(_list_input_columns(table), "issued_at")
    if issue_values.dtype.kind != "M":
        codes, distinct_values = pd.factorize(issue_values)
        is_date_only = np.array([not has_time_of_day(str(value)) for value in distinct_values], bool)[codes]
        is_forecast = stated_times < rows["valid_at"] + DAY
        rows["issued_at"] = stated_times.mask(is_date_only & is_forecast, stated_times + LAST_MINUTE)
    if is_run_start(issue_column):
        available_at = rows["issued_at"] + run_delay_hours * HOUR
        run_starts = stated_times.groupby(available_at).max().to_dict()
        rows["issued_at"] = cap_issue_times(available_at, run_starts, clock.now()).astype(TIME_DTYPE)
    return rows


def check_resolution(times: pd.Series, resolution: Resolution, row_resolutions: pd.Series | None) -> None:
    """Raise `UsageError` if `times`, or the table's column `row_resolutions`, contradict `resolution`.

    Hours and days have different AQI scales, so mistaking one for the other would give a wrong AQI.
    """
    check_resolutions([resolution])
    if row_resolutions is not None and (row_resolutions != resolution).any():
        raise UsageError(f"The table holds rows that are not {resolution}. Choose those of one resolution.")
    non_midnights = times[times != times.dt.normalize()]
    if resolution == "daily" and len(non_midnights):
        raise UsageError(f"{non_midnights.iloc[0]} in Beijing is not a date. If the rows are hours, pass 'hourly'.")
    has_only_midnights = row_resolutions is None and non_midnights.empty
    if resolution == "hourly" and has_only_midnights and times.nunique() >= MIN_DAILY_TABLE_DATES:
        raise UsageError("Every time in the table is a date. If the rows are days, pass 'daily'.")


def group_rows_by_city(table: pd.DataFrame) -> list[NDArray]:
    """Return one array of row indices for each city. A table without a city column is a single group."""
    city_column = _find_column(_list_input_columns(table), "city")
    if not city_column:
        return [np.arange(len(table))]
    city_ids = pd.factorize(city_column.values)[0]
    group_starts = np.flatnonzero(np.diff(np.sort(city_ids))) + 1
    return np.split(np.argsort(city_ids, kind="stable"), group_starts)


def _extract_time_series(table: pd.DataFrame, schema: dict[str, str]) -> tuple[pd.DataFrame, dict[str, Column]]:
    """Call `_extract_columns`, after inferring an absent `resolution`: daily if all times are midnight, else hourly."""
    if "resolution" not in table:
        name = "valid_at" if "valid_at" in schema else "observed_at"
        time_column = _require_column(_list_input_columns(table), name)
        times = pd.DatetimeIndex(_parse_column(time_column, name, TIME_DTYPE))
        table = table.assign(resolution="daily" if (times == times.normalize()).all() else "hourly")
    return _extract_columns(table, schema)


def _extract_columns(
    table: pd.DataFrame, schema: dict[str, str], resolution: Resolution | None = None
) -> tuple[pd.DataFrame, dict[str, Column]]:
    """Return `table` in `schema` with its measures in their original units, and each measure's parsed heading."""
    inputs = _list_input_columns(table)
    if resolution is None and "resolution" in table and table["resolution"].nunique() == 1:
        resolution = table["resolution"].iloc[0]
    measures = [name for name, dtype in schema.items() if dtype == "float64"]
    values_by_name: dict[str, Any] = {}
    measure_columns: dict[str, Column] = {}
    for name, dtype in schema.items():
        if name in measures or name == "source":
            selected = _find_column(inputs, name, resolution, is_forecast="issued_at" in schema)
        else:
            selected = _require_column(inputs, name)
        if selected:
            values_by_name[name] = _parse_column(selected, name, dtype)
        if selected and name in measures:
            measure_columns[name] = selected.column
    if not measure_columns:
        raise UsageError(f"The table needs one of the columns {', '.join(measures)}. It has {_join_headings(inputs)}.")
    rows = pd.DataFrame(values_by_name, copy=False).reindex(columns=list(schema)).astype(schema)
    return rows, measure_columns


def _validate_measures(rows: pd.DataFrame, measure_columns: dict[str, Column]) -> pd.DataFrame:
    """Return `rows` in the stored units with invalid values masked. Raise `UsageError` where an import would fail."""
    report = validate_table(rows, {name: column.unit for name, column in measure_columns.items()})
    if report.problems:
        headings = {name: column.heading for name, column in measure_columns.items()}

        def format_heading(variable: str, unit: str) -> str:
            return f"'({unit})' to the heading {headings[variable]!r}"

        raise UsageError(f"The table was refused. {format_problems(report.problems, headings, format_heading, ', ')}")
    for reason, count in report.masked_counts.items():
        if count:
            log.warning("%d values of the table were set aside: %s.", count, reason)
    return rows.assign(**report.values)


def _list_input_columns(table: pd.DataFrame) -> list[_InputColumn]:
    """Return the columns of `table`, and its index levels that have a name or hold times."""
    named_values = list(table.items())
    for level, name in enumerate(table.index.names):
        values = table.index.get_level_values(level)
        if name not in table and (name or isinstance(values, pd.DatetimeIndex | pd.PeriodIndex)):
            named_values.append((name or "time", values))
    return [_InputColumn(parse_heading(str(heading)), values) for heading, values in named_values]


def _require_column(inputs: list[_InputColumn], name: str) -> _InputColumn:
    """Return the input for the schema column `name`, or raise `UsageError` if there is none."""
    if selected := _find_column(inputs, name):
        return selected
    raise UsageError(f"The table needs a column named {name}. It has {_join_headings(inputs)}.")


def _find_column(
    inputs: list[_InputColumn], name: str, resolution: Resolution | None = None, is_forecast: bool = False
) -> _InputColumn | None:
    """Return the best input for the schema column `name`, or None. A heading equal to `name` breaks a tie.

    Raises:
        UsageError: If several inputs tie, or a pollutant is present only with the wrong averaging period.
    """
    meanings = ("date", "time", "hour") if name in ("observed_at", "valid_at", "date") else (name,)
    candidates = [item for item in inputs if item.column.meaning in meanings or item.column.heading == name]
    matches = candidates
    if name in MEASURES:
        valid_resolution = resolution if resolution in RESOLUTIONS else None
        best_indices = select_best_columns([item.column for item in inputs], name, valid_resolution, is_forecast)
        matches = [inputs[index] for index in best_indices]
    if name == "issued_at" and find_availability_columns([item.column for item in candidates]):
        matches = [item for item in candidates if not is_run_start(item.column)]
    matches = [item for item in matches if item.column.heading == name] or matches
    if len(matches) > 1:
        raise UsageError(f"The columns {_join_headings(matches)} could each be {name}. Make one column of that name.")
    if not matches and name in POLLUTANTS and any(item.column.span for item in candidates):
        raise UsageError(
            f"{_join_headings(candidates)} is averaged over other hours than {resolution or 'every'} {name}."
        )
    return matches[0] if matches else None


def _parse_column(input_column: _InputColumn, name: str, dtype: str) -> Any:
    """Return the values for the schema column `name`: floats, Beijing times, short city names or unchanged labels."""
    column, values = input_column
    if dtype == "float64":
        return _parse_measure(values, column.heading)
    if name != "source" and pd.isna(values).any():
        raise UsageError(f"The column {column.heading} is empty in {pd.isna(values).sum()} of its rows. Drop them.")
    if dtype == TIME_DTYPE:
        utc_offset = BEIJING_UTC_OFFSET if column.utc_offset is None else column.utc_offset
        return to_beijing_times(values, utc_offset, column.heading)
    if name == "city":
        codes, cities = pd.factorize(values)
        return pd.Index([infer_place(str(city)).name for city in cities], dtype="str")[codes]
    return values.array


def _parse_measure(values: Any, heading: str) -> NDArray:
    """Return a new float array of `values`. Raise `UsageError` for text that is neither a number nor missing."""
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(float, na_value=np.nan).copy()
    codes, distinct_values = pd.factorize(values)
    cells = [str(value) for value in distinct_values]
    numbers, is_invalid = parse_numbers(cells, strict=True)
    if is_invalid.any():
        example = clean_cell(cells[is_invalid.argmax()])
        raise UsageError(f"The column {heading} holds {example!r}, which is not a number.")
    return np.append(numbers, np.nan)[codes]  # code -1 is a missing value


def _join_headings(inputs: Sequence[_InputColumn]) -> str:
    return ", ".join(item.column.heading for item in inputs[:MAX_HEADINGS_SHOWN]) or "none"
