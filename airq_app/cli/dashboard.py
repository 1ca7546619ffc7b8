"""The `airq dashboard` command, which runs the web server without the scheduler."""

from typing import Annotated

import typer

from airq_app.cli.options import open_installation, print_warnings

app = typer.Typer()


@app.command("dashboard")
def serve_dashboard(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="In place of dashboard.port.")] = None,
    host: Annotated[
        str | None, typer.Option(help="In place of dashboard.host. Any but loopback needs a secret.")
    ] = None,
) -> None:
    """Serve the pages and the HTTP API alone."""
    from airq_app.web.server import create_dashboard_server
    from airq_core.operations.settings_check import load_config
    from airq_core.store.database import TemporaryDatabase

    options = {"host": host, "port": port}
    overrides = {name: value for name, value in options.items() if value is not None}
    config = load_config()
    print_warnings(config.problems)
    with open_installation(if_absent="temporary", settings=config.settings) as (settings, database):
        dashboard_settings = settings.dashboard.model_copy(update=overrides)
        settings = settings.model_copy(update={"dashboard": dashboard_settings})
        server = create_dashboard_server(settings, database)
        typer.echo(f"The dashboard is at {server.url}")
        if isinstance(database, TemporaryDatabase):
            typer.echo(f"Nothing is stored yet for {settings.home}. The pages will show it when it is.", err=True)
        server.run()
