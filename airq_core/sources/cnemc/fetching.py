"""Fetching from CNEMC into the store. Valid data is stored even if the rest of a fetch is reported as failed."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import pandas as pd
from sqlalchemy import Connection, Row

from airq_core.clock import DAY, HOUR, floor_hour, get_last_complete_day
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.errors import FeedError
from airq_core.i18n.formatting import RESOLUTION_NAMES
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.root import Settings
from airq_core.sources.cnemc.client import CityNotListedError, CnemcClient
from airq_core.sources.cnemc.parsing import NoDataError, compute_city_means
from airq_core.sources.http.client import UnreachableError
from airq_core.store.batches import create_batch, save_fetched_table
from airq_core.store.cities import find_places_observed_at, load_located_places, load_recorded_places, record_places
from airq_core.store.database import Database
from airq_core.store.fetches import load_fetches_since, record_station_readings
from airq_core.store.gaps import describe_gap, find_hourly_gaps
from airq_core.store.observations import save_observations

log = logging.getLogger(__name__)

FEED_RETENTION_HOURS = 24
# How far behind the feed may be: an hour appears 20 minutes after its timestamp, and a day by the next noon.
MAX_FEED_DELAY = {"hourly": 2 * HOUR, "daily": DAY}
MAX_CONSECUTIVE_UNREACHABLE = 2
# Some stations are always down, but a response with less than this fraction of another's readings is partial.
MIN_COMPLETE_FRACTION = 0.9
GAP_SEARCH_PERIOD = 30 * DAY


def fetch_cities(
    database: Database, settings: Settings, cities: Sequence[str], resolution: Resolution, now: datetime
) -> None:
    """Fetch and store all that CNEMC has for `cities` at `resolution`.

    Other kinds of place are skipped: a station's hours come from `fetch_stations`, and a declared place's from files.

    Raises:
        FeedError: At the end, if any city failed. One failure does not stop the others, unless CNEMC is unreachable.
    """
    with database.read() as connection:
        cities = [name for name, place in load_located_places(connection, cities).items() if place.kind == "city"]
    cities_by_error: dict[str, list[str]] = defaultdict(list)
    unreachable_count = 0
    with CnemcClient(settings, now) as client:
        for index, city in enumerate(cities):
            try:
                _store_city(database, client.fetch_city(city, resolution), city, resolution, now)
                unreachable_count = 0
            except CityNotListedError as error:
                log.info("%s", error)
            except FeedError as error:
                unreachable_count = unreachable_count + 1 if isinstance(error, UnreachableError) else 0
                if unreachable_count == MAX_CONSECUTIVE_UNREACHABLE:
                    cities_by_error[str(error)].extend(cities[index:])
                    break
                cities_by_error[str(error)].append(city)
    if cities_by_error:
        messages = [
            join_sentences(Message("cnemc.cities_prefix", names=names, resolution=RESOLUTION_NAMES[resolution]), cause)
            for cause, names in cities_by_error.items()
        ]
        raise FeedError(join_sentences(*messages))


def fetch_stations(database: Database, settings: Settings, now: datetime) -> None:
    """Fetch and store the latest hour of all stations, and each city's mean. Then raise FeedError if it is stale."""
    with CnemcClient(settings, now) as client:
        table = client.fetch_stations()
    _store_stations(database, table, now)
    latest_hour = f"{table['observed_at'].max():%Y-%m-%d %H:%M}"
    city_count = table["city"].nunique()
    log.info("All stations at %s: stored %d, and the mean of each city (%d).", latest_hour, len(table), city_count)
    check_data_age(table, "hourly", now)


def fetch_missed_stations(
    database: Database, settings: Settings, now: datetime, max_hours: int = FEED_RETENTION_HOURS
) -> None:
    """Fetch and store up to `max_hours` missing or partial hours of all stations that CNEMC still has, latest first.

    Only hours before the latest fetched one are requested, so nothing is if no hour has been fetched in the last
    `FEED_RETENTION_HOURS`. An hour for which CNEMC has no data is skipped.
    """
    oldest_hour = floor_hour(now) - FEED_RETENTION_HOURS * HOUR
    with database.read() as connection:
        records = load_fetches_since(connection, "stations", oldest_hour)
    if not records:
        return
    max_readings = max(record.readings for record in records.values())
    earlier_hours = [max(records) - lag * HOUR for lag in range(1, FEED_RETENTION_HOURS)]
    due_hours = [
        hour for hour in earlier_hours if hour >= oldest_hour and _is_hour_due(records.get(hour), max_readings)
    ]
    due_hours = due_hours[:max_hours]

    recovered_count = 0
    with CnemcClient(settings, now) as client:
        for hour in due_hours:
            try:
                stored_hour = _store_stations(database, client.fetch_stations(hour), now)
            except NoDataError:
                continue  # some hours are never published
            if stored_hour == hour:
                recovered_count += 1
    if due_hours:
        log.info("Recovered %d of %d missed or partial hours of all stations.", recovered_count, len(due_hours))


def check_data_age(table: pd.DataFrame, resolution: Resolution, now: datetime) -> None:
    """Raise FeedError if the latest value in `table` is in the future, or more than MAX_FEED_DELAY behind `now`."""
    latest_time = table.dropna(subset=list(POLLUTANTS), how="all")["observed_at"].max()
    expected_time = _get_latest_possible_time(resolution, now)
    summary = Message(
        "cnemc.newest_values",
        resolution=RESOLUTION_NAMES[resolution],
        newest=f"{latest_time:%Y-%m-%d %H:%M}",
        now=f"{now:%Y-%m-%d %H:%M}",
    )
    # One hour ahead is not a fault: a long fetch may run into the next hour.
    if latest_time > expected_time + HOUR:
        raise FeedError(join_sentences(summary, Message("cnemc.future_values_dropped")))
    if latest_time < expected_time - MAX_FEED_DELAY[resolution]:
        raise FeedError(join_sentences(summary, Message("cnemc.stale_feed"), Message("cnemc.check_clock_and_url")))


def _is_hour_due(record: Row | None, max_readings: int) -> bool:
    """Return whether to request an hour of all stations, given its fetch `record` and the day's `max_readings`.

    It is due without a record, or with less than `MIN_COMPLETE_FRACTION` of `max_readings`. An hour that is only
    slightly incomplete is requested once more, after the late stations have reported.
    """
    if record is None or record.readings < MIN_COMPLETE_FRACTION * max_readings:
        return True
    return record.readings < max_readings and record.tried_at < record.stamp + HOUR


def _store_city(database: Database, table: pd.DataFrame, city: str, resolution: Resolution, now: datetime) -> None:
    """Store the rows of `table` up to `now` as one batch. Then raise FeedError if it is stale or in the future.

    For hourly data, also log any gap before `table` that only the archive can fill.
    """
    past_rows = _drop_future_rows(table, resolution, now)
    with database.write() as connection:
        counts = save_fetched_table(connection, save_observations, past_rows, f"CNEMC {city}", now)
    log.info("%s: %d new %s values from CNEMC, %d revised.", city, counts.new, resolution, counts.changed)
    check_data_age(table, resolution, now)
    if resolution == "hourly":
        _log_unrecoverable_gap(database, city, table["observed_at"].min().to_pydatetime())


def _log_unrecoverable_gap(database: Database, city: str, oldest_served_hour: datetime) -> None:
    """Log the gap, if any, between the earlier stored hours of `city` and the oldest hour that CNEMC still serves."""
    search_start = oldest_served_hour - GAP_SEARCH_PERIOD
    with database.read() as connection:
        gaps = find_hourly_gaps(connection, city, search_start, oldest_served_hour)
    if not gaps:
        return
    gap_start, gap_end = gaps[-1]
    if gap_start > search_start and gap_end == oldest_served_hour - HOUR:
        log.info("%s has a gap that only the archive can fill: %s.", city, describe_gap(gaps[-1]))


def _store_stations(database: Database, stations: pd.DataFrame, now: datetime) -> datetime | None:
    """Store `stations` and their city means, and return the hour with the most readings, or None if all are future.

    Stations that lag behind that hour, and a response that is partial compared with an earlier one, only fill gaps:
    the mean of a few stations must not replace the mean of all.
    """
    city_means = _drop_future_rows(compute_city_means(stations), "hourly", now)
    if city_means.empty:
        return None
    readings_by_hour = city_means.groupby("observed_at")["readings"].sum()
    main_hour = pd.Timestamp(readings_by_hour.idxmax()).to_pydatetime()
    reading_count = int(readings_by_hour.max())
    station_rows = _drop_future_rows(stations, "hourly", now).dropna(subset="station")

    with database.write() as connection:
        record = load_fetches_since(connection, "stations", main_hour).get(main_hour)
        max_readings = max(reading_count, record.readings if record else 0)
        is_complete = reading_count >= MIN_COMPLETE_FRACTION * max_readings
        batch_id = create_batch(connection, "CNEMC stations", "fetch", now)
        _register_stations(connection, station_rows)
        for hour, rows in pd.concat([city_means, _key_rows_by_station(station_rows)]).groupby("observed_at"):
            if not (is_complete and hour == main_hour):
                stored_places = find_places_observed_at(connection, rows["observed_at"].iloc[0].to_pydatetime())
                rows = rows[~rows["city"].isin(stored_places)]
            save_observations(connection, rows, batch_id)
        record_station_readings(connection, main_hour, max_readings, now)
    return main_hour


def _register_stations(connection: Connection, stations: pd.DataFrame) -> None:
    """Record the feed's description of each station that has a value, unless the store already has its position."""
    reporting = {place.name: place for place in stations.dropna(subset=list(POLLUTANTS), how="all")["station"]}
    located_names = {name for name, place in load_recorded_places(connection, reporting).items() if place.position}
    record_places(connection, [place for name, place in reporting.items() if name not in located_names])


def _key_rows_by_station(stations: pd.DataFrame) -> pd.DataFrame:
    """Return `stations` with each station's own name as `city`, keeping the last of any duplicate rows."""
    rows = stations.assign(city=[place.name for place in stations["station"]])
    return rows.drop_duplicates(["city", "observed_at"], keep="last")


def _get_latest_possible_time(resolution: Resolution, now: datetime) -> datetime:
    """Return the timestamp of the latest hour or day that has ended by `now`."""
    return floor_hour(now) if resolution == "hourly" else get_last_complete_day(now)


def _drop_future_rows(table: pd.DataFrame, resolution: Resolution, now: datetime) -> pd.DataFrame:
    """Return `table` without the rows whose hour or day has not ended by `now`."""
    return table[table["observed_at"] <= _get_latest_possible_time(resolution, now)]
