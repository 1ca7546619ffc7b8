"""The `airq reproduce` command, which runs a paper's study and writes its report."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from airq_app.cli.options import CityOption, open_installation

app = typer.Typer()


class Paper(StrEnum):
    """The available studies. Each value names a package in `airq_core.studies`."""

    POA_VMD_LSTM = "poa-vmd-lstm"
    PROPHET_LSTM = "prophet-lstm"
    GHMM = "ghmm"


@app.command("reproduce")
def reproduce_paper(
    paper: Annotated[Paper, typer.Argument(help="Whose comparisons to run.")],
    city: CityOption = None,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="The first day of data.")] = None,
    test_start: Annotated[str | None, typer.Option(metavar="DATE", help="The first day that is scored.")] = None,
    end: Annotated[str | None, typer.Option(metavar="DATE", help="The last day that is scored.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A smaller run, which says what it cut.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: reports/PAPER in this folder.")] = None,
) -> None:
    """A paper's tables and figures from stored data, beside the published numbers and persistence.

    Without options it takes the paper's own cities and dates.
    """
    from airq_core.clock import DAY, now, parse_time
    from airq_core.numerics.threads import limit_to_one_thread
    from airq_core.store.database import NoStoreError
    from airq_core.store.history import load_history
    from airq_core.store.watched_places import resolve_selected_cities
    from airq_core.studies.report import write_report
    from airq_core.studies.study import EARLIEST_DATE, load_study

    start_date = parse_time(start) if start else None
    test_start_date = parse_time(test_start) if test_start else None
    end_date = parse_time(end) if end else None
    study = load_study(paper)
    try:
        with open_installation() as (settings, database):
            cities = resolve_selected_cities(database, settings, city) if city else study.paper_request.cities
            with database.read() as connection:
                history = load_history(connection, now(), (now() - EARLIEST_DATE).days, cities)
    except NoStoreError as error:
        raise NoStoreError(f"{error} This study needs {study.required_data}.") from None
    request = study.build_request(
        history,
        cities,
        start=start_date,
        test_start=test_start_date,
        end=end_date,
        quick=quick,
        seed=settings.models.seed,
    )

    output_directory = out or Path("reports", paper)
    output_directory.mkdir(parents=True, exist_ok=True)  # fail before the study runs if it cannot be created
    with limit_to_one_thread():
        report = study.run(history.until(request.end + DAY), request)
    page_path = write_report(report, request.format_settings(), output_directory)
    quick_run_lines = [f"Quick run: {note}" for note in report.quick_run_notes]
    print(*report.summary, *quick_run_lines, f"Report: {page_path}", sep="\n")
