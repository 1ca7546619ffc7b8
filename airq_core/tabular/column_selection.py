"""Selection among several columns that hold the same variable, such as `O3` and `O3_8h`."""

import re
from collections.abc import Sequence

from airq_core.domain.variables import POLLUTANTS
from airq_core.tabular.headings import Column

# The acceptable values of `Column.span`, in order of preference.
_POLLUTANT_SPANS = {"hourly": ("1", "", "mean"), "daily": ("24", "", "mean"), None: ("", "mean")}
_DAILY_OZONE_SPANS = ("8 24", "8", "")  # daily ozone is the highest 8-hour mean
_NON_POLLUTANT_SPANS = ("", "24", "mean")


def select_best_columns(
    columns: Sequence[Column], variable: str, resolution: str | None, is_forecast: bool = False
) -> list[int]:
    """Return the indices of the best-ranked columns for `variable`: none if no column fits, and several if they tie.

    Args:
        columns: The table's parsed headings.
        variable: A name in `spellings.MEASURES`.
        resolution: "hourly", "daily", or None if unknown. Columns averaged over other periods are excluded.
        is_forecast: Whether the table is a forecast. Columns whose headings state the opposite are excluded.
    """
    spans = _get_acceptable_spans(variable, resolution)
    ranks = {
        index: _rank_column(column, spans, is_forecast)
        for index, column in enumerate(columns)
        if column.meaning == variable and column.span in spans and column.is_forecast in (None, is_forecast)
    }
    best_rank = min(ranks.values(), default=None)
    return [index for index, rank in ranks.items() if rank == best_rank]


def _get_acceptable_spans(variable: str, resolution: str | None) -> tuple[str, ...]:
    """Return the averaging periods that may represent `variable` at `resolution`, in order of preference."""
    if variable not in POLLUTANTS:
        return _NON_POLLUTANT_SPANS
    if variable == "o3" and resolution == "daily":
        return _DAILY_OZONE_SPANS
    return _POLLUTANT_SPANS[resolution]


def _rank_column(column: Column, spans: tuple[str, ...], is_forecast: bool) -> tuple[int, bool, bool, bool]:
    """Return a sort key, lowest first: by averaging period, forecast marker, then reference state and audit status."""
    # The standard reports PM at ambient conditions (实况), and gases at the reference state (参比).
    if str(column.meaning).startswith("pm"):
        preferred_words = "实况"
        penalized_words = "标况"
    else:
        preferred_words = "参比|10分钟"
        penalized_words = "实况|瞬时|rain|雨"  # rain is only part of precipitation
    lacks_forecast_marker = is_forecast and not column.is_forecast
    is_penalized = bool(re.search(f"{penalized_words}|原始|审核前", column.heading.lower()))
    is_preferred = bool(re.search(f"{preferred_words}|审核", column.heading))
    return spans.index(column.span), lacks_forecast_marker, is_penalized, not is_preferred
