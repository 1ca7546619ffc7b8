"""The `/healthz` and `/metrics` routes. Their names and docstrings are part of the OpenAPI description."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from airq_app.web.context import AppContext, CurrentContext
from airq_app.web.readings import load_latest_readings
from airq_core.clock import HOUR, format_iso
from airq_core.store.browsing import list_open_alerts

router = APIRouter()
# The label names and the help text of each gauge.
GAUGES: dict[str, tuple[list[str], str]] = {
    "problems": ([], "Things that need attention."),
    "undelivered_messages": ([], "Recent alert messages that have not gone out."),
    "disk_free_bytes": ([], "Free space under AIRQ_HOME."),
    "aqi": (["city"], "The newest hourly AQI, while it is current."),
    "observation_age_seconds": (["city"], "Since the end of the newest hour."),
    "missing_hours": (["city"], "In the week up to the newest hour."),
    "open_alerts": (["city"], "Episodes that have not closed."),
    "forecast_age_seconds": (["city", "resolution"], "Since the newest published origin."),
    "forecast_fallback": (["city", "resolution"], "1 if the newest published forecast is a fallback."),
    "model_age_seconds": (["model", "city"], "Since the end of the data that a fit saw."),
    "last_run_completed": (["flow"], "1 if the flow's last run completed."),
}


@router.get("/healthz", name="healthz", responses={503: {"description": "The database is down."}})
def get_health(context: CurrentContext) -> dict[str, Any]:
    """200 while the database answers, since restarting the dashboard cures nothing else. `ok` is `airq status`'s."""
    health = context.get_health()
    return {"ok": health.ok, "checked_at": format_iso(health.checked_at), "problems": health.problems}


@router.get("/metrics", name="metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(context: CurrentContext) -> Response:
    """For Prometheus. A city with nothing to measure has no sample."""
    return Response(generate_latest(GaugeCollector(context)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class GaugeCollector:
    """A Prometheus collector that reads the `GAUGES` from the store on each scrape."""

    context: AppContext

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield a metric family with the current samples for each of the `GAUGES`."""
        families = {
            name: GaugeMetricFamily(f"airq_{name}", help_text, labels=label_names)
            for name, (label_names, help_text) in GAUGES.items()
        }
        for name, value, *label_values in self._iter_samples():
            families[name].add_metric(label_values, value)
        yield from families.values()

    def _iter_samples(self) -> Iterator[tuple[Any, ...]]:
        """Yield each sample as (gauge name, value, *label values)."""
        health = self.context.get_health()
        now = self.context.clock()
        with self.context.database.read() as connection:
            readings = load_latest_readings(connection, self.context)
            alert_counts = Counter(alert.city for alert in list_open_alerts(connection))
        yield "problems", len(health.problems)
        yield "undelivered_messages", health.undelivered_alerts
        yield "disk_free_bytes", health.disk_free_bytes
        for city_health in health.cities:
            city = city_health.city
            yield "open_alerts", alert_counts[city], city
            if reading := readings.get(city):
                yield "observation_age_seconds", (now - reading.observed_at).total_seconds(), city
                yield "missing_hours", sum((last - first) // HOUR + 1 for first, last in city_health.gaps), city
                if reading.aqi is not None and not reading.is_stale:
                    yield "aqi", reading.aqi, city
            for resolution, origin in city_health.forecast_origins.items():
                yield "forecast_age_seconds", (now - origin).total_seconds(), city, resolution
                yield "forecast_fallback", resolution in city_health.fallbacks, city, resolution
        for fit in health.models:
            if fit.trained_through:
                yield "model_age_seconds", (now - fit.trained_through).total_seconds(), fit.model, fit.city
        for flow, run in health.last_runs.items():
            yield "last_run_completed", run["state"] == "completed", flow
