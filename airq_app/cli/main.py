"""The `airq` entry point: registers the commands, configures logging and turns errors into exit statuses."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated

import typer

from airq_app.cli import (
    advice,
    alerts,
    backtest,
    backup,
    dashboard,
    demo,
    doctor,
    dust_days,
    explain,
    export,
    forecast,
    imports,
    init,
    models,
    report,
    reproduce,
    run,
    status,
    up,
)
from airq_core import __version__
from airq_core.errors import AirqError

PROJECT_PACKAGES = ("airq_core", "airq_app", "deployments", "flows", "tasks")
GC_THRESHOLD = 10_000

app = typer.Typer(
    help="Air-quality forecasts and AQI alerts for Chinese cities. Start with `airq demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
for module in (
    demo,
    init,
    doctor,
    up,
    run,
    imports,
    forecast,
    advice,
    explain,
    export,
    report,
    dashboard,
    status,
    backup,
    backtest,
    reproduce,
):
    app.add_typer(module.app)
for group in (alerts, dust_days, models):
    app.add_typer(group.app, name=group.app.info.name)


def _print_version(requested: bool) -> None:
    """Print the version and exit, if `requested`."""
    if requested:
        typer.echo(f"airq-forecast {__version__}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _configure_logging() -> None:
    """Send the INFO records of `PROJECT_PACKAGES` to standard error. Other libraries keep their default levels."""
    handler = logging.StreamHandler()
    for package in PROJECT_PACKAGES:
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.handlers = [handler]
        logger.propagate = False


def main() -> None:
    """Configure logging and garbage collection, and run the command in `sys.argv`.

    An `AirqError` or `OSError` is printed without a traceback, and the process exits with its `exit_status`, or 1.
    """
    # The libraries allocate a million objects that live until exit. At the default threshold, the garbage collector
    # spent a fifth of a run scanning them.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    _configure_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # some encodings, such as GBK, lack ³
    try:
        app(prog_name="airq")
    except (AirqError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
