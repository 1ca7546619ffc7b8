"""Recognition of the centre or model that produced a GRIB or CF file."""

import re

# By ecCodes' abbreviation of the originating centre.
SOURCES_BY_CENTRE = {"ecmf": "ecmwf", "kwbc": "gfs", "babj": "cma", "edzw": "dwd", "rjtd": "jma"}
# The MARS classes of ERA5 and ERA5-Land, whose accumulated fields are labelled as forecasts.
ERA5_CLASSES = ("ea", "l5")
# In a file's name or title.
REANALYSIS_MARKER = re.compile(
    r"re-?analys|再分析|(?<![a-z])(era-?5|era-?interim|eac4|merra|cra-?40|cldas|cmfd|fnl(?![a-z]))", re.IGNORECASE
)
FORECAST_MARKER = re.compile(r"(?<!weather )forecast|fcst|预报", re.IGNORECASE)  # not ECMWF's full name
# In a file's name or global attributes. The first match wins, because a regional model may name its driving model.
_SOURCE_PATTERNS = {
    "cmaq": "cmaq",
    "wrf": "wrf",
    "cams": r"cams|atmosphere monitoring",
    "gfs": r"gfs|gefs|kwbc|ncep",
    "cma": r"grapes|babj|cma(?![a-z])",
    "ecmwf": r"ecmw?f|ifs(?![a-z])|medium-range weather",
}


def find_source_name(text: str) -> str | None:
    """Return the guidance source that `text` mentions, or None.

    >>> [find_source_name(text) for text in ("WRF driven by GFS", "grib_to_netcdf (ECMWF)", "motifs.nc")]
    ['wrf', 'ecmwf', None]
    """
    matches = (name for name, pattern in _SOURCE_PATTERNS.items() if re.search(rf"(?<![a-z])({pattern})", text.lower()))
    return next(matches, None)
