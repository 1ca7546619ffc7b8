"""The `[dask]` table."""

from pydantic import Field

from airq_core.settings.section import SettingsSection


class DaskSettings(SettingsSection):
    address: str | None = Field(
        None, description="A Dask scheduler, such as tcp://10.0.0.5:8786, whose workers fit the cities' own models."
    )
    wait_seconds: float = Field(30, gt=0, le=3600, description="How long to wait for it, and for its first worker.")
