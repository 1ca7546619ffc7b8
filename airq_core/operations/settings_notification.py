"""Notify each channel once of an error in the settings."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from airq_core.domain.episode import LOST_DATA
from airq_core.errors import DeliveryError
from airq_core.i18n.translator import Translator
from airq_core.settings.alerts import ChannelSettings
from airq_core.settings.root import Settings

log = logging.getLogger(__name__)

STATE_FILE_NAME = "notified_settings_errors.json"
MAX_PROBLEMS_PER_MESSAGE = 5


def notify_settings_problems(settings: Settings, problems: Sequence[str]) -> None:
    """Send each channel with the topic `lost-data` those of `problems` that it has not received yet.

    A failed delivery is retried by the next call. A problem that was corrected and then recurs is sent again. What was
    sent is recorded in STATE_FILE_NAME, which is deleted when `problems` is empty.
    """
    path = settings.home / STATE_FILE_NAME
    if not problems:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(Timeout), FileLock(path.with_suffix(".lock"), blocking=False):  # the lock's holder is sending them
        notified = _read_notified_problems(path)
        for name, channel in settings.alerts.channels.items():
            if LOST_DATA not in channel.topics:
                continue
            new_problems = [problem for problem in problems if problem not in notified.get(name, [])]
            try:
                if new_problems:
                    _send_problems(channel, new_problems)
            except DeliveryError as error:
                log.warning("Channel %s: %s", name, error)
                continue
            notified[name] = list(problems)
        path.write_text(json.dumps(notified))


def _read_notified_problems(path: Path) -> dict[str, list[str]]:
    """Return the English text of the problems sent, by channel name. A missing or invalid file gives an empty dict."""
    try:
        return json.loads(path.read_text())
    except (FileNotFoundError, ValueError):
        return {}


def _send_problems(channel: ChannelSettings, problems: Sequence[str]) -> None:
    """Send the first MAX_PROBLEMS_PER_MESSAGE `problems` to `channel` as one message in its language."""
    from airq_core.alerts.channels import send_message  # apprise is slow to import

    _ = Translator(channel.language)
    lines = [_.render(problem) for problem in problems[:MAX_PROBLEMS_PER_MESSAGE]]
    lines.append(_("Forecasts and alerts continue. Correct airq.toml, and check it with `airq status`."))
    send_message(channel, _("Air-quality service: error in the settings"), "\n".join(lines))
