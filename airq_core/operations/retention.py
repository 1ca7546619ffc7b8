"""Delete data that is older than its retention period."""

import logging
import shutil
from datetime import datetime
from pathlib import Path

from sqlalchemy import delete

from airq_core.clock import DAY
from airq_core.domain.variables import RESOLUTIONS
from airq_core.settings.root import Settings
from airq_core.store.cities import load_newest_observation_times
from airq_core.store.database import Database
from airq_core.store.fits import prune_fits
from airq_core.store.guidance.records import prune_guidance
from airq_core.store.schema.runs import runs
from airq_core.store.stations import prune_stations, retain_stations
from airq_core.store.watched_places import list_watched_cities, load_gazetteer
from airq_core.verification.live_scores import prune_scored_members

log = logging.getLogger(__name__)

MAX_CLOCK_LEAD = 2 * DAY  # over the newest observation


def prune_expired_data(database: Database, settings: Settings, now: datetime) -> None:
    """Delete the raw responses, runs, fits, members' issues, station rows and guidance beyond `settings.retention`.

    Ages are measured from `now`, but from at most MAX_CLOCK_LEAD after the newest observation, so that a clock which
    runs ahead does not delete recent data. Watched and declared stations are first exempted from pruning, permanently.
    """
    retention = settings.retention
    newest_observation = _find_newest_observation_time(database) or now
    reference_time = min(now, newest_observation + MAX_CLOCK_LEAD)
    retained_names = list_watched_cities(database, settings, now)
    retained_names += [place.name for place in load_gazetteer(database, settings).declared]

    _prune_raw_responses(settings.home / "raw", reference_time - retention.raw_days * DAY)
    with database.write() as connection:
        connection.execute(delete(runs).where(runs.c.started_at < reference_time - retention.run_days * DAY))
        fit_count = prune_fits(connection, retention.fit_versions)
        issue_count = prune_scored_members(
            connection, reference_time - retention.member_days * DAY, reference_time - retention.report_days * DAY
        )
        retain_stations(connection, retained_names)
        station_row_count = prune_stations(
            connection,
            reference_time - retention.station_days * DAY,
            include_imported=retention.prune_imported_stations,
        )
        guidance_step_count = prune_guidance(connection, reference_time - retention.guidance_days * DAY)
    if guidance_step_count:
        log.info("Pruned %d old hours of fetched weather and CAMS forecasts.", guidance_step_count)
    if station_row_count:
        log.info("Pruned %d old rows of stations.", station_row_count)
    if fit_count or issue_count:
        log.info("Pruned %d old fits and %d scored forecasts of members.", fit_count, issue_count)


def _find_newest_observation_time(database: Database) -> datetime | None:
    """Return the newest timestamp among the observations of all places and resolutions, if there are any."""
    times: list[datetime] = []
    with database.read() as connection:
        for resolution in RESOLUTIONS:
            times += load_newest_observation_times(connection, resolution).values()
    return max(times, default=None)


def _prune_raw_responses(raw_directory: Path, first_kept_day: datetime) -> None:
    """Delete the subdirectories of `raw_directory` that are named after a date before `first_kept_day`."""
    for day_directory in raw_directory.glob("????-??-??"):
        if day_directory.name < f"{first_kept_day:%Y-%m-%d}":
            shutil.rmtree(day_directory, ignore_errors=True)  # another run may be removing it too
