"""The `airq backtest` command, which replays past origins and scores the forecasts."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from airq_app.cli.options import CityOption, open_installation
from airq_core.domain.variables import BASELINE, PUBLISHED, Resolution
from airq_core.errors import UsageError

if TYPE_CHECKING:
    from airq_core.verification.alert_scores import AlertScores
    from airq_core.verification.backtest import BacktestBatch, BacktestPlan
    from airq_core.verification.backtest_scores import BacktestScores

app = typer.Typer()


@app.command("backtest")
def backtest_model(
    resolution: Annotated[Resolution, typer.Argument(help="Which forecasts to replay.")],
    start: Annotated[str, typer.Option(metavar="TIME", help="The first origin, such as 2023-11-01T17:00.")],
    end: Annotated[str, typer.Option(metavar="TIME", help="No origin is later than this.")],
    city: CityOption = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="The model, or a source such as cmaq.")] = "published",
    every: Annotated[str, typer.Option(metavar="SPAN", help="Between origins, such as 25h or 2d.")] = "24h",
    refit: Annotated[str, typer.Option(metavar="SPAN", help="Between trainings: 1d as in service, or never.")] = "14d",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the forecasts as CSV.")] = None,
    scores: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every score as CSV, members' too.")] = None,
) -> None:
    """Replay past origins, fitted on earlier data only, and score them beside persistence."""
    import pandas as pd

    from airq_app.cli.score_tables import print_backtest_scores
    from airq_core.alerts.reviews import resolve_daily_aqi_rules
    from airq_core.clock import parse_time
    from airq_core.store.watched_places import load_gazetteer, resolve_selected_cities
    from airq_core.verification.alert_scores import AlertScores
    from airq_core.verification.backtest import BacktestPlan, run_backtest
    from airq_core.verification.backtest_scores import build_comparison_table
    from deployments.single_run import configure_prefect_client
    from tasks.cluster import open_dask_executor

    model = model.lower()
    origin_interval = _parse_interval(every, "--every")
    refit_interval = None if refit == "never" else _parse_interval(refit, "--refit")
    if out and scores and out.resolve() == scores.resolve():
        raise UsageError(f"--out and --scores both name {out}. Give each a file of its own.")

    with (
        open_installation() as (settings, database),
        _open_atomic_output(out) as forecasts_file,
        _open_atomic_output(scores) as scores_file,
    ):
        cities = resolve_selected_cities(database, settings, city)
        plan = BacktestPlan(
            resolution,
            model,
            cities,
            start=parse_time(start),
            end=parse_time(end),
            every=origin_interval,
            refit=refit_interval,
            fit_all_members=scores is not None,
        )
        if settings.dask.address:
            configure_prefect_client(settings)  # must precede prefect-dask's import of Prefect
        rules = resolve_daily_aqi_rules(load_gazetteer(database, settings), settings.alerts, cities)
        alert_scores = AlertScores(model, rules, settings.alerts) if resolution == "daily" else None
        with open_dask_executor(settings.dask) as executor:
            batches = run_backtest(database, settings.models, plan, executor)
            scores_by_model, fallback_count = _score_batches(batches, plan, alert_scores, forecasts_file)
        episode_table = alert_scores.to_table() if alert_scores else None
        compared_sums = {
            name: model_scores.sums
            for name, model_scores in scores_by_model.items()
            if name == model or name != PUBLISHED  # in another model's backtest, it is not the full blend
        }
        comparison_table = build_comparison_table(compared_sums, resolution) if len(compared_sums) > 1 else None
        if scores_file:
            tables = [model_scores.to_table().assign(scored=name) for name, model_scores in scores_by_model.items()]
            if episode_table is not None:
                tables.append(episode_table.assign(subset="episodes", variable="aqi", scored=model))
            if comparison_table is not None:
                tables.append(comparison_table.assign(scored="common"))
            pd.concat(tables).to_csv(scores_file, index=False, float_format="%.6g")
    print_backtest_scores(plan, scores_by_model[model].to_table(), fallback_count, episode_table, comparison_table)


def _score_batches(
    batches: Iterator["BacktestBatch"],
    plan: "BacktestPlan",
    alert_scores: "AlertScores | None",
    forecasts_file: TextIO | None,
) -> tuple[dict[str, "BacktestScores"], int]:
    """Score each of `batches`, add it to `alert_scores`, and stream its forecasts to `forecasts_file` as CSV.

    The imported sources are scored beside `plan.model`, and so are the members if all of them were fitted.

    Returns:
        The scores by model name, and the number of forecasts that were fallbacks or based on stale data.
    """
    from airq_core.export.forecasts import format_forecast_csv
    from airq_core.models.registry import MEMBERS
    from airq_core.verification.backtest_scores import BacktestScores, compute_availability

    unscored_names = {BASELINE} if plan.fit_all_members else {BASELINE, PUBLISHED, *MEMBERS}
    scores_by_model: dict[str, BacktestScores] = {}
    fallback_count = 0
    for batch_index, batch in enumerate(batches):
        model_names = [plan.model, *(name for name in batch.forecasts if name not in unscored_names)]
        forecasts = {name: batch.forecasts[name] for name in model_names}
        availability = compute_availability(forecasts, batch.truth)
        for name, forecast in forecasts.items():
            if name not in scores_by_model:
                scores_by_model[name] = BacktestScores(name, plan.resolution, plan.every)
            scores_by_model[name].add_forecasts(forecast, batch.forecasts[BASELINE], batch.truth, availability)
        if alert_scores:
            alert_scores.add_batch(batch)
        fallback_count += batch.is_labelled.sum()
        if forecasts_file:
            table = batch.forecasts[plan.model].to_table(plan.model)
            forecasts_file.write(format_forecast_csv(table, header=batch_index == 0))
    return scores_by_model, fallback_count


def _parse_interval(text: str, option_name: str) -> timedelta:
    """Parse a positive number of hours or days, such as `25h` or `7d`. `option_name` is for the `UsageError`."""
    match = re.fullmatch(r"0*([1-9]\d{0,4})\s*([hd])", text.strip().lower())
    if not match:
        raise UsageError(f"{option_name} must be a number of hours or days, such as 25h or 7d, not {text!r}.")
    count, unit = match.groups()
    return timedelta(days=int(count)) if unit == "d" else timedelta(hours=int(count))


@contextmanager
def _open_atomic_output(path: Path | None) -> Iterator[TextIO | None]:
    """Open a temporary text file that replaces `path` if the block succeeds. Yield None if `path` is None.

    An unwritable `path` fails before the backtest runs, and a failed backtest leaves an existing file unchanged.
    A pipe or a device is written directly.
    """
    from airq_core.temporary_directory import create_temporary_directory

    if path is None:
        yield None
    elif not path.parent.is_dir():
        raise UsageError(f"Cannot write {path}: there is no folder {path.parent}.")
    elif path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="") as file:
            yield file
    else:
        with create_temporary_directory(path.resolve().parent, ".airq-draft-") as directory:
            temporary_path = directory / "draft"
            with temporary_path.open("w", encoding="utf-8", newline="") as file:
                yield file
            temporary_path.replace(path.resolve())
