"""The `[service]` table: Prefect's server and schedules under `airq up`."""

from pydantic import Field, SecretStr

from airq_core.settings.cron import CronExpression
from airq_core.settings.section import SettingsSection


class ServiceSettings(SettingsSection):
    host: str = Field("127.0.0.1", description="Where Prefect's UI listens. Any other address needs a password.")
    port: int = Field(4200, ge=1, le=65535, description="The port of Prefect's UI.")
    password: SecretStr | None = Field(None, min_length=12, description="Sign in to Prefect's UI as airq:PASSWORD.")
    history_days: int = Field(30, ge=1, le=3650, description="How long Prefect keeps its runs, logs and artifacts.")
    hourly_cron: CronExpression = Field("30 * * * *", description="When the hourly flow runs, in Beijing time.")
    daily_cron: CronExpression = Field("50 8,17 * * *", description="When the daily flow runs.")
    backfill_cron: CronExpression = Field("50 1 * * *", description="When the backfill flow runs.")
    train_cron: CronExpression = Field("45 2 * * *", description="When the train flow runs.")
