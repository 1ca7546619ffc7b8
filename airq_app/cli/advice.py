"""The `airq advice` and `airq bulletin` commands, which print what the pages of those names show."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airq_app.cli.options import open_installation
from airq_core import clock
from airq_core.errors import AirqError, UsageError
from airq_core.i18n.catalogue import Language
from airq_core.i18n.messages import Message

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from airq_app.web.filing.loading import FormatterLoader

app = typer.Typer()

RegionOption = Annotated[
    str | None,
    typer.Option("--city", metavar="CITY", help="A province, group or city. By default, the first name in `cities`."),
]
AsOfOption = Annotated[
    str | None, typer.Option("--as-of", "--at", metavar="TIME", help="Show what was known at this earlier time.")
]
LanguageOption = Annotated[Language, typer.Option("--language", "--lang", help="Chinese or English.")]


@app.command("advice")
def show_advice(
    city: RegionOption = None,
    as_of: AsOfOption = None,
    language: LanguageOption = "en",
    out: Annotated[Path | None, typer.Option(metavar="FILE.docx", help="Also write the letter for Word.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the object of /api/v1/advice.")] = False,
) -> None:
    """Advise a region's warning: the colour, the cities, the period and the reasons."""
    from airq_app.web.filing.advice_record import build_advice_record

    _check_suffix(out, ".docx")
    with _open_loader(city, as_of, language) as (loader, connection):
        formatter = loader.load_advice(connection)
    if formatter is None:
        raise AirqError(Message("web.no_daily_forecast", city=loader.name))
    if out:
        from airq_app.web.filing.letter import build_letter

        out.write_bytes(build_letter(formatter, loader.settings))
    typer.echo(build_advice_record(formatter).model_dump_json(indent=2) if as_json else formatter.format_text())


@app.command("bulletin")
def show_bulletin(
    city: RegionOption = None,
    as_of: AsOfOption = None,
    language: LanguageOption = "en",
    out: Annotated[Path | None, typer.Option(metavar="FILE.xlsx", help="Also write the workbook.")] = None,
) -> None:
    """Print the bulletin as amended: the regional paragraph, and each city's days."""
    from airq_app.web.filing.workbook import build_workbook

    _check_suffix(out, ".xlsx")
    with _open_loader(city, as_of, language) as (loader, connection):
        formatter = loader.load_bulletin(connection)
    if formatter is None:
        raise AirqError(Message("web.no_daily_forecast", city=loader.name))
    if out:
        out.write_bytes(build_workbook(formatter))
    typer.echo(formatter.format_text())


def _check_suffix(path: Path | None, suffix: str) -> None:
    """Raise `UsageError` if `path` is given and its name does not end in `suffix`."""
    if path and path.suffix.lower() != suffix:
        raise UsageError(f"--out must name a {suffix} file, not {path}.")


@contextmanager
def _open_loader(
    city: str | None, as_of: str | None, language: Language
) -> Iterator[tuple["FormatterLoader", "Connection"]]:
    """Open the installation, and yield the loader for the options `city` and `as_of` with a read connection."""
    from airq_app.web.filing.loading import FormatterLoader
    from airq_app.web.page_translator import PageTranslator
    from airq_core.domain.places import is_all_keyword
    from airq_core.store.watched_places import load_gazetteer

    now = clock.now()
    cutoff = min(clock.to_end_of_minute(clock.parse_time(as_of)), now) if as_of else now
    with open_installation() as (settings, database):
        text = city or next(iter(settings.cities), None)
        if text is None or is_all_keyword(text):
            raise UsageError("Choose one province, group or city, as in --city 河北.")
        gazetteer = load_gazetteer(database, settings)
        name = gazetteer.find_group_name(text) or gazetteer.find_place(text).name
        translator = PageTranslator(language, cutoff, gazetteer.get_place)
        loader = FormatterLoader(settings, gazetteer, translator, name, gazetteer.resolve_arguments([name]), cutoff)
        with database.read() as connection:
            yield loader, connection
