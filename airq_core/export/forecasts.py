"""Export forecasts as tables with one row per origin, lead and variable."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from airq_core.domain.forecast import ALERT_COLUMNS, COLOUR_COLUMNS, DUST_COLUMNS, EXCEEDANCE_COLUMNS
from airq_core.export.csv_format import to_csv
from airq_core.store.issues import Issue, stack_issues

_COMMON_COLUMNS = ["city", "model", "resolution", "origin", "valid_at", "lead", "variable", "value", "q10", "q90"]
_COMMON_COLUMNS += [*EXCEEDANCE_COLUMNS, *ALERT_COLUMNS, "primary"]
FORECAST_HEADER = [*_COMMON_COLUMNS, *COLOUR_COLUMNS, *DUST_COLUMNS]
ISSUE_HEADER = [*_COMMON_COLUMNS, "issued_at", "fallback", *COLOUR_COLUMNS, *DUST_COLUMNS]


def format_forecast_csv(table: pd.DataFrame, header: bool = True) -> str:
    """Format the result of `Forecast.to_table` as CSV, with the columns `FORECAST_HEADER` at either resolution."""
    return to_csv(table.reindex(columns=FORECAST_HEADER), header=header)


def build_issue_table(issues: Sequence[Issue]) -> pd.DataFrame:
    """Build a table with the columns `ISSUE_HEADER` from one or more issues of one city, model and resolution."""
    forecast = stack_issues(issues)
    rows_per_issue = np.isfinite(forecast.value).sum(axis=(1, 2, 3))
    table = forecast.to_table(issues[0].model).assign(
        issued_at=pd.DatetimeIndex([issue.issued_at for issue in issues]).repeat(rows_per_issue),
        fallback=np.array([issue.fallback for issue in issues], object).repeat(rows_per_issue),
    )
    return table.reindex(columns=ISSUE_HEADER)
