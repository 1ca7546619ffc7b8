"""The `[retention]` table. Cities' observations, published forecasts and alerts are never pruned."""

from pydantic import Field

from airq_core.settings.section import SettingsSection


class RetentionSettings(SettingsSection):
    raw_days: int = Field(30, ge=1, le=36500, description="How long the feeds' raw responses are kept.")
    run_days: int = Field(90, ge=1, le=36500, description="How long the record of runs is kept.")
    member_days: int = Field(30, ge=7, le=36500, description="How long members' forecasts are kept once scored.")
    report_days: int = Field(
        800, ge=7, le=36500, description="The same for the daily ones of persistence and imported models, for reports."
    )
    station_days: int = Field(
        90, ge=1, le=36500, description="How long the feed's hours of a station are kept, unless watched or declared."
    )
    prune_imported_stations: bool = Field(False, description="Whether station_days holds for imported stations too.")
    guidance_days: int = Field(
        3720, ge=60, le=36500, description="How long fetched forecasts are kept. Imports and observed weather stay."
    )
    fit_versions: int = Field(3, ge=2, description="How many versions of each fitted model are kept.")
