"""Load the frames that the map plays: every located city's past values, then its forecast, with wind and warnings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import isnan
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_app.web.charts import to_json_numbers
from airq_app.web.context import AppContext
from airq_app.web.page_translator import PageTranslator
from airq_app.web.timeline import PAST_DAY_COUNT
from airq_app.web.view import PageView
from airq_app.web.warning_days import WarningDays, load_warning_days
from airq_core.aqi.index import append_aqi, compute_sub_index, get_edition_for_timestamp
from airq_core.clock import DAY, floor_day, floor_hour
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.places import Place
from airq_core.domain.variables import LEADS, VARIABLES, WEATHER_VARIABLES, Resolution
from airq_core.history import TIME_STEPS, History
from airq_core.i18n.formatting import format_probability
from airq_core.store.cities import list_cities_with_data
from airq_core.store.guidance.records import load_guidance
from airq_core.store.history import load_history
from airq_core.store.issues import Issue, find_newest_issues, is_forecast_stale, preload_forecasts

FrameKind = Literal["observed", "now", "forecast"]
# The frames, in days from the view's date and in hours from its hour.
FRAME_LEADS: dict[Resolution, range] = {
    "daily": range(-PAST_DAY_COUNT, LEADS["daily"].stop),
    "hourly": range(-48, LEADS["hourly"].stop, 3),
}
WIND_INDICES = [WEATHER_VARIABLES.index("wind_speed"), WEATHER_VARIABLES.index("wind_direction")]


@dataclass(frozen=True)
class MapFrame:
    """One step of the map's slider. Every array is [city], with NaN for missing."""

    time: datetime
    resolution: Resolution
    kind: FrameKind
    observed: NDArray  # in a forecast frame, the outcome
    forecast: NDArray
    wind: NDArray  # [city, 2]: the speed in m/s, and the degrees that it blows from
    warning_ranks: NDArray  # 0 for none, and 1 to 3 for yellow to red
    dust_probabilities: NDArray  # NaN unless the dust rule fires


def build_map_data(
    _: PageTranslator,
    connection: Connection,
    context: AppContext,
    view: PageView,
    resolution: Resolution,
    variable: str,
) -> dict[str, Any]:
    """Build the JSON that `map.js` draws: `cities`, and the `frames` of `variable` that have any value."""
    places = _list_located_places(connection, context)
    names = [place.name for place in places]
    issues = find_newest_issues(connection, resolution, view.as_of, names)
    frames = _load_frames(connection, context, view, names, issues, resolution, variable) if names else []
    cities = [
        {
            "name": place.name,
            "label": _.format_place(place.name),
            "position": [place.longitude, place.latitude],
            "caution": _describe_caution(_, issues.get(place.name), view),
        }
        for place in places
    ]
    filled_frames = [frame for frame in frames if np.isfinite([frame.observed, frame.forecast]).any()]
    return {"cities": cities, "frames": [_serialize_frame(_, frame, variable) for frame in filled_frames]}


def _list_located_places(connection: Connection, context: AppContext) -> list[Place]:
    """List the stored and the watched places that have a position."""
    names = dict.fromkeys([*list_cities_with_data(connection), *context.list_watched_cities()])
    places = map(Place.inherit_position, map(context.get_gazetteer().get_place, names))
    return [place for place in places if place.position]


def _load_frames(
    connection: Connection,
    context: AppContext,
    view: PageView,
    names: Sequence[str],
    issues: Mapping[str, Issue],
    resolution: Resolution,
    variable: str,
) -> list[MapFrame]:
    """Load a frame for each of FRAME_LEADS. The newest hour is the frame "now", before today's forecast if daily."""
    current_hour = floor_hour(view.as_of)
    start = floor_day(current_hour) if resolution == "daily" else current_hour
    leads = FRAME_LEADS[resolution]
    times = [start + lead * TIME_STEPS[resolution] for lead in leads]
    end = min(view.observed_until, times[-1] + DAY)
    history = load_history(
        connection,
        end,
        (end - times[0]).days + 1,
        names,
        include_covariates=False,
        declared_places=context.get_gazetteer().declared,
    )
    observed = _get_observed(history, names, resolution, times[-1], leads[-1] - leads[0] + 1)[:: leads.step]
    forecast, dust_probabilities = _stack_forecasts(issues, names, times)
    weather = load_guidance(connection, names, times[0], view.as_of).weather
    winds = weather.get_values([view.as_of], names, leads, resolution)[0][..., WIND_INDICES].swapaxes(0, 1)
    warnings = load_warning_days(connection, context, issues) if resolution == "daily" else {}
    variable_index = VARIABLES.index(variable)
    no_values = np.full(len(names), np.nan)
    no_ranks = np.zeros(len(names), int)

    frames = []
    for index, (lead, time) in enumerate(zip(leads, times, strict=True)):
        if lead == 0:
            recent = _get_observed(history, names, "hourly", current_hour, context.settings.alerts.lost_after_hours + 1)
            newest = _select_newest_values(recent)[:, variable_index]
            wind = weather.get_values([view.as_of], names, [0], "hourly")[0, :, 0][:, WIND_INDICES]
            frames.append(MapFrame(current_hour, "hourly", "now", newest, no_values, wind, no_ranks, no_values))
        is_forecast = lead >= LEADS[resolution].start
        if is_forecast or lead < 0:
            frame = MapFrame(
                time=time,
                resolution=resolution,
                kind="forecast" if is_forecast else "observed",
                observed=observed[index, :, variable_index],
                forecast=forecast[index, :, variable_index] if is_forecast else no_values,
                wind=winds[index],
                warning_ranks=_get_warning_ranks(warnings, names, time),
                dust_probabilities=dust_probabilities[index] if is_forecast else no_values,
            )
            frames.append(frame)
    return frames


def _get_observed(
    history: History, names: Sequence[str], resolution: Resolution, last: datetime, length: int
) -> NDArray:
    """Return the pollutants and the AQI of the `length` steps up to `last`, as [time, city, variable]."""
    panel = history.get_panel(resolution)
    editions = get_edition_for_timestamp(panel.get_window_times(last, length), resolution)
    return append_aqi(panel.get_marked_window(last, length, names), resolution, editions[:, None])


def _select_newest_values(values: NDArray) -> NDArray:
    """Return, from [time, city, variable] `values`, each city's last row that has any pollutant."""
    has_value = np.isfinite(values[..., :AQI_INDEX]).any(axis=-1)
    newest_indices = len(values) - 1 - has_value[::-1].argmax(axis=0)
    return values[newest_indices, np.arange(values.shape[1])]


def _stack_forecasts(
    issues: Mapping[str, Issue], names: Sequence[str], times: Sequence[datetime]
) -> tuple[NDArray, NDArray]:
    """Return the forecasts for `times` as [time, city, variable], and the [time, city] chances of dust alerts."""
    preload_forecasts(issues.values())
    values = np.full((len(times), len(names), len(VARIABLES)), np.nan)
    dust_probabilities = np.full(values.shape[:2], np.nan)
    frame_times = np.array(times, "datetime64[s]")
    for city_index, name in enumerate(names):
        if name in issues:
            forecast = issues[name].forecast
            frame_indices, lead_indices = np.nonzero(frame_times[:, None] == forecast.valid_at[0])
            values[frame_indices, city_index] = forecast.value[0, 0, lead_indices]
            alerted_probabilities = np.where(forecast.dust_alerts > 0, forecast.dust, np.nan)
            dust_probabilities[frame_indices, city_index] = alerted_probabilities[0, 0, lead_indices]
    return values, dust_probabilities


def _get_warning_ranks(warnings: Mapping[str, WarningDays], names: Sequence[str], day: datetime) -> NDArray:
    """Return the [city] rank of each warning colour on `day`, or 0."""
    return np.array([warnings[name][day].rank if day in warnings.get(name, ()) else 0 for name in names])


def _describe_caution(_: PageTranslator, issue: Issue | None, view: PageView) -> str:
    """Say that `issue` is stale or a fallback. Return "" for a usual forecast, or for none."""
    if issue and is_forecast_stale(issue, view.as_of):
        return _("Old forecast")
    return _("Fallback") if issue and issue.fallback else ""


def _serialize_frame(_: PageTranslator, frame: MapFrame, variable: str) -> dict[str, Any]:
    """Convert `frame` to JSON. A forecast frame that has any observation becomes an outcome, which shows those."""
    is_outcome = frame.kind == "forecast" and np.isfinite(frame.observed).any()
    values = frame.forecast if frame.kind == "forecast" and not is_outcome else frame.observed
    edition = get_edition_for_timestamp(np.datetime64(frame.time), frame.resolution)
    indices = values if variable == "aqi" else compute_sub_index(variable, values, frame.resolution, edition)
    date_label = _.format_date(frame.time)
    weekday = _.format_weekday(frame.time)
    clock_label = f" {frame.time:%H:%M}" if frame.resolution == "hourly" else ""
    return {
        "time": frame.time.isoformat(timespec="minutes"),
        "resolution": frame.resolution,
        "kind": "outcome" if is_outcome else frame.kind,
        "label": f"{weekday} {date_label}{clock_label}",
        "weekday": weekday,
        "values": _to_json_integers(values),
        "indices": _to_json_integers(indices),
        "forecasts": _to_json_integers(frame.forecast) if is_outcome else None,
        "speeds": to_json_numbers(frame.wind[:, 0], decimals=1),
        "directions": _to_json_integers(frame.wind[:, 1]),
        "warnings": frame.warning_ranks.tolist(),
        "dust": [None if isnan(value) else format_probability(value) for value in frame.dust_probabilities.tolist()],
    }


def _to_json_integers(values: NDArray) -> list[int | None]:
    """Round `values` to integers, and replace NaN by None."""
    return [None if value is None else int(value) for value in to_json_numbers(values, decimals=0)]
