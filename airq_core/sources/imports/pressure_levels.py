"""Detection of files whose pressure is at another level than other files or stored values of the same series."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, partial

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from airq_core.clock import DAY
from airq_core.domain.variables import OBSERVED_WEATHER_SOURCE
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.providers import may_be_sea_level_pressure
from airq_core.sources.files.row_batch import RowBatch
from airq_core.store.guidance.records import list_guidance_sources, load_guidance_table
from airq_core.tabular.column_flags import format_column_flag
from airq_core.tabular.validation.pressure import COMPARISON_WINDOW, MIN_STEP_ACROSS_SEASONS, measure_pressure_offset

MAX_PLACES_PER_TABLE = 8
SEA_LEVEL_ADVICE = "It is probably sea-level pressure, but surface pressure is needed. Correct it"
STORED_SEA_LEVEL_ADVICE = (
    "If the stored values are sea-level pressure, undo their import and import this file again. "
    "Otherwise correct the column"
)
AMBIGUOUS_HEADING_ADVICE = (
    "In a table from Meteostat, 'pres' is sea-level pressure. "
    'Declare it with --column "pres=pressure" if it is surface pressure'
)


class PressureLevels:
    """Collects the files' daily mean pressure for a sample of places, and finds the files that conflict."""

    def __init__(self, options: ImportOptions) -> None:
        self._options = options
        self._headings: dict[int, str] = {}  # of the pressure column as the user knows it, by file index
        self._ambiguous_files: set[int] = set()  # those whose heading may denote sea-level pressure
        # By place and source, then by file index.
        self._samples: dict[tuple[str, str], dict[int, list[pd.Series]]] = defaultdict(lambda: defaultdict(list))

    def sample_rows(self, file_index: int, rows: RowBatch) -> None:
        """Record the daily mean pressure in `rows` under `file_index`. Skip stations, whose altitudes differ."""
        if "pressure" not in rows.columns:
            return
        self._headings[file_index] = self._options.get_original_heading(rows.columns["pressure"].heading)
        if may_be_sea_level_pressure(rows.columns["pressure"]):
            self._ambiguous_files.add(file_index)
        pressure = rows.values[:, rows.variables.index("pressure")]
        present_ids = np.flatnonzero(np.bincount(rows.series_ids)).tolist()
        indices = [index for index in present_ids if not rows.series[index].station]
        for index in sorted(indices, key=rows.series.__getitem__)[:MAX_PLACES_PER_TABLE]:
            mask = (rows.series_ids == index) & ~np.isnan(pressure)
            series = rows.series[index]
            if mask.any():
                key = (series.city, series.source or OBSERVED_WEATHER_SOURCE)
                self._samples[key][file_index].append(_compute_daily_means(rows.times[mask], pressure[mask]))

    def find_conflicts(self, connection: Connection, names: dict[int, str]) -> dict[int, str]:
        """Return the reason to refuse each conflicting file, by index. `names` holds the files accepted so far.

        Of two files the higher is refused, since sea-level pressure is the higher. Stored values take precedence.
        """
        conflicts: dict[int, str] = {}
        stored_sources = list_guidance_sources(connection)
        places = sorted({place for place, _ in self._samples})
        load_window = cache(partial(_load_stored_pressure, connection, places))
        for (place, source), samples in self._samples.items():
            files = {index: pd.concat(parts).sort_index() for index, parts in samples.items() if index in names}
            files = {index: means[~means.index.duplicated()] for index, means in files.items()}
            for index, reason in _compare_files(files, names):
                conflicts.setdefault(index, self._format_refusal(index, place, reason))
            for index in self._ambiguous_files & (files.keys() - conflicts.keys()):
                if offset := _measure_excess_over_store(load_window, place, files[index], self._options.now):
                    reason = f"is {offset:.0f} hPa above the stored surface pressure. {AMBIGUOUS_HEADING_ADVICE}"
                    conflicts[index] = self._format_refusal(index, place, reason)
            if source not in stored_sources:
                continue
            accepted = {index: means for index, means in files.items() if index not in conflicts}
            for index, reason in _compare_with_store(load_window, place, source, accepted):
                conflicts[index] = self._format_refusal(index, place, reason)
        return conflicts

    def _format_refusal(self, file_index: int, place: str, reason: str) -> str:
        """Complete `reason` to an error message, with the flag that ignores the file's pressure column."""
        flag = format_column_flag(self._headings[file_index], "ignore")
        return f"Its column for pressure in {place} {reason}, or leave it out with {flag}."


def _compare_files(files: dict[int, pd.Series], names: dict[int, str]) -> Iterator[tuple[int, str]]:
    """Yield the index and reason of each file whose pressure is at a higher level than the adjacent file in time.

    A file at a lower level than the last accepted one causes all those accepted before it to be yielded.
    """
    accepted: list[int] = []
    for index in sorted(files, key=lambda index: files[index].index[0]):
        offset = measure_pressure_offset(files[index], files[accepted[-1]]) if accepted else 0.0
        if offset > 0:
            yield index, f"is {offset:.0f} hPa above that of {names[accepted[-1]]}. {SEA_LEVEL_ADVICE}"
            continue
        while offset < 0 and accepted:
            yield accepted.pop(), f"is {-offset:.0f} hPa above that of {names[index]}. {SEA_LEVEL_ADVICE}"
        accepted.append(index)


def _load_stored_pressure(connection: Connection, places: list[str], day: pd.Timestamp) -> pd.DataFrame:
    """Load the newest issue's pressure for each place, source and time within `COMPARISON_WINDOW` of `day`."""
    table = load_guidance_table(connection, places, day - COMPARISON_WINDOW, day + COMPARISON_WINDOW + DAY)
    table = table.dropna(subset="pressure")
    return table.sort_values("issued_at").drop_duplicates(["city", "source", "resolution", "valid_at"], keep="last")


def _compare_with_store(
    load_window: Callable[[pd.Timestamp], pd.DataFrame], place: str, source: str, files: dict[int, pd.Series]
) -> Iterator[tuple[int, str]]:
    """Yield each file's index and a reason if `files`, as one series, conflict with the store at either end."""
    if not files:
        return
    pressure = pd.concat(files.values()).groupby(level=0).mean()
    for day in (pressure.index[0], pressure.index[-1]):
        table = load_window(day)
        table = table[(table["city"] == place) & (table["source"] == source)]
        if table.empty:
            continue
        reference = _compute_daily_means(table["valid_at"].to_numpy(), table["pressure"].to_numpy())
        if offset := measure_pressure_offset(pressure, reference):
            direction = "above" if offset > 0 else "below"
            advice = SEA_LEVEL_ADVICE if offset > 0 else STORED_SEA_LEVEL_ADVICE
            reason = f"is {abs(offset):.0f} hPa {direction} what is stored for the source {source!r}. {advice}"
            yield from ((index, reason) for index in files)
            return


def _measure_excess_over_store(
    load_window: Callable[[pd.Timestamp], pd.DataFrame], place: str, pressure: pd.Series, now: datetime
) -> float:
    """Return how many hPa the daily `pressure` lies above the stored pressure of `place` from any source, or 0.

    Without stored days near either end of `pressure`, the days around `now` are used, where forecasts are stored. They
    may lie in another season, so they reveal only a high altitude.
    """
    for day in (pressure.index[0], pressure.index[-1], pd.Timestamp(now)):
        table = load_window(day)
        table = table[table["city"] == place]
        if table.empty:
            continue
        reference = _compute_daily_means(table["valid_at"].to_numpy(), table["pressure"].to_numpy())
        if pressure.min() - reference.max() > MIN_STEP_ACROSS_SEASONS:
            return float(pressure.median() - reference.median())
        return max(measure_pressure_offset(pressure, reference), 0.0)
    return 0.0


def _compute_daily_means(times: np.ndarray, values: np.ndarray) -> pd.Series:
    """Return the mean of `values` for each date in `times`, indexed by date."""
    days, day_ids = np.unique(times.astype("M8[D]"), return_inverse=True)
    return pd.Series(np.bincount(day_ids, values) / np.bincount(day_ids), days.astype("M8[s]"))
