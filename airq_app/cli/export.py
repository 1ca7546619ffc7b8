"""The `airq export` command, which streams stored records as CSV."""

import os
import sys
from datetime import datetime
from typing import Annotated, Literal

import typer

from airq_app.cli.options import CityOption, open_installation
from airq_core import clock
from airq_core.domain.variables import RESOLUTIONS, Resolution
from airq_core.errors import UsageError

app = typer.Typer()


@app.command("export")
def export_records(
    what: Literal[
        "observations",
        "forecasts",
        "contributions",
        "alerts",
        "weather",
        "guidance",
        "attainment",
        "normalized",
        "change",
    ],
    city: CityOption = None,
    resolution: Annotated[Resolution | None, typer.Option(help="By default, both.")] = None,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="The first time, such as 2023-12-01.")] = None,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="The last time. A date reaches to 23:59.")] = None,
    model: Annotated[str | None, typer.Option(help="For forecasts. By default, every model.")] = None,
    off_record: Annotated[
        bool, typer.Option("--off-record", help="For forecasts: only reruns of live ones, and misdated ones.")
    ] = False,
) -> None:
    """Write stored records to standard output as CSV. By default, those of every stored city."""
    from airq_core.export.assessments import ASSESSMENT_KINDS, iter_assessment_csv
    from airq_core.export.stream import iter_csv_chunks
    from airq_core.forecasting.model_names import list_known_models, validate_model_name
    from airq_core.store.watched_places import load_gazetteer

    if (model or off_record) and what != "forecasts":
        option_name = "--model" if model else "--off-record"
        raise UsageError(f"{option_name} chooses among forecasts, not {what}.")
    first = datetime.min if start is None else clock.parse_time(start)
    last = datetime.max if end is None else clock.parse_period_end(end)
    if last < first:
        raise UsageError(f"--end {end} is before --start {start}.")

    with open_installation() as (settings, database), database.read() as connection:
        gazetteer = load_gazetteer(database, settings)
        cities = gazetteer.resolve_names(city) if city else None
        resolutions = [resolution] if resolution else RESOLUTIONS
        models = [validate_model_name(connection, model)] if model else list_known_models(connection)
        now = clock.now()
        if what not in ASSESSMENT_KINDS:
            chunks = iter_csv_chunks(
                connection, what, cities, resolutions, models, now, first=first, last=last, on_record=not off_record
            )
        elif resolution == "hourly":
            raise UsageError(f"`airq export {what}` has only daily values. Leave out --resolution.")
        else:
            chunks = iter_assessment_csv(connection, settings, gazetteer, what, city, now, first, last)
        try:
            for chunk in chunks:
                sys.stdout.buffer.write(chunk.encode())  # UTF-8 regardless of the locale
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            # The reader, such as `head`, closed the pipe. Redirect stdout so that the flush at exit does not fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
