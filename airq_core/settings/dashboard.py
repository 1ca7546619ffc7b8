"""The `[dashboard]` table."""

from pathlib import Path

from pydantic import Field, SecretStr

from airq_core.i18n.catalogue import Language
from airq_core.settings.section import SettingsSection


class DashboardSettings(SettingsSection):
    host: str = Field("127.0.0.1", description="The address to listen on. Any but loopback needs a secret.")
    port: int = Field(8050, ge=0, le=65535, description="The port to listen on.")
    secret: SecretStr | None = Field(
        None, min_length=12, description="The password of the pages and the API, with any user name."
    )
    language: Language | None = Field(
        None, description="zh or en: the pages' language until a visitor chooses. By default, each browser's own."
    )
    boundaries: Path | None = Field(
        None, description="An approved GeoJSON file of boundaries for maps to draw, relative to AIRQ_HOME."
    )

    def get_boundaries_path(self, home: Path) -> Path | None:
        """Return the absolute path of `boundaries`, which is relative to `home`, or None if it is not set."""
        return home / self.boundaries.expanduser() if self.boundaries else None
