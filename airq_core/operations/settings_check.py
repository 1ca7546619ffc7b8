"""Load the settings for a running service, which reports an error in them and keeps working."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from airq_core.domain.gazetteer import Gazetteer
from airq_core.errors import StoreError, UsageError
from airq_core.forecasting.model_names import list_blended_sources, validate_blended_sources
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.alerts import AlertRule
from airq_core.settings.last_valid import SettingsSnapshot, read_snapshot, save_snapshot
from airq_core.settings.root import Settings, parse_settings, read_settings_text
from airq_core.store.database import Database, NoStoreError


@dataclass(frozen=True)
class ServiceConfig:
    """The settings in force, the TOML that they were parsed from, and the errors in the user's settings."""

    settings: Settings
    toml_text: str
    problems: tuple[str, ...] = ()


def load_config(*, fall_back: bool = True) -> ServiceConfig:
    """Load `airq.toml`, or with `fall_back` the last valid snapshot if the file is invalid.

    City names are not checked, since that needs the store: see `check_city_names`.

    Raises:
        UsageError: The settings are invalid, and no snapshot can replace them.
    """
    try:
        return _parse_config(read_settings_text())
    except UsageError as error:
        snapshot = read_snapshot() if fall_back else None
        if snapshot is None:
            raise
        try:
            return _parse_config(snapshot.toml_text, describe_invalid_file(error))
        except UsageError:
            raise error from None


def describe_invalid_file(error: UsageError) -> Message:
    """Return the message that the last valid settings are in use, followed by the settings `error`."""
    return join_sentences(Message("settings.using_last_valid"), str(error))


def _parse_config(toml_text: str, *problems: str) -> ServiceConfig:
    """Parse and validate `toml_text` into a config that reports `problems`. Raise `UsageError` if it is invalid."""
    settings = parse_settings(toml_text)
    if list_blended_sources(settings.models):
        _validate_sources_in_store(settings)
    return ServiceConfig(settings, toml_text, problems)


def _validate_sources_in_store(settings: Settings) -> None:
    """Call `validate_blended_sources` on the store. A failing store is left for its next reader to report."""
    try:
        with Database(settings.database, create=False) as database, database.read() as connection:
            validate_blended_sources(connection, settings.models)
    except NoStoreError:
        validate_blended_sources(None, settings.models)
    except StoreError:
        return


def check_city_names(config: ServiceConfig, gazetteer: Gazetteer, *, save: bool = False) -> ServiceConfig:
    """Add a problem for each unknown city name, and restore the cities that such a name may have replaced.

    An unknown name may be a typo for any city that its list used to have. So that list keeps all its cities from
    the snapshot until it is corrected. With `save`, the result becomes the new snapshot.
    """
    problems = find_unknown_cities(config.settings, gazetteer)
    snapshot = read_snapshot() if problems else None
    settings = _restore_cities(config.settings, snapshot, gazetteer) if snapshot else config.settings
    if save:
        save_snapshot(SettingsSnapshot(toml_text=config.toml_text, city_names=_list_valid_names(settings, gazetteer)))
    return ServiceConfig(settings, config.toml_text, (*config.problems, *problems))


def find_unknown_cities(settings: Settings, gazetteer: Gazetteer) -> list[str]:
    """Return one message for each unknown name in `cities`, a group, a rule, a channel or a target."""
    problems: list[str] = []
    gazetteer.resolve_setting([*settings.cities, *settings.groups], "cities", problems)
    for rule in settings.alerts.rules:
        gazetteer.resolve_setting(rule.cities, "alerts.rules", problems)
    for name, channel in settings.alerts.channels.items():
        gazetteer.resolve_setting(channel.cities, _get_channel_key(name), problems)
    gazetteer.resolve_setting([target.city for target in settings.targets], "targets", problems)
    return list(dict.fromkeys(problems))


def _get_rule_key(rule: AlertRule) -> str:
    """Return the snapshot key of a rule's cities. Rules have no names, so equal resolution and variable share one."""
    return f"alerts.rules.{rule.resolution}.{rule.variable}"


def _get_channel_key(name: str) -> str:
    """Return the snapshot key of the cities of the channel called `name`."""
    return f"alerts.channels.{name}"


def _list_valid_names(settings: Settings, gazetteer: Gazetteer) -> dict[str, list[str]]:
    """Return the known place names in `cities` and in each rule and channel, by snapshot key, with groups expanded."""
    names = defaultdict(list, cities=gazetteer.flatten_setting(settings.cities, "cities", []))
    for rule in settings.alerts.rules:
        key = _get_rule_key(rule)
        names[key] += gazetteer.flatten_setting(rule.cities, key, [])
    for name, channel in settings.alerts.channels.items():
        key = _get_channel_key(name)
        names[key] = gazetteer.flatten_setting(channel.cities or ["all"], key, [])
    return dict(names)


def _restore_cities(settings: Settings, snapshot: SettingsSnapshot, gazetteer: Gazetteer) -> Settings:
    """Return a copy of `settings` in which each list of cities with an unknown name also has those from `snapshot`."""
    current_names = _list_valid_names(settings, gazetteer)

    def restore_names(names: Sequence[str], key: str) -> list[str]:
        """Return `names`. If any is unknown, append the snapshot's names under `key` whose places are now missing."""
        problems: list[str] = []
        gazetteer.flatten_setting(names, key, problems)
        if not problems:
            return list(names)
        covered = set(gazetteer.resolve_names(current_names[key]))
        previous_names = gazetteer.flatten_setting(snapshot.city_names.get(key, []), key, [])
        return [*names, *(name for name in previous_names if not covered.issuperset(gazetteer.resolve_names([name])))]

    rules = [
        rule.model_copy(update={"cities": restore_names(rule.cities, _get_rule_key(rule))})
        for rule in settings.alerts.rules
    ]
    channels = {
        name: channel.model_copy(update={"cities": restore_names(channel.cities, _get_channel_key(name))})
        for name, channel in settings.alerts.channels.items()
    }
    alerts = settings.alerts.model_copy(update={"rules": rules, "channels": channels})
    return settings.model_copy(update={"cities": restore_names(settings.cities, "cities"), "alerts": alerts})
