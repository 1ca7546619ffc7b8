"""Load the bulletin of a city or a group, at its current version or at an earlier one."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from statistics import median_low
from typing import Self

from sqlalchemy import Connection

from airq_core.alerts.amendments import FindingComparison, compare_amended_findings
from airq_core.aqi.dust import PM10_INDEX, PM25_INDEX
from airq_core.aqi.filing_range import LAST_FILED_LEAD
from airq_core.bulletin.days import CityForecast, FiledDay
from airq_core.bulletin.ozone import OZONE_INDEX, HourRange, load_ozone_peak_hours
from airq_core.clock import DAY, floor_day
from airq_core.domain.dispersion import Dispersion
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.variables import PUBLISHED
from airq_core.errors import UsageError
from airq_core.forecasting.issue_values import extract_issued_days, has_issue_ended
from airq_core.i18n.messages import Message
from airq_core.settings.alerts import AlertSettings
from airq_core.store.amendments import (
    Amendment,
    Paragraph,
    find_amendments,
    find_paragraphs,
    get_effective_amendments,
    get_last_edit_ids,
)
from airq_core.store.dispersion import load_dispersion
from airq_core.store.issues import Issue, find_newest_issues, get_issues, is_forecast_stale, preload_forecasts

PARAGRAPH_LOOKBACK = 2 * DAY
_VERSION_PATTERN = re.compile(r"(20[0-9]{12})-([0-9]{1,9})-([0-9]{1,9})((?:-[0-9]{1,9})+)")
_TIMESTAMP_FORMAT = "%Y%m%d%H%M%S"


@dataclass(frozen=True)
class BulletinVersion:
    """The time and the IDs that determine a bulletin's content.

    Stored rows are never edited, so a version always loads the same bulletin.

    >>> str(BulletinVersion.from_string("20231227084000-12-0-301-305"))
    '20231227084000-12-0-301-305'
    """

    as_of: datetime
    last_amendment_id: int
    last_paragraph_id: int
    issue_ids: tuple[int, ...]

    @classmethod
    def load_current(cls, connection: Connection, name: str, cities: Sequence[str], now: datetime) -> Self:
        """Load the version that is current at `now` for the bulletin `name`, which covers `cities`."""
        issues = find_newest_issues(connection, "daily", now, cities)
        issue_ids = sorted(issue.id for issue in issues.values())
        last_amendment_id, last_paragraph_id = get_last_edit_ids(connection, name, cities, now)
        return cls(now, last_amendment_id, last_paragraph_id, tuple(issue_ids))

    @classmethod
    def from_string(cls, text: str) -> Self:
        """Parse the output of `str(version)`. Raise `ValueError` for any other `text`."""
        match = _VERSION_PATTERN.fullmatch(text)
        if not match:
            raise ValueError(Message("bulletin.invalid_version"))
        timestamp, amendment_id, paragraph_id, joined_issue_ids = match.groups()
        issue_ids = tuple(map(int, joined_issue_ids.removeprefix("-").split("-")))
        return cls(datetime.strptime(timestamp, _TIMESTAMP_FORMAT), int(amendment_id), int(paragraph_id), issue_ids)

    def __str__(self) -> str:
        timestamp = self.as_of.strftime(_TIMESTAMP_FORMAT)
        return "-".join(map(str, [timestamp, self.last_amendment_id, self.last_paragraph_id, *self.issue_ids]))

    def has_same_content(self, other: "BulletinVersion") -> bool:
        """Return whether both versions have the same IDs and date. The date matters, as a day drops out at midnight."""
        return replace(self, as_of=floor_day(self.as_of)) == replace(other, as_of=floor_day(other.as_of))


@dataclass(frozen=True)
class Bulletin:
    """The daily forecasts of a city or a group at one version, with the forecasters' amendments applied."""

    name: str  # of the city, province or group
    cities: Sequence[str]
    version: BulletinVersion
    is_past: bool  # a past bulletin includes elapsed days and is read-only
    forecasts: dict[str, CityForecast]  # by city, for the cities that have a daily forecast
    amendment_log: list[Amendment]  # oldest first
    paragraphs: list[Paragraph]  # for origins within PARAGRAPH_LOOKBACK of the newest origin

    @property
    def is_regional(self) -> bool:
        """Whether the bulletin is for a province or a group rather than one city."""
        return list(self.cities) != [self.name]

    @property
    def issues(self) -> list[Issue]:
        """The daily issue of each city that has a forecast."""
        return [forecast.issue for forecast in self.forecasts.values()]

    @cached_property
    def newest_issue(self) -> Issue:
        """The issue with the latest origin. Ties go to the one with the latest observations."""
        return max(self.issues, key=lambda issue: (issue.origin, issue.data_through))

    @property
    def file_label(self) -> str:
        """The name and the newest origin, as the names of downloads give them."""
        return f"{self.name}-{self.newest_issue.origin:%Y%m%d-%H%M}"

    @property
    def dates(self) -> list[datetime]:
        """The sorted dates that are filed for at least one city."""
        return sorted({day for forecast in self.forecasts.values() for day in forecast.days})

    def get_filed_day(self, city: str, day: datetime) -> FiledDay | None:
        """Return the grid cell of `city` and `day`, or None if it has no forecast."""
        return self.forecasts[city].days.get(day) if city in self.forecasts else None

    @property
    def carryable_amendments(self) -> list[Amendment]:
        """The amendments to earlier issues that can be copied into the current ones.

        Each is the last log entry of its city and day, is not a withdrawal, and is for a cell without an amendment.
        """
        last_entries = {(entry.city, entry.day): entry for entry in self.amendment_log}
        carryable = []
        for city, forecast in self.forecasts.items():
            for day, filed_day in forecast.days.items():
                entry = last_entries.get((city, day))
                if entry is None or entry.action == "withdrawn" or filed_day.amendment:
                    continue
                if entry.issue_id != forecast.issue.id:
                    carryable.append(entry)
        return carryable

    @property
    def custom_paragraph(self) -> Paragraph | None:
        """The forecaster's paragraph, or None if the generated paragraph applies.

        A paragraph applies until most cities have a newer forecast. Cities whose forecast has stopped do not count.
        """
        newest_origin = self.newest_issue.origin
        origin = median_low(issue.origin for issue in self.issues if not is_forecast_stale(issue, newest_origin))
        paragraphs = [paragraph for paragraph in self.paragraphs if paragraph.origin >= origin]
        return paragraphs[-1] if paragraphs and paragraphs[-1].text else None

    @property
    def is_paragraph_outdated(self) -> bool:
        """Whether the forecaster's paragraph was written for a different grid."""
        return self.custom_paragraph is not None and self.custom_paragraph.figures != self.grid_digest

    @property
    def grid_digest(self) -> str:
        """A checksum of all filed predictions. A paragraph stores it, to detect later changes to the grid."""
        days = [day for forecast in self.forecasts.values() for day in forecast.days.values()]
        predictions = [tuple(day.prediction) for day in days]
        dust_indices = [index for index, day in enumerate(days) if day.is_dust]
        return f"{zlib.crc32(repr([*predictions, *dust_indices]).encode()):x}"


def load_bulletin(
    connection: Connection,
    name: str,
    cities: Sequence[str],
    version: BulletinVersion,
    *,
    is_past: bool = False,
    include_details: bool = True,
) -> Bulletin | None:
    """Load the bulletin `name` for `cities` at `version`, or return None if no city has a daily forecast.

    Args:
        is_past: Include elapsed days and make the bulletin read-only. This is implied once all filed days have elapsed.
        include_details: Load the dispersion and the ozone peaks, which take most of the time and affect no figure.

    Raises:
        UsageError: If `version` names an issue that is not a published daily issue of one of `cities`.
    """
    issues = _load_version_issues(connection, name, cities, version)
    if not issues:
        return None
    origin = max(issue.origin for issue in issues)
    today = floor_day(version.as_of)
    last_day = floor_day(origin) + LAST_FILED_LEAD * DAY
    is_past = is_past or today > last_day or all(has_issue_ended(issue, version.as_of) for issue in issues)
    first_day = floor_day(origin) if is_past else today

    amendments = find_amendments(connection, cities, first_day, last_day)
    amendment_log = [entry for entry in amendments if entry.id <= version.last_amendment_id]
    effective_amendments = get_effective_amendments(amendment_log)
    dispersion_by_city = load_dispersion(connection, issues) if include_details else {}
    ozone_issues = _select_ozone_issues(issues, effective_amendments.values()) if include_details else []
    peak_hours_by_city = load_ozone_peak_hours(connection, ozone_issues)
    forecasts = {}
    for issue in issues:
        dispersion = dispersion_by_city.get(issue.city, {})
        peak_hours = peak_hours_by_city.get(issue.city, {})
        forecast = _build_city_forecast(issue, first_day, last_day, effective_amendments, dispersion, peak_hours)
        if forecast.days:
            forecasts[issue.city] = forecast
    if not forecasts:
        return None

    recent_paragraphs = find_paragraphs(connection, name, origin - PARAGRAPH_LOOKBACK, origin)
    paragraphs = [paragraph for paragraph in recent_paragraphs if paragraph.id <= version.last_paragraph_id]
    return Bulletin(name, cities, version, is_past, forecasts, amendment_log, paragraphs)


def compare_findings(
    connection: Connection, settings: AlertSettings, gazetteer: Gazetteer, bulletin: Bulletin
) -> dict[str, FindingComparison]:
    """Return, by city, the colour condition of the model's forecast and of the amended one in `bulletin`."""
    issues = {issue.city: issue for issue in bulletin.issues}
    amendments = {city: forecast.amendments for city, forecast in bulletin.forecasts.items()}
    return compare_amended_findings(connection, settings, gazetteer, issues, amendments)


def _select_ozone_issues(issues: Sequence[Issue], amendments: Iterable[Amendment]) -> list[Issue]:
    """Return the `issues` in which ozone is a primary pollutant on any day, by the model or by one of `amendments`."""
    amended_ids = {amendment.issue_id for amendment in amendments if "o3" in amendment.primary_pollutant.split()}
    return [issue for issue in issues if issue.id in amended_ids or issue.forecast.primary[..., OZONE_INDEX].any()]


def _build_city_forecast(
    issue: Issue,
    first_day: datetime,
    last_day: datetime,
    amendments: Mapping[tuple[int, datetime], Amendment],
    dispersion: Mapping[datetime, Dispersion],
    ozone_peak_hours: Mapping[datetime, HourRange],
) -> CityForecast:
    """Split `issue` into filed days, from `first_day` to `last_day`, and the model's AQI for later days.

    `amendments` is keyed by issue ID and day.
    """
    concentrations = issue.forecast.value[0, 0]
    ratios = concentrations[:, PM25_INDEX] / concentrations[:, PM10_INDEX].clip(min=1)
    fine_fractions = dict(zip(issue.forecast.valid_at[0].tolist(), ratios.tolist(), strict=True))
    filed_days = {}
    extended_aqi: dict[datetime, float] = {}
    for day, issued_day in extract_issued_days(issue, first_day).items():
        if day <= last_day:
            amendment = amendments.get((issue.id, day))
            filed_days[day] = FiledDay(
                issued_day, fine_fractions[day], amendment, dispersion.get(day), ozone_peak_hours.get(day)
            )
        else:
            extended_aqi[day] = issued_day.aqi
    return CityForecast(issue, filed_days, extended_aqi)


def _load_version_issues(
    connection: Connection, name: str, cities: Sequence[str], version: BulletinVersion
) -> list[Issue]:
    """Load the issues of `version` in the order of `cities`. Raise `UsageError` if any is not from this bulletin."""
    issues_by_id = get_issues(connection, version.issue_ids)
    issues_by_city = {}
    for issue_id in set(version.issue_ids):
        issue = issues_by_id.get(issue_id)
        if not issue or issue.model != PUBLISHED or issue.resolution != "daily" or issue.city not in cities:
            raise UsageError(Message("bulletin.version_mismatch", name=name))
        issues_by_city[issue.city] = issue
    preload_forecasts(issues_by_city.values())
    return [issues_by_city[city] for city in cities if city in issues_by_city]
