"""List and validate the model names that a user can give."""

from itertools import chain

from sqlalchemy import Connection

from airq_core.domain.variables import PUBLISHED, STANDARD_POLLUTANT_SOURCES
from airq_core.errors import UsageError
from airq_core.i18n.messages import Message
from airq_core.models.registry import MEMBERS
from airq_core.settings.models import ModelSettings
from airq_core.store.issues import list_stored_models


def list_known_models(connection: Connection) -> list[str]:
    """Return `published`, the members, and any other name with stored forecasts, such as a source or former member."""
    return list(dict.fromkeys([PUBLISHED, *MEMBERS, *list_stored_models(connection)]))


def validate_model_name(connection: Connection, name: str) -> str:
    """Return `name` unchanged, or raise UsageError if it is not in `list_known_models`."""
    known_names = list_known_models(connection)
    if name not in known_names:
        raise UsageError(Message("model.unknown_name", name=name, names=known_names))
    return name


def list_blended_sources(settings: ModelSettings) -> list[str]:
    """Return the names in `[models.published]` that are not members, and therefore stand for pollutant sources."""
    named_models = chain.from_iterable(settings.published.list_named_models().values())
    return sorted(set(named_models) - set(MEMBERS))


def validate_blended_sources(connection: Connection | None, settings: ModelSettings) -> None:
    """Raise UsageError if `[models.published]` has a name that is neither a member nor a pollutant source.

    `STANDARD_POLLUTANT_SOURCES` need not be stored yet, since their first files may be waiting in the inbox for a run.
    A `connection` of None means that no store exists yet.
    """
    if set(list_blended_sources(settings)) <= set(STANDARD_POLLUTANT_SOURCES):
        return
    # Imported late, because it loads pandas, which `airq status` does not otherwise need.
    from airq_core.store.guidance.records import list_pollutant_sources

    stored_sources = list_pollutant_sources(connection) if connection else []
    known_names = list(dict.fromkeys([*MEMBERS, *STANDARD_POLLUTANT_SOURCES, *stored_sources]))
    for key, names in settings.published.list_named_models().items():
        for name in names:
            if name not in known_names:
                advice = f"Choose from {', '.join(known_names)}, or import its forecasts first."
                raise UsageError(f"models.published.{key}: there is no model named {name!r}. {advice}")
