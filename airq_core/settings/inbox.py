"""The `[inbox]` table, which gives the options of `airq import` for files in the inbox."""

from pydantic import Field, field_validator

from airq_core.domain.variables import MAX_RUN_DELAY_HOURS, RUN_DELAY_HOURS
from airq_core.errors import AirqError
from airq_core.settings.section import SettingsSection


class InboxSettings(SettingsSection):
    columns: dict[str, str] = Field({}, description='What headings mean, as with --column: {"obs_tm" = "time (UTC)"}.')
    audited: bool = Field(False, description="Whether the inbox's observations outrank the live feed.")
    issue_hour: int | None = Field(
        None, ge=0, le=23, description="The hour of forecasts that give only a date of issue."
    )
    run_delay_hours: int = Field(
        RUN_DELAY_HOURS,
        ge=0,
        le=MAX_RUN_DELAY_HOURS,
        description="The hours from a model's nominal start (init_time) until its output is available.",
    )

    @field_validator("columns")
    @classmethod
    def _validate_column_meanings(cls, columns: dict[str, str]) -> dict[str, str]:
        """Reject a meaning that `airq import --column` would reject."""
        # Imported late, so that loading the settings stays fast.
        from airq_core.tabular.headings import check_column_meanings

        try:
            check_column_meanings(columns)
        except AirqError as error:
            raise ValueError(str(error)) from None
        return columns
