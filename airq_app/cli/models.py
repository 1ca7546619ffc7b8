"""The `airq models` commands, which list fitted versions, roll one back, resume training, and exchange fits."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airq_app.cli.options import CityOption, open_installation
from airq_core import clock
from airq_core.domain.variables import EVERY_CITY, REGIONAL
from airq_core.errors import UsageError

if TYPE_CHECKING:
    from sqlalchemy import Row

app = typer.Typer(name="models")

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="Such as regional, ghmm or published.")]


@app.callback(invoke_without_command=True)
def show_models(
    context: typer.Context,
    city: CityOption = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model.")] = None,
) -> None:
    """List the fitted versions with their scores, roll one back, or exchange one."""
    if context.invoked_subcommand:
        if city or model:
            raise UsageError(
                f"Put the options last, as in `airq models {context.invoked_subcommand} ghmm --city 北京`."
            )
        return
    from airq_core.export.markdown import format_markdown_table
    from airq_core.forecasting.model_names import validate_model_name
    from airq_core.store.fits import format_fit_name, list_fits
    from airq_core.store.trainings import list_fit_statuses
    from airq_core.store.watched_places import load_gazetteer

    with open_installation() as (settings, database):
        cities = load_gazetteer(database, settings).resolve_names(city or [])
        with database.read() as connection:
            fits = list_fits(connection, model and validate_model_name(connection, model), cities)
            statuses = [status for status in list_fit_statuses(connection, cities) if model in (None, status.model)]
    if fits:
        serving_versions = {status.version for status in statuses}
        header = ["model", "city", "version", "trained through", "state", "error", "rival", "verdict"]
        rows = [_format_fit_row(fit, is_serving=fit.version in serving_versions) for fit in fits]
        print(format_markdown_table([header, *rows]))
        print("\nError is MAE as a share of persistence's, on recent days that the fit had not seen.")
        print("Rival is the same for the version that was serving then.")
    else:
        print(f"{model} has no fitted version." if model else "Nothing has been fitted yet. Run `airq run train`.")
    for status in statuses:
        if status.problem:
            print(f"Not fitted: {format_fit_name(status.model, status.city)}. {status.problem}")


@app.command("export")
def export_fit(file: Annotated[Path, typer.Argument(help="A new file, such as hebei.airqfit.")]) -> None:
    """Write the serving fit of regional, with its blend, to one file for another installation."""
    from airq_core.training.exchange import export_serving_fit
    from airq_core.training.fit_file import write_fit_file

    with open_installation() as (_, database), database.read() as connection:
        fit = export_serving_fit(connection)
    write_fit_file(fit, file)
    print(f"Wrote {REGIONAL}, trained through {fit.trained_through:%Y-%m-%d %H:%M}, to {file}.")


@app.command("import")
def import_fit_file(file: Annotated[Path, typer.Argument(help="A file from `airq models export`.")]) -> None:
    """Put another installation's fit into service, until a local fit is better."""
    from airq_core.training.exchange import import_fit
    from airq_core.training.fit_file import read_fit_file

    fit = read_fit_file(file)
    with open_installation(if_absent="create") as (_, database), database.write() as connection:
        import_fit(connection, fit, file.name, clock.now())
    print(f"{REGIONAL}, trained through {fit.trained_through:%Y-%m-%d %H:%M}, serves every place from the next run.")
    print("A place needs its last five days of observations. `airq status` says which other inputs are missing.")


@app.command("rollback")
def roll_back_model(model: ModelArgument, city: CityOption = None) -> None:
    """Withdraw the serving version and hold the one before it, until `airq models resume`."""
    from airq_core.forecasting.model_names import validate_model_name
    from airq_core.store.fits import format_fit_name, list_fits, roll_back_fit
    from airq_core.store.watched_places import resolve_selected_cities

    with open_installation() as (settings, database):
        with database.read() as connection:
            fits = list_fits(connection, validate_model_name(connection, model))
        is_per_city = any(fit.city != EVERY_CITY for fit in fits)
        cities = resolve_selected_cities(database, settings, city) if is_per_city else [EVERY_CITY]
        with database.write() as connection:
            rollbacks = [roll_back_fit(connection, model, city_name) for city_name in cities]
    scope = "" if is_per_city else " every city"
    for withdrawn, restored in rollbacks:
        print(
            f"{format_fit_name(model, restored.city)}: version {withdrawn.version} is withdrawn, and version "
            f"{restored.version} (trained through {restored.trained_through:%Y-%m-%d %H:%M}) serves{scope}."
        )
    print(f"Training leaves it in place until you run `airq models resume {model}`.")


@app.command("resume")
def resume_model_training(model: ModelArgument, city: CityOption = None) -> None:
    """Let training replace a version that a rollback holds, or an imported one. A withdrawn one stays withdrawn."""
    from airq_core.forecasting.model_names import validate_model_name
    from airq_core.store.fits import resume_training
    from airq_core.store.watched_places import load_gazetteer

    with open_installation() as (settings, database):
        cities = load_gazetteer(database, settings).resolve_names(city or [])
        with database.write() as connection:
            resumed_count = resume_training(connection, validate_model_name(connection, model), cities)
    print(f"The next training may replace {model} again." if resumed_count else f"No version of {model} is held.")


def _format_fit_row(fit: "Row", is_serving: bool) -> list[str]:
    """Format a row of the `fits` table as the cells that `airq models` prints for it."""
    from airq_core.training.promotion import compute_relative_error

    errors = [compute_relative_error(fit.scores, contender) for contender in ("new", "current")]
    error_cells = [f"{error:.3f}".replace("nan", "") for error in errors]
    if is_serving:
        state = "serving" if fit.state == "promoted" else f"serving, {fit.state}"
    else:
        state = "replaced" if fit.state == "promoted" else fit.state
    trained_through = f"{fit.trained_through:%Y-%m-%d %H:%M}"
    return [fit.model, fit.city or "all", str(fit.version), trained_through, state, *error_cells, fit.verdict]
