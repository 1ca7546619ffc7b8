"""Load the weather and the upwind observations that explain the dispersion conditions of daily issues."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import compress

import numpy as np
from sqlalchemy import Connection

from airq_core.aqi.pollution_kind import classify_pollution
from airq_core.clock import DAY, floor_day
from airq_core.domain.contributions import Contributions
from airq_core.domain.dispersion import Dispersion
from airq_core.history.dispersion import UPWIND_RANGE_KM, ForecastSignals, explain_dispersion
from airq_core.numerics.distances import compute_offsets_km
from airq_core.store.cities import list_cities_with_data, load_located_places
from airq_core.store.explanations import load_contributions, load_last_batch_ids
from airq_core.store.history import load_history, load_origin_guidance
from airq_core.store.issues import Issue, stack_issues


def load_dispersion(connection: Connection, issues: Iterable[Issue]) -> dict[str, dict[datetime, Dispersion]]:
    """Return the dispersion conditions by city and forecast day, from the data available to each city's issue.

    Days without weather guidance are omitted. `issues` should hold at most one issue for each city.
    """
    issues = list(issues)
    contributions = load_contributions(connection, issues)
    last_batch_ids = load_last_batch_ids(connection, issues)
    issues_by_run = defaultdict(list)
    for issue in issues:
        issues_by_run[issue.origin, issue.leads, issue.live_time, last_batch_ids.get(issue.id)].append(issue)
    dispersion_by_city: dict[str, dict[datetime, Dispersion]] = {issue.city: {} for issue in issues}
    for (origin, leads, live_time, last_batch_id), run_issues in issues_by_run.items():
        cities = [issue.city for issue in run_issues]
        guidance = load_origin_guidance(connection, cities, floor_day(origin) - DAY, origin, live_time, last_batch_id)
        if guidance.weather.list_fields():
            region = _add_nearby_cities(connection, cities)
            history = load_history(connection, origin, 1, region, include_covariates=False, hourly_days=2)
            signals = _extract_signals(run_issues, contributions)
            dispersion_by_city |= explain_dispersion(
                replace(history, guidance=guidance), origin, cities, leads, signals
            )
    return dispersion_by_city


def _extract_signals(issues: Sequence[Issue], contributions: Mapping[int, Contributions]) -> ForecastSignals:
    """Return the signals of `issues`, which have the same leads. `contributions` is by issue ID."""
    is_ozone_day = classify_pollution(stack_issues(issues))[:, 0] == "ozone"
    weather_effect = np.zeros(is_ozone_day.shape, int)
    for index, issue in enumerate(issues):
        if issue.id in contributions:
            weather_effect[index] = contributions[issue.id].list_weather_effects()
    return ForecastSignals(is_ozone_day, weather_effect)


def _add_nearby_cities(connection: Connection, cities: list[str]) -> list[str]:
    """Return `cities`, followed by every city with data within the maximum upwind distance of one, so names repeat."""
    places = load_located_places(connection, [*cities, *list_cities_with_data(connection)])
    positions = np.array([place.position or (np.nan, np.nan) for place in places.values()])
    distances_km = np.hypot(*compute_offsets_km(positions[: len(cities)], positions))  # [city, place]
    is_nearby = (distances_km <= UPWIND_RANGE_KM[1]).any(axis=0)
    return [*cities, *compress(places, is_nearby)]
