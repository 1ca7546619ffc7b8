"""Identification of each row's series (city, station, resolution and source) in the row layout."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.observation_sources import OBSERVATION_SOURCES
from airq_core.domain.places import infer_place
from airq_core.domain.variables import (
    DEFAULT_POLLUTANT_SOURCE,
    DEFAULT_WEATHER_SOURCE,
    OBSERVED_WEATHER_SOURCE,
    PUBLISHED,
    RESOLUTIONS,
)
from airq_core.errors import UnreadableFileError
from airq_core.models.registry import MEMBERS
from airq_core.sources.files.blocks import Block
from airq_core.sources.files.layouts.background_stations import find_background_rows
from airq_core.sources.files.layouts.base import Layout
from airq_core.sources.files.places import CHINESE_NAME, is_city_column, resolve_city_cell, resolve_county_cell
from airq_core.sources.files.row_batch import SeriesKey
from airq_core.sources.files.tokenizer import TokenizedBlock, factorize_rows
from airq_core.tabular.cells import clean_cell
from airq_core.tabular.spellings import PLACE_PARTS

MAX_SOURCE_NAME_LENGTH = 40
# For each label that distinguishes series, the column meanings that can supply it, in order of preference.
_MEANINGS_BY_LABEL = {
    "city": ("city", "area", "city_code"),
    "station": ("station_code", "station"),
    "county": ("county",),
    "resolution": ("resolution",),
    "source": ("model", "source"),
}
_COUNTY_NAME = re.compile("(?!.*(地区|自治区|行政区|片区)).{1,6}[区县旗]")
_OBSERVATION_LABEL = re.compile("obs(erv.*)?|actual|.*(实测|实况|观测|监测).*")


def infer_place_columns(layout: Layout, table: TokenizedBlock, row_mask: NDArray, has_pollutants: bool) -> None:
    """Update the city, county and station in `layout.column_indices` from the cells of the rows in `row_mask`."""
    indices = layout.column_indices

    def list_cells(index: int) -> list[str]:
        return table.get_column(index).list_distinct_texts(row_mask)

    for index, column in enumerate(layout.columns):
        is_candidate = column.meaning in (None, "county", "location") and indices.keys().isdisjoint(PLACE_PARTS)
        if is_candidate and is_city_column(column.heading, list_cells(index), layout.options.places):
            indices.pop(column.meaning or "", None)
            indices["city"] = index
            layout.columns[index] = replace(column, meaning="city")
    if {"city", "area"} <= indices.keys() and any(map(_COUNTY_NAME.fullmatch, list_cells(indices["area"]))):
        indices.setdefault("county", indices["area"])
    if not has_pollutants:
        indices.pop("county", None)
    elif "location" in indices and any(list_cells(indices["location"])):
        indices.setdefault("station", indices["location"])


def infer_observation_source(layout: Layout, file_station: str) -> str:
    """Return the source that the table's columns imply. `file_station` is the station in the file's name, or ""."""
    meanings = layout.column_indices.keys()
    if file_station or meanings & {"station", "station_code"}:
        return "stations"
    if "rank_of_day" in meanings:
        return "tianqihoubao"
    if {"aqi", "level"} <= meanings and not layout.has_hours:
        return "aqistudy"
    return "file"


def identify_series(
    layout: Layout, table: TokenizedBlock, row_mask: NDArray, is_daily: NDArray, file_station: str
) -> tuple[list[SeriesKey], NDArray]:
    """Identify the series of the rows in `row_mask` [row].

    `is_daily` [row] gives the resolution and `file_station` the station, where no column does.

    Returns:
        The series, which may contain duplicates, and each row's index into them [row], which is 0 outside `row_mask`.
    """
    label_indices = _select_label_columns(layout)
    for label in ("city", "station"):
        if label in label_indices:
            is_filled = table.get_column(label_indices[label]).map_texts(clean_cell, bool)
            table.reject_rows(row_mask & ~is_filled, f"has no {label}. Fill it in on every row.")
    label_codes, label_cells = table.find_distinct_rows(label_indices.values())
    label_codes = label_codes[row_mask]
    is_daily = is_daily[row_mask]
    is_background = np.zeros_like(is_daily)
    if file_station or "station" in label_indices:
        is_background = find_background_rows(table, layout.columns)[row_mask]
    series_ids = np.zeros(table.row_count, int)
    series_ids[row_mask], first_rows = factorize_rows([label_codes * 4 + is_background * 2 + is_daily])

    series_labels = [
        dict(zip(label_indices, map(clean_cell, label_cells[code]), strict=True)) for code in label_codes[first_rows]
    ]
    stations = [labels.get("station", file_station) for labels in series_labels]
    city_cells = [labels["city"] for labels in series_labels if "city" in labels]
    cities = _resolve_cities(layout, table.block, city_cells, stations)
    gazetteer = layout.options.places
    default_source = infer_observation_source(layout, file_station)
    series = []
    for labels, city, station, row in zip(series_labels, cities, stations, first_rows, strict=True):
        if "county" in labels and not station:
            city = resolve_county_cell(city, labels["county"], gazetteer)
        is_whole_city = not station or gazetteer.resolve_station_name(city, station) == city
        resolution = labels.get("resolution", "").lower()
        source = labels.get("source", "")
        key = SeriesKey(
            city,
            resolution if resolution in RESOLUTIONS else "daily" if is_daily[row] else "hourly",
            source if source in OBSERVATION_SOURCES or layout.is_forecast else default_source,
            station="" if is_whole_city else station,
            is_background=bool(is_background[row]),
        )
        series.append(key)
    return series, series_ids


def to_source_name(model: str, has_pollutants: bool) -> str:
    """Return the lower-case guidance source under which the cell `model` is stored. An empty cell gets a default.

    Raises:
        UnreadableFileError: If `model` denotes observations, is reserved for this product's models, or is too long.
    """
    name = model.lower().strip(" .。") or (DEFAULT_POLLUTANT_SOURCE if has_pollutants else DEFAULT_WEATHER_SOURCE)
    if name == OBSERVED_WEATHER_SOURCE and not has_pollutants:  # exported observed weather keeps its source
        return name
    if _OBSERVATION_LABEL.fullmatch(name):
        raise UnreadableFileError(f"Its model {model!r} marks measurements. Import them without the model's column.")
    if name in (PUBLISHED, *MEMBERS) or len(name) > MAX_SOURCE_NAME_LENGTH:
        raise UnreadableFileError(f"The model {model[:50]!r} has one of our own names, or too long a one. Rename it.")
    return name


def _select_label_columns(layout: Layout) -> dict[str, int]:
    """Return the column index of each label in `_MEANINGS_BY_LABEL` that the table has."""
    label_indices = {}
    for label, meanings in _MEANINGS_BY_LABEL.items():
        indices = [layout.column_indices[meaning] for meaning in meanings if meaning in layout.column_indices]
        if indices and (label != "source" or layout.is_export or layout.is_forecast):
            label_indices[label] = indices[0]
    return label_indices


def _resolve_cities(layout: Layout, block: Block, city_cells: list[str], stations: list[str]) -> list[str]:
    """Return each series' city from `city_cells` or, if the table has no city column, from `stations` and names."""
    if not city_cells:
        return layout.place_resolver.resolve_station_cities(block.sheet.name, block.title, stations)
    gazetteer = layout.options.places
    # An export may hold unlisted places: cities that the archive added, and stations from the feed or a file.
    if "resolution" in layout.column_indices and all(
        CHINESE_NAME.fullmatch(cell) or infer_place(cell).kind == "station" or gazetteer.find_declared(cell)
        for cell in city_cells
    ):
        return [(gazetteer.find_declared(cell) or infer_place(cell)).name for cell in city_cells]
    city_option = layout.options.city
    is_only_name = len(set(city_cells)) == 1
    cities = [resolve_city_cell(cell, gazetteer, city_option, is_only_name) for cell in city_cells]
    if city_option and city_option not in cities:
        layout.diagnostics.notes.add("A table that has a column for the city follows that, and not --city.")
    return cities
