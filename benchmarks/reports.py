"""Time the reports of a province on synthetic hours: the monthly workbook, the annual targets and the normalization."""

import sys
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from airq_core.clock import DAY, HOUR
from airq_core.domain.places import list_province_cities
from airq_core.domain.variables import OBSERVED_WEATHER_SOURCE, WEATHER_VARIABLES
from airq_core.history import History
from airq_core.store.batches import save_fetched_table
from airq_core.store.database import Database
from airq_core.store.forecasts import save_forecast
from airq_core.store.guidance.records import save_guidance
from benchmarks.measure import QUICK, clear_settings_variables, print_table, run_command
from tests.support.fake_models import store_observations
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_issues import make_noisy_forecast, save_synthetic_issues

PROVINCE = "山东"
CITIES = list_province_cities(PROVINCE)[: 2 if QUICK else None]
DAY_COUNT = 800 if QUICK else 1826
END = datetime(2024, 1, 1)
HOURLY_FIELDS = [name for name in WEATHER_VARIABLES if name not in ("temperature_max", "sunshine")]


def fill_database(database):
    """Store five years of hourly observations and weather, and December's two daily runs with two imported models."""
    observations = make_hourly_observations(DAY_COUNT, CITIES, END - DAY_COUNT * DAY + HOUR)
    store_observations(database, observations)
    rng = np.random.default_rng(0)
    for city, hours in observations.groupby("city")["observed_at"]:
        weather = pd.DataFrame(rng.uniform(1, 9, (len(hours), len(HOURLY_FIELDS))), hours.index, HOURLY_FIELDS)
        weather = weather.assign(
            city=city, source=OBSERVED_WEATHER_SOURCE, resolution="hourly", valid_at=hours, issued_at=hours
        )
        with database.write() as connection:
            save_fetched_table(connection, save_guidance, weather, "synthetic", END)
    history = History.from_tables(observations[observations["observed_at"] > END - 60 * DAY])
    for origin in pd.date_range("2023-11-24 08:00", END, freq="12h").to_pydatetime():
        save_synthetic_issues(database, history, CITIES, origin, resolutions=["daily"])
        with database.write() as connection:
            for source, lead_count in (("cmaq", 4), ("cams", 5)):
                forecast = make_noisy_forecast(history, CITIES, origin, "daily", seed=lead_count)
                save_forecast(connection, source, forecast.reindex_leads(range(lead_count)), origin)


def main():
    clear_settings_variables()
    with TemporaryDirectory() as home:
        with Database(f"sqlite:///{home}/airq.db") as database:
            fill_database(database)
        commands = {
            "airq report": ["report", "--month", "2023-12", "--out", Path(home, "report.xlsx")],
            "airq export attainment": ["export", "attainment", "--start", "2023-01-01", "--end", "2023-03-31"],
            "airq export normalized": ["export", "normalized"],
        }
        rows = []
        for name, arguments in commands.items():
            cost = run_command(
                sys.executable, "-m", "airq_app", *arguments, "--city", PROVINCE, keep_output=False, AIRQ_HOME=home
            )
            rows.append({"Command": name, "Seconds": cost.seconds, "CPU s": cost.cpu_seconds})
    print_table(f"{len(CITIES)} cities with {DAY_COUNT} days of hours", rows)


if __name__ == "__main__":
    main()
