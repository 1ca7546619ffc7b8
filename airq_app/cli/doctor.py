"""The `airq doctor` command, which checks the settings and sends one request to each feed."""

from typing import Annotated

import typer

from airq_core import clock

app = typer.Typer()


@app.command("doctor")
def diagnose_installation(
    city: Annotated[
        str | None, typer.Option("--city", metavar="CITY", help="The city to ask about. By default, a watched one.")
    ] = None,
) -> None:
    """Check the settings, ask each feed once, and say what works and what to do. Exits 1 when a check fails.

    For a feed that is turned off, it checks the age of the imported data instead.
    """
    from airq_core.operations.data_age import check_imported_data
    from airq_core.operations.doctor import check_feeds, check_settings
    from airq_core.operations.settings_check import load_config

    config = load_config()
    settings = config.settings
    settings_problems = check_settings(config)
    for problem in settings_problems:
        typer.echo(f"{'failed':<8}Settings: {problem}")

    has_failed_feed = False
    for result in check_feeds(settings, clock.now(), city):
        check = result.check
        typer.echo(f"{result.outcome:<8}{check.name}: {result.detail}")
        if result.outcome == "failed":
            has_failed_feed = True
            typer.echo(f"{'':<8}Its address is {check.url_setting}. Until it works, {check.failure_impact}.")

    has_old_data = False
    for age_check in check_imported_data(settings, clock.now(), city):
        typer.echo(f"{age_check.outcome:<8}{age_check.name}: {age_check.detail}")
        has_old_data |= age_check.outcome == "failed"

    typer.echo("\nSome feeds need attention." if has_failed_feed else "\nEvery feed that is turned on works.")
    if has_old_data:
        typer.echo("Some imported data is missing or old. Check the job that fills the inbox, and inbox/refused.")
    if settings_problems:
        typer.echo("The settings need attention.")
    if settings.alerts.channels:
        typer.echo("No message was sent. `airq alerts test` tries the alert channels.")
    raise typer.Exit(1 if has_failed_feed or has_old_data or settings_problems else 0)
