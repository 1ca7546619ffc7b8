"""The Plotly trace that the reports share."""

from collections.abc import Sequence

from numpy.typing import NDArray

from airq_app.web.charts import PlotlyJson, to_json_numbers


def build_point_trace(x: Sequence[str], bounds: NDArray, name: str, colour: str = "accent") -> PlotlyJson:
    """Build markers with error bars from `bounds` [point, 3]: the low end, the centre and the high end.

    `colour` names a variable of the style sheet.
    """
    low, centre, high = bounds.T
    error_bars = {"array": to_json_numbers(high - centre), "arrayminus": to_json_numbers(centre - low)}
    return {
        "x": list(x),
        "y": to_json_numbers(centre),
        "name": name,
        "mode": "markers",
        "marker": {"color": f"var(--{colour})", "size": 9},
        "error_y": error_bars | {"color": f"var(--{colour})", "thickness": 1.6},
    }
