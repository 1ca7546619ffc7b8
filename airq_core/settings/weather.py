"""The `[weather]` table."""

from datetime import date
from typing import Any

from pydantic import Field, SecretStr, model_validator

from airq_core.settings.feeds import HttpUrlString
from airq_core.settings.section import SettingsSection

CAMS_SOURCE = "cams"  # the source name under which CAMS guidance is stored
SIMULATED_WEATHER_MODEL = "simulated"  # the demonstration's weather model

# By setting: the setting of the related API, and Open-Meteo's own URL.
DERIVED_URLS = {
    "observed_url": ("history_url", "https://historical-forecast-api.open-meteo.com"),
    "cams_history_url": ("cams_url", "https://single-runs-api.open-meteo.com"),
}


class WeatherSettings(SettingsSection):
    enabled: bool = Field(
        True, description="Fetch weather from Open-Meteo. Its free service is for non-commercial use."
    )
    cams: bool = Field(True, description="Also fetch CAMS's forecasts of pollutants for the watched places.")
    api_key: SecretStr | None = Field(None, description="The key of a paid Open-Meteo plan, which has no call limits.")
    model: str = Field(
        "gfs_seamless", pattern=r"^[a-z0-9_]{1,60}$", description="One weather model, by Open-Meteo's name for it."
    )
    refresh_hours: int = Field(
        12, ge=1, le=24, description="The hours between a watched place's forecasts, counted from 05:00."
    )
    history_starts: date = Field(date(2024, 1, 1), description="No earlier forecasts are asked for before this day.")
    forecast_url: HttpUrlString = Field("https://api.open-meteo.com", description="Open-Meteo's forecasts.")
    history_url: HttpUrlString = Field("https://previous-runs-api.open-meteo.com", description="Its earlier forecasts.")
    cams_url: HttpUrlString = Field("https://air-quality-api.open-meteo.com", description="Its copy of CAMS.")
    observed_url: HttpUrlString | None = Field(None, description="Its past weather. A mirror's is history_url.")
    cams_history_url: HttpUrlString | None = Field(None, description="Its past runs of CAMS. A mirror's is cams_url.")

    @model_validator(mode="before")
    @classmethod
    def _fill_default_urls(cls, values: Any) -> Any:
        """Default each of `DERIVED_URLS` to the related setting if that names a mirror, and else to Open-Meteo."""
        if not isinstance(values, dict):
            return values
        defaults = {}
        for name, (related_name, public_url) in DERIVED_URLS.items():
            related_url = values.get(related_name, public_url)
            defaults[name] = public_url if ".open-meteo.com" in str(related_url) else related_url
        return defaults | values
