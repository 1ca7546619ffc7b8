"""The `[models.published]` table."""

from pydantic import Field, field_validator

from airq_core.domain.variables import VARIABLES, Resolution
from airq_core.settings.section import SettingsSection


class PublishedSettings(SettingsSection):
    hourly: dict[str, str] = Field(
        {}, description='Publish one model or imported source in place of the hourly blend, as in { pm25 = "cmaq" }.'
    )
    daily: dict[str, str] = Field({}, description='The same for daily forecasts, as in { aqi = "ghmm" }.')
    sources: list[str] = Field(
        [], description='Imported forecasts, such as ["cmaq"], that get a share of the blend where they improve it.'
    )

    def get_overrides(self, resolution: Resolution) -> dict[str, str]:
        """Return, by variable, the model to publish in place of the blend at `resolution`."""
        return self.hourly if resolution == "hourly" else self.daily

    def list_named_models(self) -> dict[str, list[str]]:
        """Return, by setting, the names of the models and sources that it mentions."""
        return {"hourly": list(self.hourly.values()), "daily": list(self.daily.values()), "sources": self.sources}

    @field_validator("hourly", "daily")
    @classmethod
    def _validate_variable_names(cls, overrides: dict[str, str]) -> dict[str, str]:
        if unknown := set(overrides) - set(VARIABLES):
            raise ValueError(f"{unknown.pop()!r} is not a variable. Choose from {', '.join(VARIABLES)}")
        return overrides
