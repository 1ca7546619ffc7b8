"""Reload the dashboard's settings when `airq.toml` changes."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pydantic import SecretStr

from airq_core.domain.gazetteer import Gazetteer
from airq_core.errors import StoreError, UsageError
from airq_core.operations.settings_check import ServiceConfig, check_city_names, describe_invalid_file, load_config
from airq_core.settings.root import Settings, get_settings_mtime

# An import can make an unknown city name valid without any change to the file.
RECHECK_SECONDS = 10


class LiveSettings:
    """A cache of the settings that reloads them when the modification time of `airq.toml` changes."""

    def __init__(self, settings: Settings, build_gazetteer: Callable[[Settings], Gazetteer]) -> None:
        self._build_gazetteer = build_gazetteer
        self._loaded = ServiceConfig(settings, toml_text="")
        self._secret = settings.dashboard.secret
        self._modified_at: int | None = None
        # The config that was checked, the result, and the monotonic time of the check.
        self._last_check: tuple[ServiceConfig, ServiceConfig, float] | None = None

    def get_secret(self) -> SecretStr | None:
        """Return the newest secret, without reading the store.

        Removing it takes a restart, so that a half-written file never disables authentication.
        """
        self._secret = self.reload_config().settings.dashboard.secret or self._secret
        return self._secret

    def reload_config(self) -> ServiceConfig:
        """Reload `airq.toml` if its modification time has changed, and return the config, with city names unchecked.

        While the file is invalid, the last valid version is returned, with the error in its `problems`.
        """
        modified_at = get_settings_mtime()
        if modified_at != self._modified_at:
            try:
                self._loaded = load_config(fall_back=self._modified_at is None)
            except UsageError as error:
                self._loaded = replace(self._loaded, problems=(describe_invalid_file(error),))
            self._modified_at = modified_at
        return self._loaded

    def get_checked_config(self) -> ServiceConfig:
        """Return the current config with its city names checked, or unchecked while the store is unreachable.

        The result is cached until the file changes, or for `RECHECK_SECONDS` if it has problems.
        """
        loaded = self.reload_config()
        if self._last_check:
            source, checked, checked_at = self._last_check
            if source is loaded and (not checked.problems or time.monotonic() - checked_at < RECHECK_SECONDS):
                return checked
        with suppress(StoreError):
            checked = check_city_names(loaded, self._build_gazetteer(loaded.settings))
            self._last_check = (loaded, checked, time.monotonic())
            return checked
        return loaded
