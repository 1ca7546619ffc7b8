"""The tables, by subject. A change here needs a migration in `store/migrations/versions`."""

from airq_core.store.schema import alerts, amendments, dust_lists, fits, forecasts, guidance, observations, runs, scores
from airq_core.store.schema.base import metadata

__all__ = [
    "alerts",
    "amendments",
    "dust_lists",
    "fits",
    "forecasts",
    "guidance",
    "metadata",
    "observations",
    "runs",
    "scores",
]
