"""Test the shipped base map against known geography, and the reading of a user's boundaries."""

import json
from math import dist

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path

from airq_core.domain.basemap import load_basemap, load_boundaries
from airq_core.errors import UsageError

POSITIONS = st.tuples(st.floats(-180, 180), st.floats(-90, 90))


def is_inside(rings, position):
    return sum(Path(ring).contains_point(position) for ring in rings) % 2 == 1


def test_base_map_has_land_sea_lakes_and_rivers_where_they_are():
    basemap = load_basemap()
    beijing, bohai_sea, lake_tai, wuhan = (116.4, 39.9), (119.5, 38.7), (120.2, 31.2), (114.3, 30.55)

    assert is_inside(basemap.land, beijing)
    assert not is_inside(basemap.land, bohai_sea)
    assert is_inside(basemap.lakes, lake_tai)
    assert min(dist(vertex, wuhan) for river in basemap.major_rivers for vertex in river) < 0.2


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.lists(POSITIONS, min_size=1, max_size=4), min_size=1, max_size=3))
def test_every_geometry_type_gives_same_lines(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "boundaries.json"
    point = {"type": "Point", "coordinates": [0, 0]}
    for geometries in (
        [{"type": "LineString", "coordinates": line} for line in lines],
        [{"type": "Polygon", "coordinates": lines}, None, point],
        [{"type": "MultiPolygon", "coordinates": [[line] for line in lines]}],
    ):
        features = [{"type": "Feature", "geometry": geometry} for geometry in geometries]
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))

        assert load_boundaries(path) == lines


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<kml>", "Expecting value"),
        ("[1]", "not GeoJSON"),
        ('{"type": "FeatureCollection", "features": []}', "no line or polygon"),
        ('{"type": "LineString", "coordinates": [[500000, 4400000]]}', "500000, 4.4e.06 is not a longitude"),
    ],
)
def test_invalid_boundaries_name_the_cause(tmp_path, text, expected):
    (tmp_path / "boundaries.json").write_text(text)

    with pytest.raises(UsageError, match=expected):
        load_boundaries(tmp_path / "boundaries.json")
