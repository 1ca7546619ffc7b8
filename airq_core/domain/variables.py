"""The names, units and leads that code, tables and files share. This module imports no NumPy."""

import re
from datetime import timedelta
from typing import Literal

Resolution = Literal["hourly", "daily"]
RESOLUTIONS: tuple[Resolution, ...] = ("hourly", "daily")

# CO is in mg/m³ and the rest in µg/m³. Daily `o3` is the day's highest 8-hour mean.
POLLUTANTS = ("pm25", "pm10", "so2", "no2", "co", "o3")
VARIABLES = (*POLLUTANTS, "aqi")
Variable = Literal["aqi", "pm25", "pm10", "so2", "no2", "co", "o3"]
LABELS = {"pm25": "PM2.5", "pm10": "PM10", "so2": "SO2", "no2": "NO2", "co": "CO", "o3": "O3", "aqi": "AQI"}
UNITS = dict.fromkeys(POLLUTANTS, "µg/m³") | {"co": "mg/m³", "aqi": ""}

# The published leads: hours after the origin, or calendar days after the origin's date, where 0 is that date. Each
# model declares its own leads, and a stored forecast keeps those that it was issued with.
LEADS: dict[Resolution, range] = {"hourly": range(1, 73), "daily": range(10)}

# A forecast whose origin is older than this is stale, because a scheduled run was missed. It raises no alert.
MAX_FORECAST_AGE: dict[Resolution, timedelta] = {"hourly": timedelta(hours=3), "daily": timedelta(hours=18)}

# A daily forecast holds the probability that the AQI exceeds each threshold.
THRESHOLDS = (100, 150, 200)

# It also holds the probability of a heavy-pollution episode of at least each colour. See `colour_ladder`.
Colour = Literal["yellow", "orange", "red"]
WARNING_COLOURS: tuple[Colour, ...] = ("yellow", "orange", "red")

# A dust hour has PM10 above this many µg/m³, of which PM2.5 is under this fraction.
DUST_MIN_PM10 = 420
DUST_HOUR_MAX_FINE_FRACTION = 0.4
# The `variable` of an alert about dust.
DUST = "dust"

# The weather fields, in the order of the last axis of weather arrays.
WEATHER_VARIABLES = (
    "temperature",  # °C
    "temperature_max",  # °C, daily rows only
    "dew_point",  # °C
    "humidity",  # %
    "pressure",  # hPa at the surface
    "wind_speed",  # m/s at 10 m
    "wind_direction",  # degrees that it blows from
    "precipitation",  # mm
    "sunshine",  # hours
    "boundary_layer_height",  # m
    "radiation",  # W/m², the mean over the hour or day
    "cloud_cover",  # %
    "wind_speed_100m",  # m/s
    "wind_direction_100m",  # degrees that it blows from
    "temperature_925",  # °C at 925 hPa
    "temperature_850",  # °C at 850 hPa
)
# The columns of the table `weather`, which are also the weather inputs of the forest model.
BASIC_WEATHER_VARIABLES = WEATHER_VARIABLES[: WEATHER_VARIABLES.index("radiation")]

# The guidance source of measured weather.
OBSERVED_WEATHER_SOURCE = "observed"
# The guidance source of weather forecasts that name no source.
DEFAULT_WEATHER_SOURCE = "weather"
# The guidance source of pollutant forecasts that name no source.
DEFAULT_POLLUTANT_SOURCE = "imported"
# The sources under which pollutant forecasts are stored without the user naming one.
STANDARD_POLLUTANT_SOURCES = ("cams", "cmaq", "wrf", DEFAULT_POLLUTANT_SOURCE)
# What follows an ensemble's name in the source name of one member, as in "gefs-m01".
MEMBER_SUFFIX = re.compile(r"-m(?P<number>[0-9]{2,})$")

# The default and the maximum delay from a numerical model's nominal start until its output is available.
RUN_DELAY_HOURS = 8
MAX_RUN_DELAY_HOURS = 72

# Daily industrial emissions, in any consistent unit.
EMISSION_VARIABLES = ("nox", "so2", "tsp", "waste_gas")

# The model name of the blend that users see.
PUBLISHED = "published"
# The model name of the baseline, which is also the fallback of `PUBLISHED`.
BASELINE = "persistence"
# The model name of the leading member, whose one fit serves every place.
REGIONAL = "regional"
# The city name under which a fit that all cities share is stored.
EVERY_CITY = ""
