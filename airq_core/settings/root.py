"""All settings: `airq.toml` under `AIRQ_HOME`, overridden by `AIRQ_*` variables."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, get_args

from platformdirs import user_data_path
from pydantic import BaseModel, Field, SecretStr, ValidationError, model_validator
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from airq_core.errors import UsageError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.advice import AdviceSettings
from airq_core.settings.alerts import AlertSettings
from airq_core.settings.city_names import CityNames
from airq_core.settings.dashboard import DashboardSettings
from airq_core.settings.dask import DaskSettings
from airq_core.settings.feeds import FeedSettings
from airq_core.settings.inbox import InboxSettings
from airq_core.settings.models import ModelSettings
from airq_core.settings.places import PlaceSettings, build_declared_places, validate_groups
from airq_core.settings.retention import RetentionSettings
from airq_core.settings.service import ServiceSettings
from airq_core.settings.targets import TargetSettings
from airq_core.settings.urls import build_sqlite_url
from airq_core.settings.weather import WeatherSettings

SETTINGS_FILE_NAME = "airq.toml"
CITIES_VARIABLE = "AIRQ_CITIES"
# The ASCII character that each full-width or typographic character is mistyped for.
_ASCII_EQUIVALENTS = dict(zip("“”＂‘’，、＝【】［］＃\u3000\xa0", '"""\'\',,=[][]#  ', strict=True))


def get_home_directory() -> Path:
    """Return the absolute path in `AIRQ_HOME`, or else the user's data directory for this program."""
    return Path(os.environ.get("AIRQ_HOME") or user_data_path("airq-forecast")).expanduser().absolute()


class Settings(BaseSettings):
    """All settings. Constructor arguments are the contents of `airq.toml`, and `AIRQ_*` variables override them."""

    model_config = SettingsConfigDict(env_prefix="AIRQ_", env_nested_delimiter="__", env_ignore_empty=True, frozen=True)

    cities: CityNames = Field([], description="The watched places, such as 北京, Beijing, 山东 or 1001A.")
    database_url: SecretStr | None = Field(
        None, description="postgresql://user:password@host/name. Without it, SQLite in this directory."
    )
    groups: dict[str, CityNames] = Field({}, description='Names for lists of places, such as coast = ["青岛", "烟台"].')
    places: dict[str, PlaceSettings] = Field({}, description="A place of your own. An empty table is enough.")
    targets: list[TargetSettings] = Field([], description="The annual targets of one place. Repeat it for each.")
    feeds: FeedSettings = Field(default_factory=FeedSettings)
    weather: WeatherSettings = Field(default_factory=WeatherSettings)
    inbox: InboxSettings = Field(default_factory=InboxSettings)
    models: ModelSettings = Field(default_factory=ModelSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    advice: AdviceSettings = Field(default_factory=AdviceSettings)
    dashboard: DashboardSettings = Field(default_factory=DashboardSettings)
    service: ServiceSettings = Field(default_factory=ServiceSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    dask: DaskSettings = Field(default_factory=DaskSettings)
    _home: Path | None = None  # set only if the settings were loaded from another directory than AIRQ_HOME

    @model_validator(mode="after")
    def _validate_places_and_groups(self) -> Self:
        build_declared_places(self.places)
        validate_groups(self.groups, self.places)
        return self

    @property
    def home(self) -> Path:
        return self._home or get_home_directory()

    @property
    def database(self) -> str:
        """The database URL: `database_url`, or else that of the SQLite file in the home directory."""
        return self.database_url.get_secret_value() if self.database_url else build_sqlite_url(self.home / "airq.db")

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls, settings_cls: type[BaseSettings], **sources: PydanticBaseSettingsSource
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Give environment variables priority over the constructor's arguments, which hold the file's contents."""
        return sources["env_settings"], sources["init_settings"]


def load_settings(home: Path | None = None) -> Settings:
    """Read `airq.toml` in `home`, by default AIRQ_HOME, and the `AIRQ_*` variables. Raise UsageError if invalid."""
    settings = parse_settings(read_settings_text(home), home)
    settings._home = home
    return settings


def parse_settings(toml_text: str, home: Path | None = None) -> Settings:
    """Parse the text of `airq.toml` and apply the `AIRQ_*` variables. Raise UsageError if either is invalid."""
    path = (home or get_home_directory()) / SETTINGS_FILE_NAME
    try:
        return Settings(**_find_misspelt_variables() | tomllib.loads(toml_text))
    except tomllib.TOMLDecodeError as error:
        advice = _suggest_syntax_fix(toml_text, str(error))
        raise UsageError(join_sentences(f"Cannot read {path}: {error}.", advice)) from None
    except ValidationError as error:
        problems = " ".join(_format_validation_error(details) for details in error.errors())
        raise UsageError(f"Wrong setting in {path} or an AIRQ_ variable. {problems}") from None
    except SettingsError as error:
        raise UsageError(f"Cannot read an AIRQ_ variable: {error}") from None


def get_settings_mtime() -> int | None:
    """Return the modification time of `airq.toml` in nanoseconds, or None if the file is inaccessible."""
    try:
        return (get_home_directory() / SETTINGS_FILE_NAME).stat().st_mtime_ns
    except OSError:
        return None


def read_settings_text(home: Path | None = None) -> str:
    """Return the text of `airq.toml`, or "" if it does not exist. Raise UsageError if it is unreadable or not UTF-8."""
    path = (home or get_home_directory()) / SETTINGS_FILE_NAME
    try:
        return path.read_text("utf-8-sig") if path.exists() else ""
    except UnicodeDecodeError:
        raise UsageError(Message("settings.not_utf8", path=path)) from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _suggest_syntax_fix(toml_text: str, error_text: str) -> str:
    """Return advice for a TOML error that a Chinese keyboard or a word processor often causes, or an empty string.

    It never quotes the line, which may hold a secret.
    """
    location = re.search(r"line (\d+), column (\d+)", error_text)
    if not location:
        return ""
    line_number, column_number = map(int, location.groups())
    line = toml_text.split("\n")[line_number - 1]
    character = line[column_number - 1 : column_number]
    if character in _ASCII_EQUIVALENTS:
        return Message("settings.typographic_character", expected=_ASCII_EQUIVALENTS[character], found=character)
    if "\\" in line:
        return Message("settings.backslash")
    return Message("settings.quote_text") if character.isalnum() else ""


def _find_misspelt_variables() -> dict[str, Any]:
    """Return the unknown `AIRQ_*` names that resemble a setting, as arguments that `Settings` will reject.

    Pydantic would silently ignore those variables.
    """
    names = {name.removeprefix("AIRQ_").split("__")[0].lower() for name in os.environ if name.startswith("AIRQ_")}
    valid_names = [name.replace(".", "_") for name in _list_setting_names(Settings)]
    unknown_names = names - set(Settings.model_fields)
    return {name: None for name in unknown_names if get_close_matches(name, valid_names, cutoff=0.85)}


def _format_validation_error(details: ErrorDetails) -> str:
    """Describe one invalid setting, with a suggestion for an unknown key. Never quote the value: it may be a secret."""
    location = details["loc"]
    name = "".join(f" (no. {part + 1})" if isinstance(part, int) else f".{part}" for part in location)[1:]
    if details["type"] != "extra_forbidden":
        reason = details["msg"].removeprefix("Value error, ").rstrip(".")
        return f"{name}: {reason}." if name else f"{reason}."
    key = location[-1]
    if key in ("cities", "database_url"):
        return f"There is no setting {name}. Put {key} at the top of the file, above every [table]."
    valid_names = _list_setting_names(Settings)
    dotted_name = ".".join(part for part in location if isinstance(part, str))
    names_with_same_key = [valid_name for valid_name in valid_names if valid_name.split(".")[-1] == key]
    suggestions = names_with_same_key or get_close_matches(dotted_name, valid_names, n=1)
    return f"There is no setting {name}." + (f" Did you mean {suggestions[0]}?" if suggestions else "")


def _list_setting_names(annotation: Any, prefix: str = "") -> list[str]:
    """Return the dotted name of every table and key in the type `annotation`, looking inside lists and unions."""
    if type_arguments := get_args(annotation):
        return [name for argument in type_arguments for name in _list_setting_names(argument, prefix)]
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return []
    names = []
    for key, field in annotation.model_fields.items():
        names.append(prefix + key)
        names += _list_setting_names(field.annotation, f"{prefix}{key}.")
    return names
