"""Store weather and CAMS forecasts of Open-Meteo's size, issued at 05:00 and 17:00, for any places and dates.

The values come from the demonstration's simulator and its Beijing recording, which repeats every three years.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from sqlalchemy import text

from airq_app.demo.beijing_sites import CITY, load_site_tables
from airq_app.demo.forecast_simulator import ForecastSimulator
from airq_app.demo.simulated_weather import SimulatedWeather
from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.variables import POLLUTANTS
from airq_core.sources.open_meteo.products import CAMS_FORECAST, WEATHER_FORECAST
from airq_core.store.batches import save_fetched_table
from airq_core.store.cities import load_city_ids
from airq_core.store.guidance.records import save_guidance

FIRST_LEAD_HOURS = -11  # an issue also covers the hours since the previous one
CAMS_ANOMALY_CORRELATION = 0.7  # assumed
CAMS_SMOOTHING_HOURS = 5
# Only this many places are simulated. To save time, the others get copies of their rows.
SIMULATED_PLACE_COUNT = 3


@cache
def _read_recording():
    return load_site_tables()[CITY]


def _simulate_weather(valid_times, run_times):
    """Simulate every field of Open-Meteo's weather forecast. Those that the recording lacks are rough derivations."""
    weather = SimulatedWeather(_read_recording()).simulate_forecast(valid_times, run_times)
    daylight = np.cos((valid_times.hour.to_numpy() - 12) * np.pi / 12).clip(0)
    cloud_fraction = ((weather["humidity"] - 25) / 50).clip(0, 1)
    radiation = 800 * daylight * (1 - 0.75 * cloud_fraction)
    return weather.assign(
        humidity=weather["humidity"].round(),  # Open-Meteo sends it as an integer
        sunshine=np.where(daylight > 0, 1 - cloud_fraction, 0),
        radiation=radiation,
        cloud_cover=100 * cloud_fraction,
        wind_speed_100m=1.6 * weather["wind_speed"],
        boundary_layer_height=50 + 150 * weather["wind_speed"] + 1.5 * radiation,
        temperature_925=weather["temperature"] - 4,
        temperature_850=weather["temperature"] - 8,
    )


def _simulate_pollutants(valid_times, run_times):
    """Simulate CAMS's forecast of the six pollutants, on a log scale so that it is positive."""
    observed = _read_recording()[list(POLLUTANTS)].interpolate(limit_direction="both")
    # A model's output is smoother than measurements, and so compresses better.
    log_concentrations = np.log(observed).rolling(CAMS_SMOOTHING_HOURS, center=True, min_periods=1).mean()
    correlations = pd.DataFrame(CAMS_ANOMALY_CORRELATION, index=[0], columns=POLLUTANTS)
    return np.exp(ForecastSimulator(log_concentrations, correlations, HOUR).simulate_values(valid_times, run_times))


def build_guidance_table(product, place, first_day, last_time, years_back):
    """Build every issue of `product` for `place` from `first_day` to `last_time`, as a table for `save_guidance`.

    The values are simulated for `years_back` years earlier, which lets places differ.
    """
    issue_times = pd.date_range(floor_day(first_day) + 5 * HOUR, last_time, freq="12h", unit="s")
    leads = np.arange(FIRST_LEAD_HOURS, 24 * product.forecast_days).astype("timedelta64[h]")
    issued_at = issue_times.repeat(len(leads))
    valid_at = issued_at + np.tile(leads, len(issue_times))
    is_in_horizon = valid_at < issued_at.normalize() + product.forecast_days * DAY
    issued_at = issued_at[is_in_horizon]
    valid_at = valid_at[is_in_horizon]

    simulate = _simulate_pollutants if product is CAMS_FORECAST else _simulate_weather
    shift = years_back * 365 * DAY
    values = simulate(valid_at - shift, issued_at - shift).reset_index(drop=True)
    return values.assign(issued_at=issued_at, valid_at=valid_at, city=place, source=product.source, resolution="hourly")


def store_synthetic_guidance(database, cities, watched_cities, first_day, last_time):
    """Store weather issues for `cities` and `watched_cities`, and CAMS issues for `watched_cities`."""
    weather_places = list(dict.fromkeys([*watched_cities, *cities]))
    save = partial(save_guidance, watched=watched_cities[:1])
    copies = []
    with database.write() as connection:
        city_ids = load_city_ids(connection)
        for product, places in ((WEATHER_FORECAST, weather_places), (CAMS_FORECAST, watched_cities)):
            for index, place in enumerate(places[:SIMULATED_PLACE_COUNT]):
                table = build_guidance_table(product, place, first_day, last_time, years_back=index)
                save_fetched_table(connection, save, table, product.source, last_time)
                batch_id = connection.scalar(text("SELECT max(id) FROM batches"))
                copy_targets = places[index + SIMULATED_PLACE_COUNT :: SIMULATED_PLACE_COUNT]
                copies += [(city_ids[target], batch_id) for target in copy_targets]
        if copies:
            _copy_guidance_batches(connection, copies)


def _copy_guidance_batches(connection, copies):
    """For each (city ID, batch ID) in `copies`, copy that batch's guidance rows to that city. Requires SQLite."""
    connection.exec_driver_sql("CREATE TEMPORARY TABLE copies (city_id INTEGER, batch INTEGER)")
    connection.exec_driver_sql("INSERT INTO copies VALUES (?, ?)", copies)
    connection.exec_driver_sql("CREATE TEMPORARY TABLE originals AS SELECT * FROM guidance ORDER BY issued_at")
    columns = "layout_id, batch_id, issued_at, last_issued_at, first_valid_at, last_valid_at, whole, packed"
    connection.exec_driver_sql(f"""
        INSERT INTO guidance (city_id, {columns}) SELECT copies.city_id, {columns}
        FROM originals CROSS JOIN copies ON copies.batch = batch_id
    """)
