"""Read the outlines that maps draw: Natural Earth's land, lakes and rivers, and boundaries that a user supplies.

The shipped file holds no political borders, because a published map of China's borders needs official approval.
"""

import json
import lzma
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from airq_core.domain.places import DATA_DIRECTORY
from airq_core.errors import UsageError

BASEMAP_PATH = DATA_DIRECTORY / "basemap.geojson.xz"
BASEMAP_CREDIT = "Made with Natural Earth"
# The west, south, east and north edges of the shipped outlines, in degrees.
BASEMAP_BOUNDS = (55, 0, 155, 62)
MAX_BOUNDARY_BYTES = 20_000_000
# How deeply each GeoJSON geometry type nests its lines. Points have none.
LINE_DEPTHS = {"LineString": 0, "MultiLineString": 1, "Polygon": 1, "MultiPolygon": 2}

# The (longitude, latitude) of each vertex, in degrees. A ring's last vertex repeats its first.
Line = list[tuple[float, float]]


@dataclass(frozen=True)
class Basemap:
    """The physical features within `BASEMAP_BOUNDS`, simplified to about 2 km over China."""

    land: list[Line]  # rings, to be filled with the even-odd rule. Their outline is the coast
    lakes: list[Line]  # rings, likewise
    major_rivers: list[Line]  # such as the Yangtze and the Yellow River
    minor_rivers: list[Line]


@cache
def load_basemap() -> Basemap:
    """Load the shipped physical features. A map that shows them should show `BASEMAP_CREDIT`."""
    features = json.loads(lzma.decompress(BASEMAP_PATH.read_bytes()))["features"]
    return Basemap(**{feature["id"]: list(_iterate_lines(feature)) for feature in features})


def load_boundaries(path: Path) -> list[Line]:
    """Load every line and polygon ring of the GeoJSON file at `path`.

    Raises:
        UsageError: The file is unreadable, is larger than `MAX_BOUNDARY_BYTES`, is not GeoJSON in degrees, or has
            no line or polygon.
    """
    try:
        if path.stat().st_size > MAX_BOUNDARY_BYTES:
            raise ValueError(f"it is larger than {MAX_BOUNDARY_BYTES // 1_000_000} MB, so simplify it first")
        lines = list(_iterate_lines(json.loads(path.read_bytes())))
        if not lines:
            raise ValueError("it has no line or polygon")
    except (OSError, ValueError) as error:
        raise UsageError(f"The boundaries in {path} cannot be read: {error}.") from None
    except (KeyError, TypeError, RecursionError):
        raise UsageError(f"The boundaries in {path} cannot be read: it is not GeoJSON.") from None
    return lines


def _iterate_lines(item: Mapping[str, Any] | None) -> Iterator[Line]:
    """Yield the lines and rings of the GeoJSON collection, feature or geometry `item`. None is a null geometry."""
    if item is None:
        return
    if item["type"] in LINE_DEPTHS:
        lines = [item["coordinates"]]
        for _ in range(LINE_DEPTHS[item["type"]]):
            lines = [child for parent in lines for child in parent]
        yield from (_validate_line(line) for line in lines if line)
    elif item["type"] == "Feature":
        yield from _iterate_lines(item["geometry"])
    else:
        for child in item.get("features") or item.get("geometries") or ():
            yield from _iterate_lines(child)


def _validate_line(positions: list[list[float]]) -> Line:
    """Convert GeoJSON `positions` to a line, without altitudes. Raise `ValueError` unless they are in degrees."""
    line = [(float(longitude), float(latitude)) for longitude, latitude, *_ in positions]
    for longitude, latitude in line:
        if not (abs(longitude) <= 180 and abs(latitude) <= 90):
            raise ValueError(f"the position {longitude:g}, {latitude:g} is not a longitude and a latitude in degrees")
    return line
