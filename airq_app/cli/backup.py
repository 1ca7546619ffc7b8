"""The `airq backup` and `airq restore` commands."""

import os
from pathlib import Path
from typing import Annotated

import typer

from airq_app.cli.options import open_installation
from airq_core import clock
from airq_core.errors import AirqError

app = typer.Typer()


@app.command("backup")
def back_up_database(
    file: Annotated[
        str | None, typer.Argument(help="A new file, or a folder that exists. By default, AIRQ_HOME/backups.")
    ] = None,
) -> None:
    """Copy the whole database to one file. Safe while the service runs."""
    from airq_core.operations.backup import create_backup
    from airq_core.settings.root import load_settings
    from airq_core.store.database import Database

    settings = load_settings()
    with Database(settings.database, create=False, migrate=False) as database:
        path = _resolve_backup_path(file) if file else _build_timestamped_path(settings.home / "backups")
        row_count = create_backup(database, path)
    typer.echo(f"Backed up {row_count:,} rows. The settings, which hold secrets, are not included.", err=True)
    typer.echo(path)


@app.command("restore")
def restore_database(
    file: Path,
    replace: Annotated[bool, typer.Option("--replace", help="Replace what is stored, after backing it up.")] = False,
) -> None:
    """Fill the database in the settings, SQLite or PostgreSQL, from a backup."""
    from airq_core.operations.backup import (
        create_backup,
        has_observations,
        is_database_empty,
        open_backup,
        restore_backup,
    )
    from airq_core.settings.root import load_settings

    home = load_settings().home
    home.mkdir(parents=True, exist_ok=True)
    with open_backup(file, home) as source, open_installation(if_absent="create") as (_, database):
        if has_observations(database) and not has_observations(source):
            raise AirqError(f"{file} holds no observations, and {database.name} does. Choose another backup.")
        if not is_database_empty(database):
            if not replace:
                raise AirqError(f"The database {database.name} is not empty. Pass --replace to replace all of it.")
            backup_path = _build_timestamped_path(home / "backups")
            create_backup(database, backup_path)
            typer.echo(f"What was stored until now is kept in {backup_path}.", err=True)
        row_count = restore_backup(database, source)
        typer.echo(f"Restored {row_count:,} rows into {database.name}.")


def _resolve_backup_path(destination: str) -> Path:
    """Return `destination` as a file path, or a timestamped file inside it if it is a directory.

    Raises:
        AirqError: `destination` ends in a path separator but is not an existing directory.
    """
    path = Path(destination)
    if path.is_dir():
        return _build_timestamped_path(path)
    if destination.endswith(("/", os.sep)):
        raise AirqError(f"There is no folder {destination}, so no backup was made. Mount or create it.")
    return path


def _build_timestamped_path(directory: Path) -> Path:
    """Build a backup file path in `directory`, named by the current time and the process ID."""
    return directory / f"airq-{clock.now():%Y%m%d-%H%M%S}-{os.getpid()}.db"
