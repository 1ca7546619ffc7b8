"""Helpers shared by the commands: the `--city` option, warnings, and opening the settings and the database."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from airq_core.settings.root import Settings
    from airq_core.store.database import Database

CityOption = Annotated[
    list[str] | None,
    typer.Option(
        "--city",
        metavar="CITY",
        help="北京, Beijing, 110000, a province or a group; `all` is every city with data. Can be repeated.",
    ),
]


def print_warnings(problems: Iterable[str]) -> None:
    """Print each of `problems` to standard error, prefixed by "Warning:"."""
    for problem in problems:
        typer.echo(f"Warning: {problem}", err=True)


@contextmanager
def open_installation(
    if_absent: Literal["fail", "create", "temporary"] = "fail",
    settings: "Settings | None" = None,
) -> Iterator[tuple["Settings", "Database"]]:
    """Open the configured database, and yield the settings and the database.

    Args:
        if_absent: What to do if the database does not exist. "fail" raises `NoStoreError`. "create" creates it, and
            is only for commands that store data. "temporary" yields a `TemporaryDatabase`, so that a dry run or a
            read-only command creates no store.
        settings: The settings to use. By default they are loaded from airq.toml and the environment.
    """
    from airq_core.settings.root import load_settings
    from airq_core.store.database import Database, NoStoreError, TemporaryDatabase

    settings = settings or load_settings()
    try:
        database = Database(settings.database, create=if_absent == "create")
    except NoStoreError:
        if if_absent == "fail":
            raise
        database = TemporaryDatabase()
    with database:
        yield settings, database
