"""`History`: everything that is known at an origin, which is all that a model may see.

`panel` holds the observations, `screening`, `quality` and `neighbours` remove faulty ones, `guidance` holds other
systems' forecasts, and `table_conversion` reads users' DataFrames. Nothing here imports the store.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from airq_core.clock import DAY, floor_hour, get_last_complete_day
from airq_core.domain.freshness import Freshness, LatestTimestamps
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import Place, infer_place
from airq_core.domain.variables import RUN_DELAY_HOURS, Resolution
from airq_core.errors import UsageError
from airq_core.history.guidance import Guidance
from airq_core.history.neighbours import NeighbourEvidence
from airq_core.history.panel import TIME_STEPS, Panel, aggregate_hourly_panel
from airq_core.history.screening import OFFICIAL_DAILY_SOURCES, build_panel_evidence, screen_panels
from airq_core.history.table_conversion import build_guidance, build_panel, parse_observations
from airq_core.tabular.dataframes import parse_table
from airq_core.tabular.schemas import EMISSION_COLUMNS, TimeLike, conform_to_schema, convert_time

__all__ = [
    "OFFICIAL_DAILY_SOURCES",
    "TIME_STEPS",
    "CitiesLike",
    "History",
    "Panel",
    "aggregate_hourly_panel",
    "build_panel_evidence",
    "list_city_names",
]

CitiesLike = str | int | Iterable[str | int]


def list_city_names(cities: CitiesLike) -> list[str]:
    """Return `cities`, which is one name or code or an iterable of them, as a list of strings."""
    if isinstance(cities, Iterable) and not isinstance(cities, str):
        return [str(city) for city in cities]
    return [str(cities)]


@dataclass(frozen=True)
class History:
    """Everything that is known at `end`, with flagged observations removed.

    Attributes:
        end: The origin. Nothing later is visible.
        hourly: The hours from the first observation to `end`. It is empty if there are none.
        daily: The days from the first observation to the last complete day, for the same cities as `hourly`. A day is
            aggregated from its hours unless a better source gives it.
        guidance: Weather, and other systems' forecasts of pollutants.
        emissions: Daily emissions, in the layout of `airq_core.tabular.schemas`.
        earlier_timestamps: By city, the times of the latest observations before the panels begin.
        places: By name, the stored places, which may have details that the built-in lists lack.
    """

    end: datetime
    hourly: Panel
    daily: Panel
    guidance: Guidance
    emissions: pd.DataFrame
    earlier_timestamps: Mapping[str, LatestTimestamps] = field(default_factory=dict)
    places: Mapping[str, Place] = field(default_factory=dict)

    @property
    def cities(self) -> tuple[str, ...]:
        return self.hourly.cities

    def get_panel(self, resolution: Resolution) -> Panel:
        return self.hourly if resolution == "hourly" else self.daily

    def get_place(self, name: str) -> Place:
        """Return the stored place `name`, or else one inferred from the built-in lists, with its parent's position."""
        return self.places.get(name) or infer_place(name).inherit_position()

    def find_cities(self, names: CitiesLike, *, allow_absent: bool = False) -> list[str]:
        """Return this history's names for `names`, which may be in any form, such as Beijing, without duplicates.

        A province is expanded to those of its cities that the history has.

        Raises:
            UsageError: If the history lacks a valid name, unless `allow_absent` is set.
            UnknownCityError: If a name is not valid.
        """
        city_indices = self.hourly.city_indices
        gazetteer = Gazetteer(stored=map(self.get_place, self.cities), with_data=self.cities)
        cities = []
        for name in list_city_names(names):
            matches = [name] if name in city_indices else gazetteer.resolve_names([name])
            present = [city for city in matches if city in city_indices]
            if not (present or allow_absent):
                raise UsageError(f"The history holds no observations of {matches[0] if len(matches) == 1 else name}.")
            cities += present or matches
        return list(dict.fromkeys(cities))

    def until(self, origin: TimeLike) -> Self:
        """Return the history as it was known at an earlier `origin`. The arrays are shared, so this is cheap."""
        origin = min(convert_time(origin), self.end)
        last_day = get_last_complete_day(origin)
        emissions = self.emissions
        return replace(
            self,
            end=origin,
            hourly=self.hourly.until(origin),
            daily=self.daily.until(last_day),
            guidance=self.guidance.until(origin),
            emissions=emissions[emissions["date"] <= last_day] if len(emissions) else emissions,
        )

    def get_freshness(self, city: str, origin: datetime, staleness_threshold: timedelta) -> Freshness:
        """Return how recent the observations of `city` were at `origin`. Flagged values do not count."""
        latest_hours = self.hourly.find_latest_times(city, origin)
        latest_days = self.daily.find_latest_times(city, get_last_complete_day(origin))
        timestamps = dict(self.earlier_timestamps.get(city, {}))
        timestamps |= {("hourly", pollutant): hour for pollutant, hour in latest_hours.items()}
        timestamps |= {("daily", pollutant): day + DAY for pollutant, day in latest_days.items()}
        return Freshness.from_timestamps(city, timestamps, origin, staleness_threshold)

    def count_observed_days(self, city: str, resolution: Resolution, within_days: int) -> int:
        """Count the days of data of `city` in the last `within_days` days. A step counts if it has any pollutant.

        At hourly `resolution`, every 24 such hours count as one day, whether or not they are consecutive.
        """
        steps_per_day = DAY // TIME_STEPS[resolution]
        last = self.end if resolution == "hourly" else get_last_complete_day(self.end)
        panel = self.get_panel(resolution)
        step_count = min(within_days * steps_per_day, max(panel.get_row_index(last) + 1, 0))
        window = panel.get_window(last, step_count, [city])
        return int(np.isfinite(window).any(axis=(1, 2)).sum()) // steps_per_day

    @classmethod
    def from_tables(
        cls,
        observations: pd.DataFrame,
        *,
        end: TimeLike | None = None,
        weather: pd.DataFrame | None = None,
        guidance: pd.DataFrame | None = None,
        emissions: pd.DataFrame | None = None,
        run_delay_hours: int = RUN_DELAY_HOURS,
    ) -> Self:
        """Build a history from DataFrames in the layouts of `airq_core.tabular.schemas`, without a database.

        Args:
            observations: Hourly or daily concentrations, or both.
            end: The origin. It defaults to the end of the latest observation.
            weather: Observed or forecast weather. A column `model` or `source` is optional.
            guidance: Other systems' forecasts of pollutants, with a column `model` or `source`.
            emissions: Daily emissions.
            run_delay_hours: A forecast that has `init_time` instead of `issued_at` is available this much later.

        Raises:
            UsageError: If a table is invalid.
        """
        table = parse_observations(observations)
        is_hourly = table["resolution"] == "hourly"
        if end is None:
            if table.empty:
                raise UsageError("The table holds no observations.")
            period_ends = table["observed_at"].where(is_hourly, table["observed_at"] + DAY)
            end = period_ends.max().to_pydatetime()
        end = convert_time(end)

        last_hour = floor_hour(end)
        last_day = get_last_complete_day(end)
        cities = tuple(sorted(table["city"].unique()))
        daily_rows = table[~is_hourly]
        is_official = daily_rows["source"].isin(OFFICIAL_DAILY_SOURCES)
        return cls.from_panels(
            last_hour,
            build_panel(table[is_hourly], "hourly", cities, last_hour),
            build_panel(daily_rows[is_official], "daily", cities, last_day),
            build_panel(daily_rows[~is_official], "daily", cities, last_day),
            guidance=build_guidance(weather, guidance, run_delay_hours),
            emissions=None if emissions is None or emissions.empty else parse_table(emissions, EMISSION_COLUMNS),
        )

    @classmethod
    def from_panels(
        cls,
        end: datetime,
        hours: Panel,
        official_days: Panel,
        other_days: Panel,
        *,
        guidance: Guidance | None = None,
        emissions: pd.DataFrame | None = None,
        earlier_timestamps: Mapping[str, LatestTimestamps] | None = None,
        evidence: NeighbourEvidence | None = None,
    ) -> Self:
        """Build a history from unscreened panels of the same cities, removing flagged values and merging the days.

        Args:
            end: The origin, at which the panels end.
            hours: Hourly observations. Its values are modified in place.
            official_days: Daily observations from OFFICIAL_DAILY_SOURCES, which outrank days aggregated from `hours`.
            other_days: Daily observations from other sources, which rank last.
            guidance: Weather and pollutant forecasts.
            emissions: Daily emissions.
            earlier_timestamps: By city, the times of the latest observations before the panels begin.
            evidence: The neighbours that the panels lack. Without it, quality flags use only the panels' places.
        """
        earlier_timestamps = earlier_timestamps or {}
        last_day = get_last_complete_day(end)
        hourly, daily = screen_panels(hours, official_days, other_days, last_day, earlier_timestamps, evidence)
        emissions = _get_empty_emissions() if emissions is None else conform_to_schema(emissions, EMISSION_COLUMNS)
        return cls(end, hourly, daily, guidance or Guidance(), emissions, earlier_timestamps).until(end)


@cache
def _get_empty_emissions() -> pd.DataFrame:
    """Return an empty table of emissions. It is cached, since pandas takes milliseconds to build one."""
    return conform_to_schema(None, EMISSION_COLUMNS)
