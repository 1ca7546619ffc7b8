"""The `[advice]` table: when a province or group is advised a warning."""

from pydantic import Field

from airq_core.settings.section import SettingsSection


class AdviceSettings(SettingsSection):
    min_cities: int = Field(3, ge=1, description="A region is advised a colour when this many neighbours meet it.")
    neighbour_km: float = Field(200, gt=0, description="Two cities are neighbours within this distance.")
