"""Weather providers whose CSV exports state neither their units nor their time zone.

A heading such as `pres`, `T` or `tp` has a meaning only within its provider's format, so the whole header is matched.
To add a provider, define a `Provider` here and recognize its header in `detect_provider`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS
from airq_core.tabular.headings import Column, parse_heading
from airq_core.tabular.model_variables import ECMWF_VARIABLES, TABLE_VARIABLES, WRF_VARIABLES, parse_model_headings
from airq_core.tabular.spellings import PLACE_PARTS
from airq_core.tabular.time_text import DateOrder

MIN_KELVIN = 150  # above any air temperature in °C or °F
_ECMWF_NAMES = ECMWF_VARIABLES.keys() & TABLE_VARIABLES.keys()


@dataclass(frozen=True)
class Provider:
    """The conventions of one provider's export format."""

    name: str = ""
    meanings: Mapping[str, str] = field(default_factory=dict)  # lower-case heading to meaning; "" is not read
    default_utc_offset: int | None = 8  # in hours; None if the file or the user must state it
    date_order: DateOrder | None = None
    # Functions that correct the numbers of a column as written, by lower-case heading.
    corrections: Mapping[str, Callable[[NDArray], NDArray]] = field(default_factory=dict)
    remark: str = ""  # for the summary

    def parse_header(self, header: Sequence[str]) -> list[Column]:
        """Return one Column per heading. The provider's meanings take precedence over the general spellings."""
        return [
            replace(parse_heading(self.meanings[column.heading.lower()]), heading=column.heading)
            if column.heading.lower() in self.meanings
            else column
            for column in parse_model_headings(header)
        ]


def _restore_thousands(pressure: NDArray) -> NDArray:
    """Return GSOD's station pressure in hPa. It writes 1006.1 as 006.1, and a missing value as 999.9."""
    return np.where(pressure == 999.9, np.nan, np.where(pressure < 100, pressure + 1000, pressure))


GENERIC = Provider()
METEOSTAT = Provider(
    "Meteostat",
    {
        "dwpt": "dew_point",
        "rhum": "humidity",
        "prcp": "precipitation",
        "wdir": "wind_direction",
        "wspd": "wind_speed (km/h)",
        "tsun": "sunshine (min)",
        "pres": "",  # sea-level pressure
    },
    default_utc_offset=None,  # UTC by default, but local time if the request named a time zone
)
RP5 = Provider(
    "rp5",
    {
        "t": "temperature",
        "td": "dew_point",
        "u": "humidity",
        "po": "pressure (mmHg)",
        "rrr": "",  # precipitation over 6 or 12 hours
        "p0": "pressure (mmHg)",  # the spelling in its METAR archives
        "dd": "wind_direction",
        "ff": "wind_speed",
    },
    date_order="dmy",
)
GSOD = Provider(
    "NOAA GSOD",
    {
        "temp": "temperature (°F)",
        "max": "temperature_max (°F)",
        "dewp": "dew_point (°F)",
        "stp": "pressure (hPa)",
        "wdsp": "wind_speed (kn)",
        "prcp": "precipitation (in)",
        "station": "ignore",  # a WMO number, and not one of the city's monitoring stations
    },
    corrections={"stp": _restore_thousands},
    remark="Its days are UTC days, which end at 08:00 Beijing time, and were stored under the same dates.",
)
# The units of these follow from their variables' names, in `airq_core.tabular.model_variables`.
ECMWF = Provider("ECMWF", default_utc_offset=0)
# Only the point time series always has `tp` per hour. In a table converted from a grid, it may be a running total.
ERA5_TIME_SERIES = replace(ECMWF, name="ERA5")
WRF = Provider("WRF", {"times": "time"}, default_utc_offset=0)
# A model's raw values under a heading such as `time`, which whoever extracted them may or may not have converted.
RAW_MODEL_OUTPUT = Provider(default_utc_offset=None)


def may_be_sea_level_pressure(column: Column) -> bool:
    """Return whether `column` has exactly Meteostat's heading for sea-level pressure.

    `detect_provider` cannot recognize an export that was reduced to `time,temp,pres`, and other tables use that heading
    for surface pressure.
    """
    return column.heading == "pres"


def detect_provider(header: Sequence[str], first_row: Sequence[str] = ()) -> Provider:
    """Return the provider whose export has this header, as written in the file, or GENERIC."""
    headings = set(map(str.lower, header))
    if {"dwpt", "rhum"} <= headings or ("wspd" in headings and headings & {"wpgt", "tsun", "coco"}):
        return METEOSTAT
    if {"t", "po", "u", "dd", "ff"} <= headings:
        return RP5
    if headings & RP5.meanings.keys() and any(heading.startswith("local time in") for heading in headings):
        return RP5
    if {"frshtt", "wdsp"} <= headings:
        return GSOD
    if "times" in headings and headings & WRF_VARIABLES.keys() - {*POLLUTANTS}:
        return WRF
    row = dict(zip((heading.lower().replace(" ", "_") for heading in header), first_row, strict=False))
    if headings & _ECMWF_NAMES and _is_ecmwf_table(row):
        return ECMWF if headings & {"time", "step", "number", "expver"} else ERA5_TIME_SERIES
    has_plain_time = row.keys() & {"time", "valid_time", "datetime"} and "issued_at" not in row
    return RAW_MODEL_OUTPUT if has_plain_time and _has_kelvin(row) else GENERIC


def _is_ecmwf_table(row: Mapping[str, str]) -> bool:
    """Return whether `row` has only ECMWF's names and units. A converted or merged table may no longer be in UTC."""
    other_headings = row.keys() - {"time", "valid_time", *_ECMWF_NAMES}
    if any(parse_heading(heading).meaning not in (None, "ignore", *PLACE_PARTS) for heading in other_headings):
        return False
    has_coordinates = {"latitude", "longitude"} <= row.keys()
    if re.search(r"\d", row.get("t2m") or row.get("d2m", "")):
        return _has_kelvin(row) and (has_coordinates or "valid_time" in row)
    return has_coordinates and "valid_time" in row


def _has_kelvin(row: Mapping[str, str]) -> bool:
    """Return whether `row` has a temperature in kelvin under a model's name for it."""
    temperature = re.search(r"\d+", row.get("t2m") or row.get("d2m") or row.get("t2", ""))
    return temperature is not None and int(temperature[0]) > MIN_KELVIN
