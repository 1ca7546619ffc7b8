"""Draw the letter's map as a PNG image.

Cities are labelled by their numbers in the letter's table, because a server may have no Chinese font.
"""

from collections.abc import Sequence
from io import BytesIO
from math import cos, radians
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from airq_core.aqi.levels import LEVELS
from airq_core.domain.basemap import BASEMAP_CREDIT, Line, load_basemap

FIGURE_SIZE_INCHES = (6, 4.4)
DOTS_PER_INCH = 180
MIN_SPAN_DEGREES = 3
MARGIN_FRACTION = 0.12
MAX_LARGE_MARKERS = 40
WATER_COLOUR = "#CFE3F3"
SHORE_COLOUR = "#7FA8C9"
LAND_COLOUR = "#F7F6F1"


class MapMarker(NamedTuple):
    number: int
    position: tuple[float, float]  # latitude and longitude
    level: int
    is_advised: bool


def draw_letter_map(markers: Sequence[MapMarker], boundaries: Sequence[Line]) -> bytes:
    """Draw one or more `markers` over the coast, rivers and lakes, and the user's `boundaries`. Return PNG bytes."""
    figure = Figure(figsize=FIGURE_SIZE_INCHES, dpi=DOTS_PER_INCH)
    axes = figure.add_axes((0.075, 0.06, 0.915, 0.93), facecolor=WATER_COLOUR)
    basemap = load_basemap()
    axes.add_collection(PolyCollection(basemap.land, facecolor=LAND_COLOUR, edgecolor=SHORE_COLOUR, linewidth=0.6))
    axes.add_collection(PolyCollection(basemap.lakes, facecolor=WATER_COLOUR, edgecolor=SHORE_COLOUR, linewidth=0.4))
    axes.add_collection(LineCollection(basemap.major_rivers, color=SHORE_COLOUR, linewidth=0.9))
    axes.add_collection(LineCollection(basemap.minor_rivers, color=SHORE_COLOUR, linewidth=0.4))
    axes.add_collection(LineCollection(boundaries, color="#888888", linewidth=0.6))
    _fit_view(axes, markers)

    font_size = 9 if len(markers) <= MAX_LARGE_MARKERS else 4
    for marker in sorted(markers, key=lambda marker: marker.level):
        latitude, longitude = marker.position
        level = LEVELS[marker.level - 1]
        if marker.is_advised:
            axes.plot(longitude, latitude, "o", markersize=2.7 * font_size, mfc="white", mec="black", mew=font_size / 6)
        axes.plot(longitude, latitude, "o", markersize=2 * font_size, mfc=level.colour, mec="#777777", mew=0.5)
        label = str(marker.number)
        axes.text(longitude, latitude, label, ha="center", va="center_baseline", c=level.text_colour, size=font_size)
    axes.text(0.99, 0.01, BASEMAP_CREDIT, transform=axes.transAxes, ha="right", va="bottom", size=6, color="#666666")

    output = BytesIO()
    figure.savefig(output, format="png")
    return output.getvalue()


def _fit_view(axes: Axes, markers: Sequence[MapMarker]) -> None:
    """Set the limits of `axes` to an equirectangular view of all `markers`, and label its degrees."""
    positions = np.array([marker.position for marker in markers])
    latitude, longitude = (positions.min(axis=0) + positions.max(axis=0)) / 2
    latitude_span, longitude_span = np.ptp(positions, axis=0)
    width, height = np.asarray(axes.get_position().size) * FIGURE_SIZE_INCHES
    span_ratio = width / height / cos(radians(latitude))  # degrees of longitude across, per degree of latitude
    half_height = max(latitude_span, longitude_span / span_ratio, MIN_SPAN_DEGREES) * (0.5 + MARGIN_FRACTION)
    axes.set_xlim(longitude - half_height * span_ratio, longitude + half_height * span_ratio)
    axes.set_ylim(latitude - half_height, latitude + half_height)
    axes.xaxis.set_major_formatter("{x:g}°E")
    axes.yaxis.set_major_formatter("{x:g}°N")
    axes.tick_params(labelsize=7, length=2)
