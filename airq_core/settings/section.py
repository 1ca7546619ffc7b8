"""The base class of every table in `airq.toml`."""

from pydantic import BaseModel, ConfigDict


class SettingsSection(BaseModel):
    """A frozen table that rejects unknown keys. `airq init` writes each field's description as its comment."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
