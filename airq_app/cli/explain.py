"""The `airq explain` and `airq scenario` commands. Neither stores anything."""

import sys
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from airq_app.cli.options import CityOption, open_installation
from airq_core import clock
from airq_core.domain.scenario import SCENARIO, Scenario, parse_shift_hours
from airq_core.domain.variables import Resolution
from airq_core.errors import AirqError, UsageError
from airq_core.i18n.catalogue import Language
from airq_core.i18n.translator import Translator

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from airq_core.forecasting.scenarios import ScenarioStart
    from airq_core.store.issues import Issue

app = typer.Typer()

AsOfOption = Annotated[str | None, typer.Option(metavar="TIME", help="Use the forecast that stood at this time.")]
LanguageOption = Annotated[Language, typer.Option("--language", "--lang", help="Chinese or English.")]


@app.command("explain")
def explain_forecast(city: CityOption = None, as_of: AsOfOption = None, language: LanguageOption = "en") -> None:
    """Show why the daily forecast of a city, or the mean of several, is what it is, and which episodes it resembles."""
    from airq_core.export.explanations import format_analogs_markdown, format_contributions_markdown
    from airq_core.forecasting.analogs import load_analogs
    from airq_core.forecasting.explanation import load_explanation
    from airq_core.store.watched_places import resolve_selected_cities

    _ = Translator(language)
    with open_installation() as (settings, database), database.read() as connection:
        cities = resolve_selected_cities(database, settings, city)
        issues = _require_daily_issues(connection, cities, _parse_cutoff(as_of))
        explanation = load_explanation(connection, issues)
        analogs = load_analogs(connection, issues)
    if explanation:
        contributions = format_contributions_markdown(_, explanation)
    else:
        contributions = _("This forecast was stored without its contributions. The next daily run has them.")
    typer.echo("\n\n".join([_format_heading(_, issues), contributions, format_analogs_markdown(_, analogs)]))


@app.command("scenario")
def write_scenario(
    city: CityOption = None,
    as_of: AsOfOption = None,
    shift_weather: Annotated[
        str, typer.Option(metavar="DURATION", help="24h: the weather comes a day later. -24h: a day earlier.")
    ] = "0h",
    scale_wind: Annotated[float, typer.Option(metavar="FACTOR", help="0.7: the wind is 30% weaker.")] = 1.0,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use only this stored source of weather, or of pollutants.")
    ] = None,
    resolution: Annotated[Resolution, typer.Option(help="Ten days, or 72 hours.")] = "daily",
    compare: Annotated[
        bool, typer.Option("--compare", help="Show the daily AQI beside the issued forecast, in place of CSV.")
    ] = False,
    language: LanguageOption = "en",
) -> None:
    """Forecast again with altered weather, and write the columns of `airq export forecasts`. Nothing is stored."""
    from airq_core.export.csv_format import to_csv
    from airq_core.export.explanations import format_comparison_markdown
    from airq_core.export.forecasts import ISSUE_HEADER
    from airq_core.forecasting.scenario_comparison import compare_scenario
    from airq_core.forecasting.scenarios import run_scenario
    from airq_core.store.watched_places import resolve_selected_cities

    scenario = Scenario(parse_shift_hours(shift_weather), scale_wind, source)
    if compare and resolution == "hourly":
        raise UsageError("--compare shows the daily forecast. Leave out --resolution hourly.")
    cutoff = _parse_cutoff(as_of)
    with open_installation() as (settings, database), database.read() as connection:
        cities = resolve_selected_cities(database, settings, city)
        if compare:
            _ = Translator(language)
            issues = _require_daily_issues(connection, cities, cutoff)
            comparison = compare_scenario(connection, settings, issues, scenario)
            typer.echo(f"{_format_heading(_, issues)}\n\n{format_comparison_markdown(_, comparison)}")
            return
        tables = []
        for start, start_cities in _choose_starts(connection, cities, resolution, cutoff, bool(as_of)).items():
            forecast = run_scenario(connection, settings, start_cities, start, scenario)
            tables.append(forecast.to_table(SCENARIO).reindex(columns=ISSUE_HEADER))
    if not any(map(len, tables)):
        raise AirqError(f"There are too few observations for a forecast as of {cutoff:%Y-%m-%d %H:%M}.")
    text = "".join(to_csv(table, header=index == 0) for index, table in enumerate(tables))
    sys.stdout.buffer.write(text.encode())  # UTF-8 regardless of the locale


def _parse_cutoff(as_of: str | None) -> datetime:
    """Return the end of the minute `as_of`, or the present if that is earlier or `as_of` is None."""
    now = clock.now()
    return now if as_of is None else min(clock.to_end_of_minute(clock.parse_time(as_of)), now)


def _require_daily_issues(connection: "Connection", cities: Sequence[str], cutoff: datetime) -> list["Issue"]:
    """Return the daily issues of `cities` that were in effect at `cutoff`. Raise `AirqError` if there is none."""
    from airq_core.forecasting.explanation import find_region_issues

    issues = find_region_issues(connection, cities, cutoff)
    if not issues:
        raise AirqError(f"There is no daily forecast as of {cutoff:%Y-%m-%d %H:%M}. `airq run daily` issues one.")
    return issues


def _choose_starts(
    connection: "Connection", cities: Sequence[str], resolution: Resolution, cutoff: datetime, is_explicit: bool
) -> dict["ScenarioStart", list[str]]:
    """Group `cities` by where their scenario starts: at their issues in effect, or at `cutoff` if they have none.

    If the user gave the `cutoff`, as `is_explicit` says, an issue that was stale by then does not count.
    """
    from airq_core.forecasting.explanation import find_region_issues
    from airq_core.forecasting.scenario_comparison import group_cities_by_start
    from airq_core.forecasting.scenarios import ScenarioStart
    from airq_core.store.issues import is_forecast_stale

    issues = find_region_issues(connection, cities, cutoff, resolution)
    issues = [issue for issue in issues if not (is_explicit and is_forecast_stale(issue, cutoff))]
    starts = group_cities_by_start(connection, issues) or {ScenarioStart(resolution, clock.floor_hour(cutoff)): []}
    issued_cities = {issue.city for issue in issues}
    starts[max(starts, key=lambda start: start.origin)] += [name for name in cities if name not in issued_cities]
    return starts


def _format_heading(_: Translator, issues: Sequence["Issue"]) -> str:
    """Format a Markdown heading with the cities of `issues` and their latest origin."""
    from airq_core.i18n.formatting import RESOLUTION_NAMES

    cities = _.join_list(issue.city for issue in issues)
    origin = max(issue.origin for issue in issues)
    return "## " + _(
        "{city}: {resolution} forecast from {time}",
        city=cities,
        resolution=_.render(RESOLUTION_NAMES["daily"]),
        time=f"{origin:%Y-%m-%d %H:%M}",
    )
