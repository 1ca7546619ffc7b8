"""Run a scenario from each city's issue, and set it beside that issue."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from sqlalchemy import Connection

from airq_core.clock import DAY, floor_day
from airq_core.domain.forecast import Forecast
from airq_core.domain.scenario import Scenario
from airq_core.domain.variables import LEADS, THRESHOLDS
from airq_core.forecasting.region_outlook import RegionOutlook
from airq_core.forecasting.scenarios import ScenarioStart, run_scenario
from airq_core.i18n.formatting import format_month_day
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.root import Settings
from airq_core.store.explanations import load_last_batch_ids
from airq_core.store.issues import Issue, preload_forecasts

CAUTION = Message("scenario.caution")
HEAVY_AQI = THRESHOLDS[-1]


@dataclass(frozen=True)
class ScenarioComparison:
    """A city's or a region's daily forecast, as issued and under a scenario."""

    scenario: Scenario
    cities: Sequence[str]
    days: Sequence[datetime]
    issued: RegionOutlook
    altered: RegionOutlook

    @property
    def sentence(self) -> Message:
        """How the scenario moves the peak, and how many days of heavy pollution it gives."""
        changes = self.scenario.describe_changes()
        outlooks = (self.altered, self.issued)
        if any(np.isnan(outlook.aqi).all() for outlook in outlooks):
            return Message("scenario.no_aqi")
        peak, issued_peak = (self._describe_peak(outlook) for outlook in outlooks)
        count, issued_count = (int((outlook.aqi > HEAVY_AQI).sum()) for outlook in outlooks)
        if len(self.cities) == 1:
            peaks = Message("scenario.city_peak", changes=changes, peak=peak, issued_peak=issued_peak)
            counts = Message("scenario.heavy_days", limit=HEAVY_AQI, count=count, issued_count=issued_count)
        else:
            peaks = Message("scenario.region_peak", changes=changes, peak=peak, issued_peak=issued_peak)
            counts = Message("scenario.heavy_city_days", limit=HEAVY_AQI, count=count, issued_count=issued_count)
        return join_sentences(peaks, counts if count or issued_count else None)

    def _describe_peak(self, outlook: RegionOutlook) -> Message:
        """Give the highest mean AQI of `outlook`, and its day."""
        index = int(np.nanargmax(outlook.mean_aqi))
        return Message("scenario.peak", aqi=int(outlook.mean_aqi[index]), day=format_month_day(self.days[index]))


def group_cities_by_start(connection: Connection, issues: Sequence[Issue]) -> dict[ScenarioStart, list[str]]:
    """Group the cities of published `issues` by the run that made them, so that only the scenario differs from it."""
    last_batch_ids = load_last_batch_ids(connection, issues)
    cities_by_start = defaultdict(list)
    for issue in issues:
        start = ScenarioStart(issue.resolution, issue.origin, issue.live_time, last_batch_ids.get(issue.id))
        cities_by_start[start].append(issue.city)
    return cities_by_start


def rerun_issues(
    connection: Connection, settings: Settings, issues: Sequence[Issue], scenario: Scenario
) -> list[Forecast]:
    """Return the single-city forecast that each of the published `issues` would have been under `scenario`."""
    forecasts: dict[str, Forecast] = {}
    for start, cities in group_cities_by_start(connection, issues).items():
        forecast = run_scenario(connection, settings, cities, start, scenario)
        forecasts |= {city: forecast.select_single(0, index) for index, city in enumerate(cities)}
    return [forecasts[issue.city] for issue in issues]


def compare_scenario(
    connection: Connection, settings: Settings, issues: Sequence[Issue], scenario: Scenario
) -> ScenarioComparison:
    """Run `scenario` for one or more published daily `issues`, one for each city. Raises as `run_scenario` does."""
    first_day = floor_day(max(issue.origin for issue in issues))
    preload_forecasts(issues)
    return ScenarioComparison(
        scenario=scenario,
        cities=[issue.city for issue in issues],
        days=[first_day + lead * DAY for lead in LEADS["daily"]],
        issued=RegionOutlook.from_forecasts([issue.forecast for issue in issues], first_day),
        altered=RegionOutlook.from_forecasts(rerun_issues(connection, settings, issues, scenario), first_day),
    )
