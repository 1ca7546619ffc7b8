"""The `airq report` command, which writes the monthly verification workbook."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from airq_app.cli.options import CityOption, open_installation
from airq_core import clock
from airq_core.errors import AirqError, UsageError
from airq_core.i18n.catalogue import Language

app = typer.Typer()


@app.command("report")
def write_monthly_report(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The workbook to write, such as 2023-12.xlsx.")],
    city: CityOption = None,
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="By default, last month.")] = None,
    language: Annotated[
        Language | None, typer.Option("--language", "--lang", help="By default, dashboard.language or else zh.")
    ] = None,
) -> None:
    """Write a month's workbook, which compares the filed, published and imported forecasts and persistence."""
    from airq_app.web.page_translator import PageTranslator
    from airq_app.web.reporting.monthly_tables import MonthlyTables
    from airq_app.web.reporting.monthly_workbook import build_monthly_workbook
    from airq_core.store.watched_places import load_gazetteer, resolve_selected_cities
    from airq_core.verification.monthly_report import MonthlyReport

    now = clock.now()
    first_day = _parse_month(month) if month else (clock.floor_day(now).replace(day=1) - clock.DAY).replace(day=1)
    if out.suffix.lower() != ".xlsx":
        raise UsageError(f"--out must name an .xlsx file, not {out}.")
    with open_installation() as (settings, database):
        cities = resolve_selected_cities(database, settings, city)
        gazetteer = load_gazetteer(database, settings)
        with database.read() as connection:
            report = MonthlyReport.load(connection, cities, first_day, now)
    names = [gazetteer.find_group_name(name) or gazetteer.normalize_name(name) for name in city or settings.cities]
    if report is None:
        raise AirqError(
            f"No day of {first_day:%Y-%m} has both a stored forecast and an observation for {', '.join(names)}. "
            "Check --city and --month. `airq backtest` scores a period that has no stored forecasts."
        )
    translator = PageTranslator(language or settings.dashboard.language or "zh", now, gazetteer.get_place)
    out.write_bytes(build_monthly_workbook(MonthlyTables(translator, names, report)))
    print(f"Wrote {out}: {len(report.case_table):,} cases, from {first_day:%Y-%m-%d} to {report.last_day:%Y-%m-%d}.")


def _parse_month(text: str) -> datetime:
    """Return the first day of a month such as "2023-12". Raise `UsageError` if `text` is not one from 1970 to 2200."""
    try:
        month = datetime.strptime(text, "%Y-%m")
    except ValueError:
        month = datetime.min
    if not 1970 <= month.year <= 2200:
        raise UsageError(f"--month must be like 2023-12, not {text!r}.")
    return month
