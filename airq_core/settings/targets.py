"""The `[[targets]]` tables: the annual targets of a city, a province or a group."""

from typing import Self

from pydantic import Field, model_validator

from airq_core.settings.section import SettingsSection


class TargetSettings(SettingsSection):
    """One `[[targets]]` table."""

    city: str = Field(coerce_numbers_to_str=True, description="A city, or a province or group for its cities' mean.")
    year: int | None = Field(None, ge=2000, le=2100, description="Without it, every year that has no table of its own.")
    pm25: float | None = Field(None, gt=0, le=500, description="The highest annual mean of PM2.5, in µg/m³.")
    good_days: float | None = Field(None, gt=0, le=366, description="The fewest days with an AQI of at most 100.")
    good_percent: float | None = Field(None, gt=1, le=100, description="Or the same in percent of the valid days.")
    heavy_days: float | None = Field(None, ge=0, le=366, description="The most days with an AQI over 200.")
    deduct_dust: bool = Field(True, description="Whether pm25 and heavy_days apply after deducting dust days.")

    @model_validator(mode="after")
    def _validate_targets(self) -> Self:
        if self.good_days and self.good_percent:
            raise ValueError(f"give {self.city} either good_days or good_percent, not both")
        if (self.pm25, self.good_days, self.good_percent, self.heavy_days) == (None,) * 4:
            raise ValueError(f"give {self.city} at least one of pm25, good_days, good_percent and heavy_days")
        return self
