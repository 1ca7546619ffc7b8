"""The user's options for reading files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.variables import RUN_DELAY_HOURS
from airq_core.tabular.column_flags import to_shell_safe
from airq_core.tabular.numbers import DecimalMark
from airq_core.tabular.time_text import DateOrder

CoUnit = Literal["mg", "ug"]


@dataclass(frozen=True)
class ImportOptions:
    """Options that resolve what a file leaves ambiguous. Most are flags of `airq import`."""

    city: str | None = None
    date_order: DateOrder | None = None
    co_unit: CoUnit | None = None
    decimal: DecimalMark | None = None
    places: Gazetteer = field(default_factory=Gazetteer)
    columns: Mapping[str, str] = field(default_factory=dict)  # from `--column`: heading to meaning
    audited: bool = False
    issue_hour: int | None = None  # of forecasts that give only the date of their issue
    run_delay_hours: int = RUN_DELAY_HOURS  # from a run's nominal start until its output is available
    source: str | None = None  # the name under which gridded forecasts are stored, in place of their format's
    now: datetime = datetime.max  # the latest possible issue time of any forecast in a file
    matched_columns: dict[str, str] = field(default_factory=dict)  # the items of `columns` seen in a file so far

    def map_heading(self, heading: str) -> str:
        """Return the meaning that `columns` assigns to `heading` and record the match, or else return `heading`."""
        for user_heading, meaning in self.columns.items():
            if to_shell_safe(user_heading).lower() == to_shell_safe(heading).lower():
                self.matched_columns[user_heading] = meaning
                return meaning
        return heading

    def get_original_heading(self, heading: str) -> str:
        """Return the heading that `map_heading` replaced with `heading`, or `heading` itself if none was replaced."""
        for user_heading, meaning in reversed(self.matched_columns.items()):
            if meaning == heading:
                return user_heading
        return heading
