"""The `airq up` command, which runs the live service or adds cities to a running one."""

import os
from typing import Annotated

import typer

from airq_app.cli.options import open_installation, print_warnings
from airq_core.errors import UsageError

app = typer.Typer()


@app.command("up")
def start_service(
    city: Annotated[
        list[str] | None,
        typer.Option(
            "--city", metavar="CITY", help="Add a place to the watched ones in airq.toml, even while the service runs."
        ),
    ] = None,
) -> None:
    """Run the live service until it is stopped: Prefect's server and UI, the schedules, and the dashboard."""
    from airq_core.operations.settings_check import check_city_names, load_config
    from airq_core.settings.editing import add_cities
    from airq_core.settings.root import CITIES_VARIABLE, SETTINGS_FILE_NAME, load_settings
    from airq_core.store.watched_places import filter_unwatched_names, load_gazetteer, resolve_selected_cities
    from deployments.service import run_service
    from deployments.service_lock import find_running_service

    config = load_config(fall_back=False)
    with open_installation(if_absent="create", settings=config.settings) as (settings, database):
        config = check_city_names(config, load_gazetteer(database, settings))
        new_cities = filter_unwatched_names(database, settings, city or [])
        extended_settings = config.settings.model_copy(update={"cities": [*config.settings.cities, *new_cities]})
        resolve_selected_cities(database, extended_settings, None)  # raises if there is no city to watch
    print_warnings(config.problems)

    running_service = find_running_service(settings)
    if new_cities:
        names = ", ".join(new_cities)
        if running_service and running_service.cities_are_fixed:
            raise UsageError(
                f"The running service has its cities from {CITIES_VARIABLE}. Add {names} to that, and start it again."
            )
        if not running_service and os.environ.get(CITIES_VARIABLE):
            os.environ[CITIES_VARIABLE] = ",".join([*settings.cities, *new_cities])
            message = f"Watching {names} too, until the service stops. To keep it so, add to {CITIES_VARIABLE}."
            typer.echo(message, err=True)
        else:
            settings_path = settings.home / SETTINGS_FILE_NAME
            add_cities(settings_path, new_cities)
            typer.echo(f"Added {names} to the watched cities in {settings_path}.", err=True)
        if running_service:
            typer.echo("The service is already running, and begins fetching and forecasting in a moment.", err=True)
            return
    run_service(load_settings(), dashboard=["airq_app.cli.main:main", "dashboard"])
