"""The `airq init` command, which creates the settings file."""

import typer

from airq_app.cli.options import CityOption
from airq_core.errors import AirqError

app = typer.Typer()


@app.command("init")
def create_settings_file(city: CityOption = None) -> None:
    """Write a commented airq.toml under AIRQ_HOME, watching the cities given."""
    from airq_core.domain.gazetteer import Gazetteer
    from airq_core.settings.root import SETTINGS_FILE_NAME, get_home_directory
    from airq_core.settings.template import render_settings_template

    gazetteer = Gazetteer()
    city_names = [gazetteer.normalize_name(name) for name in city or []]
    text = render_settings_template(city_names)
    path = get_home_directory() / SETTINGS_FILE_NAME
    if path.exists():
        raise AirqError(f"{path} exists already, and was left as it is.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)  # owner-only, because users add secrets to the file
    except OSError as error:
        raise AirqError(f"Cannot write {path}: {error.strerror}. Set AIRQ_HOME to a folder of yours.") from None
    path.write_text(text, "utf-8")
    typer.echo(path)
