"""The `airq forecast` command, which prints stored forecasts and open alerts as Markdown."""

from datetime import datetime
from typing import Annotated

import typer

from airq_app.cli.options import open_installation, print_warnings
from airq_core import clock
from airq_core.errors import AirqError
from airq_core.i18n.catalogue import Language

app = typer.Typer()


@app.command("forecast")
def show_forecast(
    city: Annotated[str | None, typer.Argument(help="By default, each watched city.")] = None,
    as_of: Annotated[str | None, typer.Option(metavar="TIME", help="Show what stood at this earlier time.")] = None,
    language: Annotated[Language, typer.Option("--language", "--lang", help="Chinese or English.")] = "en",
) -> None:
    """Show a city's newest published forecast, and its open alerts."""
    from airq_core.domain.freshness import find_stopped_places
    from airq_core.export.summary import format_alerts_markdown, format_forecast_markdown
    from airq_core.operations.settings_check import check_city_names, load_config
    from airq_core.store.freshness import load_newest_timestamps
    from airq_core.store.watched_places import load_gazetteer, resolve_selected_cities

    now = clock.now()
    as_of_time = None if as_of is None else min(clock.to_end_of_minute(clock.parse_time(as_of)), now)
    cutoff = as_of_time or now
    requested_names = [city] if city else None
    config = load_config()
    with open_installation(settings=config.settings) as (settings, database), database.read() as connection:
        gazetteer = load_gazetteer(database, settings, lazy=True)
        config = check_city_names(config, gazetteer)
        cities = resolve_selected_cities(database, config.settings, requested_names)
        explicit_names = gazetteer.resolve_explicit_names(requested_names or config.settings.cities)
        stopped_places = find_stopped_places(load_newest_timestamps(connection, cities, cutoff), explicit_names)
        markdown_by_city = {name: format_forecast_markdown(connection, name, cutoff, language) for name in cities}
        sections = [markdown for markdown in markdown_by_city.values() if markdown]
        sections += format_alerts_markdown(connection, cities, now, as_of_time, language)
    if sections:
        typer.echo("\n\n".join(sections))
    print_warnings(config.problems)

    cities_without_forecast = [name for name, markdown in markdown_by_city.items() if not markdown]
    skipped_cities = [name for name in cities_without_forecast if name in stopped_places]
    missing_cities = [name for name in cities_without_forecast if name not in stopped_places]
    if skipped_cities:
        typer.echo(f"Left out for lack of recent observations: {', '.join(skipped_cities)}.", err=True)
    if missing_cities:
        raise AirqError(_format_missing_forecast_error(missing_cities, as_of_time))


def _format_missing_forecast_error(cities: list[str], as_of_time: datetime | None) -> str:
    """Format the error for `cities` that have no forecast, with the command that issues one for the first."""
    subject = ", ".join(cities)
    command = f"airq run daily --city {cities[0]}"
    if as_of_time:
        subject += f" as of {as_of_time:%Y-%m-%d %H:%M}"
        command += f" --as-of {as_of_time:%Y-%m-%dT%H:%M}"
    return f"There is no forecast for {subject}. Try `{command}`."
