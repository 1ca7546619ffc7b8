"""Detection of unknown columns that a table must not lose silently: pollutants, wind and precipitation."""

import re
from collections.abc import Sequence

from airq_core.domain.variables import POLLUTANTS, WEATHER_VARIABLES
from airq_core.sources.files.header_parser import format_unknown_columns
from airq_core.sources.files.layouts.base import Layout
from airq_core.sources.files.tokenizer import TokenizedBlock
from airq_core.tabular.headings import Column
from airq_core.tabular.spellings import WEATHER_INPUTS

# For each field, the headings that mention it and the meanings that supply it. The first match decides.
_WEATHER_MENTIONS = (
    (re.compile(r"风向|wind.*dir|wi?n?d?_?dir|^win_d"), {"wind_direction", "eastward_wind"}),
    (
        re.compile(r"风(?![险口机])|(?<![a-z])wind(?!ow)|wspd|^win_s|^ws(?![a-z])|^[uv]_?(grd|wnd|10)"),
        {"wind_speed", "eastward_wind"},
    ),
    (
        re.compile(r"降[水雨]|雨量|(?<![a-z])rain|precip|prcp|apcp|^pre_\d"),
        {"precipitation", "accumulated_precipitation"},
    ),
)
# Other quantities that mention wind or rain, and quality codes.
_OTHER_WEATHER = re.compile(r"gust|阵风|极大|chill|prob|概率|hours|时数|type|flag|attrib|(?<![a-z])qc|质控")
_NUMBER = re.compile(r"\s*-?\.?\d")


def find_unread_pollutants(columns: Sequence[Column]) -> list[int]:
    """Return the indices of the unknown `columns` that resemble a pollutant which no known column provides."""
    provided = {column.meaning for column in columns}
    if provided & {"pm25", "pm10"}:
        provided.add("pm")
    return [index for index, column in enumerate(columns) if column.resembles and column.resembles not in provided]


def describe_unread_columns(layout: Layout, table: TokenizedBlock) -> str:
    """Return the error message for all the unknown columns of numbers that the table needs, or "" if it has none."""
    example_cells = {}
    for index in sorted({*find_unread_pollutants(layout.columns), *_find_unread_weather(layout)}):
        if cell := next(filter(_NUMBER.match, table.get_column(index).texts), ""):
            example_cells[layout.columns[index].heading] = cell
    return format_unknown_columns(example_cells) if example_cells else ""


def _find_unread_weather(layout: Layout) -> list[int]:
    """Return the indices of the unknown columns that mention wind or precipitation, which no known column provides.

    A table of pollutants without any known weather is exempt, and so are the columns that its provider leaves out.
    """
    provided = {column.meaning for column in layout.columns}
    if provided & {*POLLUTANTS} and provided.isdisjoint((*WEATHER_VARIABLES, *WEATHER_INPUTS)):
        return []
    indices = []
    for index, column in enumerate(layout.columns):
        heading = column.heading.lower()
        if column.meaning or heading in layout.provider.meanings or _OTHER_WEATHER.search(heading):
            continue
        meanings = next((meanings for pattern, meanings in _WEATHER_MENTIONS if pattern.search(heading)), None)
        if meanings and provided.isdisjoint(meanings):
            indices.append(index)
    return indices
