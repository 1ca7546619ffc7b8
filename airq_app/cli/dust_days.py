"""The `airq dust-days` commands, which import, list and remove the official dust days."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from airq_app.cli.options import CityOption, open_installation
from airq_core import clock
from airq_core.errors import UnreadableFileError, UsageError

app = typer.Typer(name="dust-days")


@app.callback(invoke_without_command=True)
def list_dust_days(context: typer.Context) -> None:
    """List the official dust days that annual targets deduct, or import them."""
    if context.invoked_subcommand:
        return
    from airq_core.export.markdown import format_markdown_table
    from airq_core.store.dust_lists import load_dust_lists

    with open_installation() as (_, database), database.read() as connection:
        dust_lists = load_dust_lists(connection)
    rows = [
        [entry.city, f"{entry.last_day:%Y-%m-%d}", " ".join(f"{day:%m-%d}" for day in entry.days)]
        for entry in dust_lists
    ]
    if rows:
        print(format_markdown_table([["city", "from 1 January through", "dust days"], *rows]))
    else:
        print("No official list is stored, so dust days are estimated. Import one with `airq dust-days import FILE`.")


@app.command("import")
def import_dust_days(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or Excel, with the columns city and date.")],
    city: CityOption = None,
    through: Annotated[str | None, typer.Option(metavar="DATE", help="The last day that the list covers.")] = None,
    date_order: Annotated[Literal["ymd", "dmy", "mdy"] | None, typer.Option(help="Of dates such as 3/4/23.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Drop the stored days of these cities and years.")] = False,
) -> None:
    """Add an official list. It replaces the estimate for its cities, and for those of --city, in its years."""
    from airq_core.sources.dust_lists import read_dust_lists
    from airq_core.store.dust_lists import save_dust_lists
    from airq_core.store.watched_places import load_gazetteer

    latest_day = clock.get_last_complete_day(clock.now())
    last_day = clock.floor_day(clock.parse_time(through)) if through else None
    if last_day and last_day > latest_day:
        raise UsageError(f"--through {through} is after {latest_day:%Y-%m-%d}, the last complete day.")
    with open_installation(if_absent="create") as (settings, database):
        gazetteer = load_gazetteer(database, settings)
        cities = gazetteer.resolve_names(city or [])
        try:
            dust_lists = read_dust_lists(file, gazetteer, cities, latest_day, through=last_day, date_order=date_order)
        except UnreadableFileError as error:
            raise UnreadableFileError(f"{file} was not imported. {error}") from None
        with database.write() as connection:
            saved_lists = save_dust_lists(connection, dust_lists, replace=replace)
    for imported, saved in zip(dust_lists, saved_lists, strict=True):
        earlier_count = len(saved.days) - len(imported.days)
        note = f" {earlier_count} of them were stored earlier; --replace drops those." if earlier_count else ""
        print(f"{saved.city}: {len(saved.days)} dust days from {saved.year}-01-01 to {saved.last_day:%Y-%m-%d}.{note}")


@app.command("remove")
def remove_dust_days(
    year: Annotated[int, typer.Argument(min=1, max=9999, help="Such as 2023.")], city: CityOption = None
) -> None:
    """Remove one year's official lists, so that its dust days are estimated again. By default, every city's."""
    from airq_core.store.dust_lists import delete_dust_lists
    from airq_core.store.watched_places import load_gazetteer

    with open_installation() as (settings, database):
        gazetteer = load_gazetteer(database, settings)
        with database.write() as connection:
            count = delete_dust_lists(
                connection, gazetteer.resolve_names(city) if city else gazetteer.stored_names, year
            )
    print(f"Removed {count} lists of {year}.")
