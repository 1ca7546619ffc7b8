"""The `airq alerts test` command, which sends a test message to the alert channels."""

from typing import Annotated

import typer

from airq_app.cli.options import open_installation
from airq_core.errors import DeliveryError, UsageError

app = typer.Typer(name="alerts", help="Try the channels that alerts go to.", no_args_is_help=True)


@app.command("test")
def send_test_message(
    channel: Annotated[str | None, typer.Argument(help="Its name in airq.toml. By default, each.")] = None,
) -> None:
    """Check the cities in the settings, and send a test message."""
    from airq_core.alerts.channels import send_message
    from airq_core.alerts.wording import UNOFFICIAL_DISCLAIMER
    from airq_core.i18n.translator import Translator
    from airq_core.operations.settings_check import find_unknown_cities
    from airq_core.store.watched_places import load_gazetteer

    with open_installation(if_absent="temporary") as (settings, database):
        city_errors = find_unknown_cities(settings, load_gazetteer(database, settings))
    if city_errors:
        raise UsageError("\n".join(city_errors))

    channels = settings.alerts.channels
    if not channels:
        raise UsageError("There is no channel. Add an [alerts.channels.NAME] table with a url to airq.toml.")
    if channel and channel not in channels:
        raise UsageError(f"There is no channel named {channel!r}. Choose from {', '.join(channels)}.")

    channel_names = [channel] if channel else list(channels)
    delivery_errors = []
    for name in channel_names:
        _ = Translator(channels[name].language)
        try:
            send_message(channels[name], _("A test message from airq-forecast"), _.render(UNOFFICIAL_DISCLAIMER))
            typer.echo(f"{name}: delivered")
        except DeliveryError as error:
            delivery_errors.append(f"Channel {name}: {error}")
    if delivery_errors:
        raise DeliveryError("\n".join(delivery_errors))
