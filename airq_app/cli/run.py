"""The `airq run` command, which runs one flow once."""

from typing import Annotated, Literal

import typer

from airq_app.cli.options import CityOption

app = typer.Typer()


@app.command("run")
def run_single_flow(
    flow: Annotated[Literal["hourly", "daily", "train", "backfill"], typer.Argument(help="The flow to run.")],
    city: CityOption = None,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Use stored data up to this hour, fetch nothing and notify nobody."),
    ] = None,
) -> None:
    """Run one flow, once. It appears in Prefect's UI if `airq up` is running."""
    from airq_core.clock import parse_time
    from airq_core.operations.settings_check import load_config
    from deployments.single_run import configure_prefect_client, run_flow

    origin = None if as_of is None else parse_time(as_of)
    is_orchestrated = configure_prefect_client(load_config().settings)
    run_flow(flow, city, origin, orchestrated=is_orchestrated)
