"""The `airq status` command, which prints the health report as text or JSON."""

import json
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from airq_app.cli.options import CityOption, open_installation
from airq_core import clock
from airq_core.domain.variables import RESOLUTIONS

if TYPE_CHECKING:
    from airq_core.operations.health import HealthReport
    from airq_core.operations.readiness import Readiness
    from airq_core.store.trainings import FitStatus

app = typer.Typer()

MAX_LISTED_GAPS = 3


@app.command("status")
def show_status(
    city: CityOption = None, as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False
) -> None:
    """Check settings, data, forecasts, models, alerts and disk. Exits 1 when something needs attention."""
    from airq_core.operations.health import check_health
    from airq_core.operations.readiness import assess_readiness
    from airq_core.operations.settings_check import check_city_names, load_config
    from airq_core.store.watched_places import load_gazetteer

    try:
        config = load_config()
        with open_installation(settings=config.settings) as (settings, database):
            config = check_city_names(config, load_gazetteer(database, settings, lazy=True))
            health = check_health(database, config.settings, clock.now(), city, config.problems)
            with database.read() as connection:
                cities = [state.city for state in health.cities]
                readiness = assess_readiness(connection, config.settings, cities, health.checked_at)
    except Exception as error:  # with --json, every failure must still produce JSON
        if as_json:
            typer.echo(json.dumps({"ok": False, "problems": [str(error) or repr(error)]}, ensure_ascii=False))
        raise
    if as_json:
        payload = {"ok": health.ok} | asdict(health) | {"readiness": {"ready": readiness.is_ready} | asdict(readiness)}
        typer.echo(json.dumps(payload, ensure_ascii=False, indent=1, default=clock.format_iso))
    else:
        typer.echo(_format_health_report(health, readiness))
    raise typer.Exit(0 if health.ok else 1)


def _format_health_report(health: "HealthReport", readiness: "Readiness") -> str:
    """Format both as Markdown: tables of cities, models and inputs, undelivered alerts, free disk and problems."""
    from airq_core.export.markdown import format_markdown_table
    from airq_core.operations.readiness import group_paper_models

    sections = []
    if health.cities:
        sections.append(format_markdown_table(_build_city_rows(health)))
    listed_fits, paper_models_line = group_paper_models(health.models, health.checked_at)
    if listed_fits:
        sections.append(format_markdown_table(_build_model_rows(listed_fits, health.checked_at)))
    if paper_models_line:
        sections.append(paper_models_line)
    sections.append(readiness.summary)
    if readiness.inputs:
        input_rows = [[status.name, status.state, status.in_use] for status in readiness.inputs]
        sections.append(format_markdown_table([["Input", "State", "In use"], *input_rows]))
    if advice := [f"- {status.name}: {status.advice}" for status in readiness.inputs if status.advice]:
        sections.append("\n".join(advice))
    free_gigabytes = health.disk_free_bytes / 1e9
    sections.append(f"Undelivered alerts: {health.undelivered_alerts}. Free disk: {free_gigabytes:.1f} GB.")
    sections.append("\n- ".join(["Needs attention:", *health.problems]) if health.problems else "All is well.")
    return "\n\n".join(sections)


def _build_city_rows(health: "HealthReport") -> list[list[str]]:
    """Build a header and one row per city, with the ages of its data and forecasts and its most recent data gaps."""
    from airq_core.store.gaps import describe_gap

    rows = [["City", "Data age", "Hourly forecast", "Daily forecast", "Gaps in the last week"]]
    for city in health.cities:
        newest_data_time = city.newest_hour
        if newest_data_time is None and city.newest_day:
            newest_data_time = city.newest_day + clock.DAY
        row = [city.city, _format_age_cell(newest_data_time, health.checked_at)]
        for resolution in RESOLUTIONS:
            age = _format_age_cell(city.forecast_origins.get(resolution), health.checked_at)
            row.append(f"{age}, fallback" if resolution in city.fallbacks else age)
        gaps = "; ".join(map(describe_gap, city.gaps[-MAX_LISTED_GAPS:]))
        if len(city.gaps) > MAX_LISTED_GAPS:
            gaps += " and earlier ones"
        row.append(gaps or "none")
        rows.append(row)
    return rows


def _build_model_rows(fits: "list[FitStatus]", now: datetime) -> list[list[str]]:
    """Build a header and one row per fit, with its age and why it is not being refitted."""
    rows = [["Model", "City", "Age", "Note"]]
    for fit in fits:
        if fit.held:
            note = "held by a rollback"
        elif fit.imported:
            note = "imported"
        elif fit.missing_days:
            note = f"lacks {fit.missing_days} days of history"
        else:
            note = fit.problem or ""
        rows.append([fit.model, fit.city or "all", _format_age_cell(fit.trained_through, now), note])
    return rows


def _format_age_cell(timestamp: datetime | None, now: datetime) -> str:
    """Format the time from `timestamp` to `now`, or "none" if `timestamp` is None."""
    return clock.format_age(now - timestamp) if timestamp else "none"
