"""The query parameters of the `/api/v1` routes. Field descriptions are shown to users."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from airq_app.web.downloads import TableQuery
from airq_app.web.parameters import CityName, EndTime, ModelName, Month, PositiveId, Time
from airq_app.web.response_models import ResolutionField, VariableField
from airq_core.domain.variables import PUBLISHED, Variable
from airq_core.i18n.catalogue import Language

# Both limits apply to all cities of a group together.
MAX_HOURS_PER_PAGE = 10_000
MAX_DAYS_PER_PAGE = 366  # lower, because each day may have to be averaged from its hours


class OffsetQuery(TableQuery):
    """Pagination by row offset."""

    limit: int = Field(500, ge=1, le=5000, description="The most rows on a page.")
    offset: int = Field(0, ge=0, lt=2**31, description="The rows to skip.")

    def get_next_offset(self, row_count: int) -> int | None:
        """Return the next page's offset, or None if the `row_count` rows from `offset` onwards fit on this page."""
        return self.offset + self.limit if row_count > self.limit else None


class PeriodQuery(TableQuery):
    """A city, province or group, and an optional inclusive period."""

    city: CityName
    start: Time | None = Field(None, description="The first time, included, such as 2023-12-27 or 2023-12-27T17:00.")
    end: EndTime | None = Field(None, description="The last time, included. A date alone reaches to 23:59.")

    @field_validator("end")
    @classmethod
    def _check_end_not_before_start(cls, end: datetime | None, info: ValidationInfo) -> datetime | None:
        start = info.data.get("start")
        if start and end and end < start:
            raise ValueError("It is before start.")
        return end


class AmendmentQuery(OffsetQuery, PeriodQuery):
    pass


class ObservationQuery(PeriodQuery):
    resolution: ResolutionField = "hourly"
    limit: int = Field(
        500, ge=1, le=MAX_HOURS_PER_PAGE, description=f"The hours on a page, or its days up to {MAX_DAYS_PER_PAGE}."
    )


class ForecastQuery(PeriodQuery):
    resolution: ResolutionField = "hourly"
    model: ModelName = PUBLISHED
    variable: Variable | None = Field(None, description="Only `aqi` or one pollutant.")
    limit: int = Field(1, ge=1, le=24, description="The issues on a page, times the cities of a group.")
    before: PositiveId | None = Field(None, description="Only issues that come before the one with this number.")


class ComparisonQuery(TableQuery):
    city: CityName
    resolution: ResolutionField = "hourly"
    variable: VariableField = "aqi"
    month: Month | None = Field(None, description="The newest month wanted.")
    limit: int = Field(1, ge=1, le=12, description="The months on a page.")


class ScoreQuery(ComparisonQuery):
    model: ModelName | None = None


class AdviceQuery(BaseModel, extra="forbid"):
    city: CityName
    at: Time | None = Field(None, description="Give what was known at this earlier time.")
    lang: Language | None = Field(None, description="The language of the text. By default, that of the pages.")


class AlertQuery(OffsetQuery):
    city: CityName | None = None
    state: Literal["all", "open"] = Field("all", description="`open` includes those acknowledged but not closed.")
    limit: int = Field(100, ge=1, le=1000, description="The most rows on a page.")
