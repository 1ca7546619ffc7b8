"""Export alert episodes as a table with one row per episode."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from airq_core.domain.episode import Episode

ALERT_HEADER = ["id", "city", "resolution", "variable", "state", "threshold", "colour", "starts_at", "ends_at", "peak"]
ALERT_HEADER += ["chance", "primary", "origin", "opened_at", "closed_at", "acknowledged_by", "colour_chance"]
_TIME_DTYPES = dict.fromkeys(["starts_at", "ends_at", "origin", "opened_at", "closed_at"], "datetime64[s]")
_FLOAT_DTYPES = dict.fromkeys(["threshold", "peak", "chance", "colour_chance"], "float64")


def build_alert_table(episodes: Sequence[Episode]) -> pd.DataFrame:
    """Build a table with the columns `ALERT_HEADER`: an open episode's current finding, or a closed one's worst."""
    table = pd.DataFrame([_build_alert_row(episode) for episode in episodes], columns=ALERT_HEADER)
    return table.astype(_TIME_DTYPES | _FLOAT_DTYPES)


def _build_alert_row(episode: Episode) -> dict[str, Any]:
    """Merge the fields of `episode` and its finding with their derived state, colour and period."""
    finding = episode.finding
    row = vars(episode) | vars(finding) | {"state": episode.state, "colour": finding.colour}
    if period := finding.period:
        row["starts_at"], row["ends_at"] = period
    return row
