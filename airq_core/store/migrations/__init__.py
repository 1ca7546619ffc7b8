"""Alembic migrations. Each file in `versions` is named after its revision, and revisions sort in order.

Only migrations know old formats. They import no live code, so the encoders that they need are copied into `frozen`.
"""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

SCRIPT_DIRECTORY = Path(__file__).parent


def list_known_revisions() -> list[str]:
    """List this release's revisions in order. They come from file names, since importing Alembic is slow."""
    return sorted(path.name.split("_")[0] for path in (SCRIPT_DIRECTORY / "versions").glob("[0-9]*.py"))


def get_stored_revision(connection: Connection) -> str | None:
    """Return the database's format, or None if it has never been migrated."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


def upgrade_database(connection: Connection, revision: str = "head") -> None:
    """Migrate to `revision` inside the caller's transaction, so that a failure leaves the old format intact."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPT_DIRECTORY).replace("%", "%%"))
    command.upgrade(config, revision)
