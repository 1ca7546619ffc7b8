"""Query issued forecasts. NumPy is imported only to decode arrays, so `airq status` and `airq forecast` stay quick."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from enum import StrEnum
from functools import cache, cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Row, Select, Text, bindparam, cast, func, select

from airq_core.clock import DAY, HOUR, floor_day, parse_time
from airq_core.domain.variables import MAX_FORECAST_AGE, PUBLISHED, Resolution
from airq_core.store.cities import build_city_id_subquery
from airq_core.store.forecast_codec import decode_forecast_without_numpy, decode_forecasts
from airq_core.store.schema.base import cities
from airq_core.store.schema.forecasts import issues, layouts, provenances

if TYPE_CHECKING:
    from airq_core.domain.episode import Finding
    from airq_core.domain.forecast import Forecast

STREAM_BATCH_SIZE = 200
MAX_INTEGER = 2**31 - 1  # of an INTEGER column in PostgreSQL


class IssueMode(StrEnum):
    """How an issue was made. Only LIVE and REPLAY are *on record*: used by pages, exports, scores and alerts."""

    LIVE = "live"
    REPLAY = "replay"  # made later, for an origin that had no live forecast
    RERUN = "rerun"  # made later, for an origin that had a live forecast
    MISDATED = "misdated"  # made while the server's clock was ahead


@dataclass(frozen=True)
class Issue:
    """One model's stored forecast for one city from one origin. Its values are decoded on first use."""

    id: int
    city: str
    model: str
    resolution: Resolution
    origin: datetime
    issued_at: datetime
    mode: str
    fallback: str | None
    details_json: str
    provenance_json: str | None  # the details that it shares with other issues
    packed: bytes
    first_lead: int
    last_lead: int
    columns: str  # the space-separated names of the columns in `packed`

    @property
    def leads(self) -> range:
        return range(self.first_lead, self.last_lead + 1)

    @property
    def is_on_record(self) -> bool:
        """Whether pages, exports, scores and alerts use it."""
        return self.mode in (IssueMode.LIVE, IssueMode.REPLAY)

    @property
    def live_time(self) -> datetime | None:
        """The time up to which a live issue read guidance, for `load_origin_guidance`. None for other modes."""
        return self.issued_at if self.mode == IssueMode.LIVE else None

    @property
    def effective_from(self) -> datetime:
        """The time from which it is the current forecast: when a live issue was issued, and otherwise its origin."""
        return max(self.issued_at, self.origin) if self.mode == IssueMode.LIVE else self.origin

    @cached_property
    def data_through(self) -> datetime:
        """The end of the last hour or day observed. It is before the origin if the feed had stopped."""
        newest_observation = self.details.get("newest_observation")
        return parse_time(newest_observation) if newest_observation else self.origin

    @cached_property
    def details(self) -> dict[str, Any]:
        """The details that were saved with it, such as the members' weights, including the shared ones."""
        return json.loads(self.provenance_json or "{}") | json.loads(self.details_json)

    @cached_property
    def forecast(self) -> "Forecast":
        """Its decoded values, with one origin and one city."""
        return stack_issues([self])

    def get_valid_time(self, lead: int) -> datetime:
        """Return the hour, or the start of the day, that `lead` forecasts."""
        return self.origin + lead * HOUR if self.resolution == "hourly" else floor_day(self.origin) + lead * DAY

    def decode_by_lead(self) -> dict[int, dict[str, float]]:
        """Decode the values without NumPy, by lead and then by column name. Missing values are omitted."""
        names = self.columns.split()
        columns = decode_forecast_without_numpy(self.packed, len(names), len(self.leads))
        return {
            lead: {name: value for name, value in zip(names, values, strict=True) if value is not None}
            for lead, values in zip(self.leads, zip(*columns, strict=True), strict=True)
        }


_COLUMNS_BY_FIELD: dict[str, Any] = {
    **dict(layouts.c.items()),
    **dict(issues.c.items()),
    "city": cities.c.name,
    "details_json": cast(issues.c.details, Text),
    "provenance_json": cast(provenances.c.details, Text),
}
# Each row has the fields of `Issue`, in order.
SELECT_ISSUES = select(*(_COLUMNS_BY_FIELD[field.name].label(field.name) for field in fields(Issue))).select_from(
    issues.join(cities)
    .join(layouts, layouts.c.id == issues.c.layout_id)
    .outerjoin(provenances, provenances.c.id == issues.c.provenance_id)
)
# Always true, but listing the models lets the index serve a range of origins.
ANY_MODEL = issues.c.model.in_(select(layouts.c.model).correlate(None))
_IS_ON_RECORD = issues.c.mode.in_([IssueMode.LIVE.value, IssueMode.REPLAY.value])

# A series is one city's issues of one model and resolution. It is ordered by origin, and within one origin by id.
_OLDEST_FIRST = (issues.c.origin, issues.c.id)
_NEWEST_FIRST = [column.desc() for column in _OLDEST_FIRST]
# These are built once, because pages run them many times, and building one takes longer than running it.
_SELECT_SERIES = SELECT_ISSUES.where(
    issues.c.city_id == build_city_id_subquery(bindparam("city")),
    issues.c.model == bindparam("model"),
    issues.c.resolution == bindparam("resolution"),
    issues.c.origin.between(bindparam("first"), bindparam("last")),
)
_SELECT_EARLIER = (
    _SELECT_SERIES.where(_IS_ON_RECORD, (issues.c.origin < bindparam("origin")) | (issues.c.id < bindparam("id")))
    .order_by(*_NEWEST_FIRST)
    .limit(bindparam("limit"))
)
_SELECT_NEXT = (
    _SELECT_SERIES.where(_IS_ON_RECORD, (issues.c.origin > bindparam("first")) | (issues.c.id > bindparam("id")))
    .order_by(*_OLDEST_FIRST)
    .limit(1)
)
_SELECT_BY_IDS = SELECT_ISSUES.where(issues.c.id.in_(bindparam("ids", expanding=True)))


def is_forecast_stale(issue: "Issue | Finding", now: datetime) -> bool:
    """Return whether the origin of `issue` is more than its resolution's MAX_FORECAST_AGE before `now`."""
    return now - issue.origin > MAX_FORECAST_AGE[issue.resolution]


def is_made_without_weather(issue: Issue) -> bool:
    """Return whether the `weather` entry in the details of `issue` is missing or empty."""
    return not issue.details.get("weather")


def stack_issues(issue_list: Sequence[Issue], leads: range | None = None) -> "Forecast":
    """Decode issues of one resolution into one forecast, with one origin for each issue and a city axis of length one.

    `leads` defaults to the range that covers every issue's leads. Values that an issue lacks are NaN.
    """
    from airq_core.domain.forecast import Forecast, parse_quantile_levels

    indices_by_layout = defaultdict(list)
    for index, issue in enumerate(issue_list):
        indices_by_layout[issue.leads, issue.columns].append(index)
    if not leads:
        lead_ranges = [issue_leads for issue_leads, _ in indices_by_layout]
        leads = range(min(span.start for span in lead_ranges), max(span.stop for span in lead_ranges))
    quantile_levels = parse_quantile_levels(name for _, columns in indices_by_layout for name in columns.split())
    origins = [issue.origin for issue in issue_list]
    forecast = Forecast.create_empty(issue_list[0].resolution, origins, [issue_list[0].city], leads, quantile_levels)
    for (issue_leads, columns), indices in indices_by_layout.items():
        names = columns.split()
        values = decode_forecasts([issue_list[index].packed for index in indices], len(names), len(issue_leads))
        forecast.fill_from_columns(dict(zip(names, values.swapaxes(0, 1), strict=True)), issue_leads, (indices, 0))
    return forecast


def preload_forecasts(issue_list: Iterable[Issue]) -> None:
    """Fill the cached `Issue.forecast` of each issue in batches, which is several times faster than one at a time."""
    issues_by_layout = defaultdict(list)
    for issue in issue_list:
        if "forecast" not in vars(issue):
            issues_by_layout[issue.resolution, issue.leads, issue.columns].append(issue)
    for batch in issues_by_layout.values():
        stacked = stack_issues(batch)
        for index, issue in enumerate(batch):
            vars(issue)["forecast"] = replace(stacked.select_single(index, 0), cities=(issue.city,))


def list_stored_models(connection: Connection) -> list[str]:
    """List every model that has ever issued a forecast, with `published` first."""
    names = dict.fromkeys(connection.scalars(select(layouts.c.model).order_by(layouts.c.id)))
    return sorted(names, key=lambda name: name != PUBLISHED)


def get_stored_lead_ranges(connection: Connection) -> dict[Resolution, range]:
    """Return the range from the first to the last lead that any model has issued, for each resolution with issues."""
    query = select(layouts.c.resolution, func.min(layouts.c.first_lead), func.max(layouts.c.last_lead))
    rows = connection.execute(query.group_by(layouts.c.resolution))
    return {resolution: range(first_lead, last_lead + 1) for resolution, first_lead, last_lead in rows}


def choose_replay_modes(
    connection: Connection, names: Sequence[str], resolution: Resolution, origin: datetime
) -> dict[str, IssueMode]:
    """Return each named city's mode for a replay: RERUN if a live forecast was current at `origin`, else REPLAY."""
    live_issues = select(issues.c.id).where(
        issues.c.city_id == cities.c.id,
        issues.c.model == PUBLISHED,
        issues.c.resolution == resolution,
        issues.c.origin.between(origin - MAX_FORECAST_AGE[resolution], origin),
        issues.c.mode == IssueMode.LIVE,
    )
    covered_names = connection.scalars(select(cities.c.name).where(cities.c.name.in_(names), live_issues.exists()))
    return dict.fromkeys(names, IssueMode.REPLAY) | dict.fromkeys(covered_names, IssueMode.RERUN)


def find_newest_issues(
    connection: Connection,
    resolution: Resolution,
    as_of: datetime,
    names: Sequence[str] | None = None,
    *,
    origin: datetime | None = None,
) -> dict[str, Issue]:
    """Return the published issue that was in effect at `as_of` (see `Issue.effective_from`), by city.

    `names` selects the cities, by default all. With `origin`, issues from later origins are ignored.
    """
    parameters = {
        "resolution": resolution,
        "as_of": as_of,
        "origin": min(origin or as_of, as_of),
        "names": list(names or ()),
    }
    query = _build_newest_query(filter_by_name=names is not None)
    return {row.city: Issue(*row) for row in connection.execute(query, parameters)}


def find_newest_issue(connection: Connection, city: str, resolution: Resolution, as_of: datetime) -> Issue | None:
    """Return the published issue of `city` that was in effect at `as_of`, if there was one."""
    return find_newest_issues(connection, resolution, as_of, [city]).get(city)


def find_last_published_issue(
    connection: Connection, city: str, resolution: Resolution, origin: datetime, replay: bool
) -> Issue | None:
    """Return what the last live run from `origin` published, or with `replay` the last replay, on record or not.

    A replay that repeats the live forecast stores nothing, so the live issue is then returned for it.
    """
    modes = [IssueMode.LIVE]
    if replay:
        modes.append(choose_replay_modes(connection, [city], resolution, origin)[city])
    live_last = issues.c.mode == IssueMode.LIVE
    query = _SELECT_SERIES.where(issues.c.mode.in_(modes)).order_by(live_last, issues.c.id.desc()).limit(1)
    row = connection.execute(query, _build_series_parameters(city, resolution, PUBLISHED, origin, origin)).first()
    return Issue(*row) if row else None


def find_issues(
    connection: Connection,
    city: str,
    resolution: Resolution,
    model: str = PUBLISHED,
    *,
    first: datetime | None = None,
    last: datetime | None = None,
    before: Issue | None = None,
    limit: int = MAX_INTEGER,
) -> list[Issue]:
    """Return up to `limit` issues on record with origins from `first` to `last` inclusive, newest first.

    With `before`, only those that precede that issue in order of origin and id are returned.
    """
    before_origin = before.origin if before else datetime.max
    before_id = before.id if before else MAX_INTEGER
    parameters = _build_series_parameters(city, resolution, model, first, min(last or before_origin, before_origin))
    parameters |= {"origin": before_origin, "id": before_id, "limit": limit}
    return [Issue(*row) for row in connection.execute(_SELECT_EARLIER, parameters)]


def find_previous_issue(connection: Connection, issue: Issue) -> Issue | None:
    """Return the issue on record that directly precedes `issue` for the same city, model and resolution."""
    previous_issues = find_issues(connection, issue.city, issue.resolution, issue.model, before=issue, limit=1)
    return previous_issues[0] if previous_issues else None


def find_next_issue(connection: Connection, issue: Issue) -> Issue | None:
    """Return the issue on record that directly follows `issue` for the same city, model and resolution."""
    parameters = _build_series_parameters(issue.city, issue.resolution, issue.model, issue.origin, None)
    row = connection.execute(_SELECT_NEXT, parameters | {"id": issue.id}).first()
    return Issue(*row) if row else None


def stream_issues(
    connection: Connection,
    city: str,
    resolution: Resolution,
    model: str,
    first: datetime | None = None,
    last: datetime | None = None,
    *,
    on_record: bool = True,
) -> Iterator[list[Issue]]:
    """Iterate over the issues with origins from `first` to `last` inclusive, in batches, oldest first.

    These are the issues on record, or with `on_record=False` only those that are not.
    """
    query = _SELECT_SERIES.where(_IS_ON_RECORD if on_record else ~_IS_ON_RECORD).order_by(*_OLDEST_FIRST)
    parameters = _build_series_parameters(city, resolution, model, first, last)
    result = connection.execute(query.execution_options(yield_per=STREAM_BATCH_SIZE), parameters)
    return ([Issue(*row) for row in rows] for rows in result.partitions())


def list_issue_keys(
    connection: Connection, city_ids: Sequence[int], resolution: Resolution, first: datetime, last: datetime
) -> Sequence[Row]:
    """List the `id`, `city_id`, `model` and `origin` of the issues on record from origins `first` to `last`, by id."""
    query = select(*issues.c["id", "city_id", "model", "origin"]).where(
        issues.c.city_id.in_(city_ids),
        ANY_MODEL,
        issues.c.resolution == resolution,
        issues.c.origin.between(first, last),
        _IS_ON_RECORD,
    )
    return sorted(connection.execute(query), key=itemgetter(0))


def load_stacked_issues(connection: Connection, issue_keys: Sequence[Row], leads: range) -> "Forecast":
    """Load the issues that `list_issue_keys` listed, of any cities, as one forecast with one origin for each."""
    issues_by_id = get_issues(connection, [key.id for key in issue_keys])
    return stack_issues([issues_by_id[key.id] for key in issue_keys], leads)


def get_issues(connection: Connection, ids: Collection[int]) -> dict[int, Issue]:
    """Return the issues with these `ids`, by id. Ids that are not stored are omitted."""
    return {row[0]: Issue(*row) for row in connection.execute(_SELECT_BY_IDS, {"ids": list(ids)}).all()}


def get_issue(connection: Connection, issue_id: int) -> Issue | None:
    return get_issues(connection, [issue_id]).get(issue_id)


@cache  # pages run it often, and building it takes longer than running it
def _build_newest_query(*, filter_by_name: bool) -> Select:
    """Build the query of `find_newest_issues`, for all cities or, with `filter_by_name`, for the parameter `names`."""
    is_issued_live = (issues.c.mode == IssueMode.LIVE) & (issues.c.issued_at <= bindparam("as_of"))
    effective_ids = select(issues.c.id).where(
        issues.c.city_id == cities.c.id,
        issues.c.model == PUBLISHED,
        issues.c.resolution == bindparam("resolution"),
        issues.c.origin <= bindparam("origin"),
        (issues.c.mode == IssueMode.REPLAY) | is_issued_live,
    )
    newest_id = effective_ids.order_by(*_NEWEST_FIRST).limit(1).correlate(cities)
    newest_ids = select(newest_id.scalar_subquery()).select_from(cities).correlate(None)
    if filter_by_name:
        newest_ids = newest_ids.where(cities.c.name.in_(bindparam("names", expanding=True)))
    return SELECT_ISSUES.where(issues.c.id.in_(newest_ids))


def _build_series_parameters(
    city: str, resolution: str, model: str, first: datetime | None, last: datetime | None
) -> dict[str, Any]:
    """Return the bound parameters of `_SELECT_SERIES`. A `first` or `last` origin of None leaves that end unbounded."""
    return {
        "city": city,
        "resolution": resolution,
        "model": model,
        "first": first or datetime.min,
        "last": last or datetime.max,
    }
