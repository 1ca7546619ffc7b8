"""Store the years before a replay as one import, as a centre would bring its own history."""

from datetime import datetime

from airq_app.demo.recording import Recording
from airq_core.domain.variables import OBSERVED_WEATHER_SOURCE, POLLUTANTS
from airq_core.store.batches import create_batch
from airq_core.store.cities import record_places
from airq_core.store.database import Database
from airq_core.store.guidance.records import save_guidance
from airq_core.store.observations import save_observations
from airq_core.tabular.schemas import OBSERVATION_COLUMNS, conform_to_schema


def import_history(database: Database, recording: Recording, end: datetime) -> None:
    """Store the observations and the observed weather of every place in `recording.weather`, up to the hour `end`."""
    with database.write() as connection:
        record_places(connection, recording.stations)
        batch_id = create_batch(connection, recording.credit, "import", end)
        for place, weather in recording.weather.items():
            keys = {"city": place.name, "resolution": "hourly"}
            hours = recording.history.hourly.table(place.name).loc[:end, list(POLLUTANTS)].dropna(how="all")
            observations = hours.assign(observed_at=hours.index, source="file", **keys)
            save_observations(connection, conform_to_schema(observations, OBSERVATION_COLUMNS), batch_id)

            past_weather = weather.observed.loc[:end]
            times = {"valid_at": past_weather.index, "issued_at": past_weather.index}
            guidance = past_weather.assign(source=OBSERVED_WEATHER_SOURCE, **times, **keys)
            save_guidance(connection, guidance, batch_id, copy_observed=False)
