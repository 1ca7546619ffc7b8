"""The `airq import` command, and `airq imports`, which lists and undoes imports."""

import gc
from pathlib import Path
from typing import Annotated, Literal

import typer

from airq_app.cli.options import open_installation
from airq_core import clock
from airq_core.domain.variables import MAX_RUN_DELAY_HOURS, RUN_DELAY_HOURS
from airq_core.errors import UsageError

app = typer.Typer()
imports_app = typer.Typer()
app.add_typer(imports_app, name="imports")


@app.command("import")
def import_files(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders and zips.")],
    city: Annotated[
        list[str] | None, typer.Option("--city", metavar="CITY", help="The city of a table that does not name it.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEADING=MEANING", help='What a heading means, such as "obs_tm=time (UTC)" or "x=ignore".'
        ),
    ] = None,
    audited: Annotated[bool, typer.Option("--audited", help="These observations outrank every other source.")] = False,
    issue_hour: Annotated[
        int | None, typer.Option(min=0, max=23, metavar="HOUR", help="For forecasts that give only a date of issue.")
    ] = None,
    run_delay: Annotated[
        int,
        typer.Option(
            min=0,
            max=MAX_RUN_DELAY_HOURS,
            metavar="HOURS",
            help="From a model's nominal start (init_time, 起报时间) until its output is available.",
        ),
    ] = RUN_DELAY_HOURS,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model name under which gridded forecasts are stored.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read a date such as 1/2/14.")
    ] = None,
    co_unit: Annotated[
        Literal["mg", "ug"] | None, typer.Option(help="CO's unit per m³, where it is unlikely as written.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="The decimal mark, where 1,667 leaves it open.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and write nothing.")] = False,
) -> None:
    """Import observations, weather, forecasts and emissions from CSV, text, Excel, NetCDF and GRIB files."""
    # These modules create objects that live until exit, so collecting garbage among them only costs time.
    gc.disable()
    try:
        from airq_core.sources.files.layouts.row_series import to_source_name
        from airq_core.sources.files.options import ImportOptions
        from airq_core.sources.imports.importer import import_paths
        from airq_core.store.watched_places import list_watched_cities, load_gazetteer
        from airq_core.tabular.headings import check_column_meanings
    finally:
        gc.freeze()
        gc.enable()

    column_meanings = _parse_column_options(column or [])
    check_column_meanings(column_meanings)
    with open_installation(if_absent="temporary" if dry_run else "create") as (settings, database):
        gazetteer = load_gazetteer(database, settings)
        city_names = {gazetteer.find_place(name).name for name in city or [] if name != "all"}
        if len(city_names) > 1:
            raise UsageError("--city says whose table a file is, so it takes one city. Import each city on its own.")
        options = ImportOptions(
            city=next(iter(city_names), None),
            date_order=date_order,
            co_unit=co_unit,
            decimal=decimal,
            places=gazetteer,
            columns=column_meanings,
            audited=audited,
            issue_hour=issue_hour,
            run_delay_hours=run_delay,
            source=to_source_name(source, has_pollutants=True) if source else None,
        )
        now = clock.now()
        watched_cities = list_watched_cities(database, settings, now, gazetteer)
        summary = import_paths(database, settings.home, paths, now, options, dry_run=dry_run, watched=watched_cities)
    typer.echo(summary.format_report())
    for refusal in summary.format_refusals():
        typer.echo(refusal, err=True)
    if summary.refused_files or not summary.stored:
        raise typer.Exit(1)


def _parse_column_options(options: list[str]) -> dict[str, str]:
    """Parse `HEADING=MEANING` strings, each split at its last `=`, into the meanings by heading."""
    meanings = {}
    for option in options:
        heading, _, meaning = option.rpartition("=")
        meanings[heading] = meaning
    return meanings


@imports_app.callback(invoke_without_command=True)
def show_imports(context: typer.Context) -> None:
    """List imports, or undo one."""
    if context.invoked_subcommand:
        return
    from airq_core.export.markdown import format_markdown_table
    from airq_core.store.batches import list_imports

    with open_installation() as (_, database), database.read() as connection:
        batches = list_imports(connection)
    if not batches:
        typer.echo("Nothing has been imported.")
        return
    rows = [["Number", "Imported", "State", "Files"]]
    for batch in batches:
        state = "undone" if batch.undone_at else "stored"
        rows.append([str(batch.id), f"{batch.available_at:%Y-%m-%d %H:%M}", state, batch.name])
    typer.echo(format_markdown_table(rows))


@imports_app.command("undo")
def undo_import(number: Annotated[int, typer.Argument(min=1, max=2**31 - 1, help="From `airq imports`.")]) -> None:
    """Remove what an import brought. The values that it replaced stand again, and models forget it."""
    from airq_core.sources.imports.importer import revert_import

    with open_installation() as (_, database):
        result = revert_import(database, number, clock.now())
    typer.echo(f"Import {number} is undone: {result.row_count:,} rows removed.")
    if result.fit_count:
        typer.echo(f"Fits that had learned from it, and no longer serve: {result.fit_count:,}.")
        typer.echo("A running `airq up` refits them shortly. Otherwise the next `airq run train` does.")
