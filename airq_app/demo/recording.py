"""Load the data that the demonstration replays: Beijing's smog of December 2016, or an episode from archive files."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import pandas as pd

from airq_app.demo import beijing_sites
from airq_app.demo.simulated_weather import SimulatedWeather
from airq_core.clock import DAY
from airq_core.domain.places import Place, find_city
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import UnreadableFileError, UsageError
from airq_core.history import History
from airq_core.sources.files.containers import iterate_files
from airq_core.sources.files.reader import read_archive_day

log = logging.getLogger(__name__)

BEIJING_EPISODE_START = datetime(2016, 12, 16)
EPISODE_DAYS = 6
MIN_OBSERVED_DAYS = 30


@dataclass(frozen=True)
class Recording:
    """Observations that contain a pollution episode, and the history before it."""

    history: History
    cities: list[str]  # the cities to watch and to report
    first_day: datetime  # of the episode
    credit: str  # attribution of the data
    stations: Sequence[Place] = ()  # they are in `history`, and are watched too
    weather: Mapping[Place, SimulatedWeather] = field(default_factory=dict)

    @property
    def episode_days(self) -> list[datetime]:
        return [self.first_day + offset * DAY for offset in range(EPISODE_DAYS)]


def load_recording(archive: Path | None, city_names: Sequence[str] | None, seed: int = 0) -> Recording:
    """Load the bundled Beijing recording, or the highest-AQI episode in the last quarter of the data in `archive`.

    Args:
        archive: A directory or zip of china_cities files. Such a recording has no weather.
        city_names: The cities to watch, by default Beijing. The first one determines the episode.
        seed: It selects the errors of the simulated weather forecasts.

    Raises:
        UsageError: If the data lacks one of the cities, or `archive` has no such files.
    """
    cities = list(dict.fromkeys(find_city(name).name for name in city_names or ["北京"]))
    if archive is not None:
        history = _read_archive(archive)
        return Recording(history, cities, _find_worst_episode_start(history, cities), f"CNEMC, from {archive.name}")
    if cities != ["北京"]:
        raise UsageError("The built-in recording holds only 北京. For another city, add --archive PATH.")
    tables = beijing_sites.load_site_tables()
    observations = pd.concat(tables, names=["city", "observed_at"])[list(POLLUTANTS)].reset_index()
    history = History.from_tables(observations.assign(resolution="hourly"))
    stations = beijing_sites.list_stations()
    weather = {place: SimulatedWeather(tables[place.name], seed) for place in (find_city(cities[0]), *stations)}
    return Recording(history, cities, BEIJING_EPISODE_START, beijing_sites.CREDIT, stations, weather)


def _read_archive(path: Path) -> History:
    """Read every china_cities file in the directory or zip at `path`. Raise `UsageError` if there is none."""
    if not path.exists():
        raise UsageError(f"There is no file or folder {str(path)!r}.")
    log.info("Reading %s.", path.name)
    tables = []
    for file in iterate_files(path):
        if "china_cities_" in Path(file.name).name and not file.ignored:
            try:
                with file.open() as stream:
                    tables.append(read_archive_day(stream.read()))
            except UnreadableFileError as error:
                raise UnreadableFileError(f"{file.name}: {error}") from None
    if not tables:
        raise UsageError(f"{path} holds no files named like china_cities_20230101.csv.")
    return History.from_tables(pd.concat(tables).drop_duplicates(["city", "observed_at"]))


def _find_worst_episode_start(history: History, cities: Sequence[str]) -> datetime:
    """Return the first of the `EPISODE_DAYS` consecutive days with the highest mean AQI in the first of `cities`.

    Only windows that end in the last quarter of its data qualify, so that the earlier data can train the models.

    Raises:
        UsageError: One of `cities` has fewer than `MIN_OBSERVED_DAYS` days with an AQI.
    """
    for city in cities:
        day_count = history.daily.table(city)["aqi"].count()
        if day_count < MIN_OBSERVED_DAYS:
            raise UsageError(f"The archive holds {day_count} whole days of {city}; a replay needs {MIN_OBSERVED_DAYS}.")
    aqi = history.daily.table(cities[0])["aqi"]
    window_means = aqi.rolling(EPISODE_DAYS, min_periods=1).mean()[aqi.notna()]
    candidates = window_means.iloc[len(window_means) * 3 // 4 : -1]
    last_day = candidates.idxmax().to_pydatetime()
    return last_day - (EPISODE_DAYS - 1) * DAY
