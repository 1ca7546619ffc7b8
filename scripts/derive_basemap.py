"""Derive `basemap.geojson.xz` from Natural Earth's 1:10m physical shapefiles.

pip install pyshp shapely
python scripts/derive_basemap.py DIRECTORY

DIRECTORY holds ne_10m_land, ne_10m_lakes and ne_10m_rivers_lake_centerlines, from naturalearthdata.com or from
conda-forge's package cartopy_offlinedata.
"""

import json
import lzma
import sys
from pathlib import Path
from typing import Any

import shapefile
import shapely
from shapely.geometry import mapping, shape

from airq_core.domain.basemap import BASEMAP_BOUNDS, BASEMAP_PATH

# Features that touch this box keep more detail, because maps zoom in on them.
DETAILED_BOUNDS = (80, 17, 132, 50)
# In degrees, inside and outside DETAILED_BOUNDS.
DETAILED_TOLERANCE = 0.015
COARSE_TOLERANCE = 0.08
GRID_SIZE = 0.01
# A polygon is kept if its area is at least that of a square whose side is this many tolerances.
MIN_SIDE_TOLERANCES = 3
# Natural Earth's `scalerank` is lower for larger rivers.
MAJOR_RIVER_RANKS = range(5)
MINOR_RIVER_RANKS = range(5, 9)


def read_geometries(path: Path, ranks: range | None = None) -> list[Any]:
    """Read the shapefile at `path` as single-part geometries within BASEMAP_BOUNDS, of `ranks` if they are given."""
    geometries = []
    with shapefile.Reader(path, encodingErrors="replace") as reader:
        for entry in reader.iterShapeRecords():
            if entry.shape.points and (ranks is None or entry.record["scalerank"] in ranks):
                clipped = shapely.clip_by_rect(shape(entry.shape), *BASEMAP_BOUNDS)
                geometries.extend(shapely.get_parts(clipped))
    return geometries


def simplify_layer(geometries: list[Any]) -> Any:
    """Simplify `geometries`, drop the smallest polygons, and round the coordinates to GRID_SIZE."""
    detailed_box = shapely.box(*DETAILED_BOUNDS)
    simplified = []
    for geometry in geometries:
        tolerance = DETAILED_TOLERANCE if geometry.intersects(detailed_box) else COARSE_TOLERANCE
        if geometry.geom_type == "LineString" or geometry.area >= (MIN_SIDE_TOLERANCES * tolerance) ** 2:
            simplified.append(geometry.simplify(tolerance))
    return shapely.set_precision(shapely.GeometryCollection(simplified), GRID_SIZE, mode="pointwise")


def write_basemap(directory: Path) -> None:
    """Write BASEMAP_PATH from the shapefiles in `directory`, with one feature for each field of `Basemap`."""
    rivers_path = directory / "ne_10m_rivers_lake_centerlines.shp"
    layers = {
        "land": read_geometries(directory / "ne_10m_land.shp"),
        "lakes": read_geometries(directory / "ne_10m_lakes.shp"),
        "major_rivers": read_geometries(rivers_path, MAJOR_RIVER_RANKS),
        "minor_rivers": read_geometries(rivers_path, MINOR_RIVER_RANKS),
    }
    features = [
        {"type": "Feature", "id": name, "properties": {}, "geometry": mapping(simplify_layer(geometries))}
        for name, geometries in layers.items()
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":"))
    BASEMAP_PATH.write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    write_basemap(Path(sys.argv[1]))
