"""Tasks that fit, forecast and score."""

import logging
from functools import partial

from airq_core.domain.freshness import Freshness
from airq_core.domain.places import infer_place
from airq_core.domain.variables import RESOLUTIONS, Resolution
from airq_core.export.summary import format_issues_markdown
from airq_core.forecasting import issuing
from airq_core.i18n.formatting import RESOLUTION_NAMES
from airq_core.i18n.messages import Message, join_sentences, prefix_with_name
from airq_core.store.freshness import load_newest_timestamps
from airq_core.store.issues import find_last_published_issue, find_newest_issue
from airq_core.training import train as training
from airq_core.verification import live_scores as scoring
from tasks.cluster import open_dask_executor
from tasks.orchestration import publish_artifact, suppress_server_errors
from tasks.run import SECONDS_PER_MINUTE, RunContext, define_task

log = logging.getLogger(__name__)

MAX_REPORTED_CITIES = 30  # in the log and as artifacts


@define_task(timeout_seconds=20 * 60 * SECONDS_PER_MINUTE)
def train_models(run: RunContext) -> None:
    """Fit every model for the run's cities, on the Dask cluster if one is set, and add failures to `run.problems`."""
    with open_dask_executor(run.settings.dask, run.problems) as executor:
        summary = training.run_training(
            run.database, run.settings, run.cities, run.origin, run.now(), executor=executor
        )
    run.problems += [
        prefix_with_name(city or Message("run.every_city"), problem) for city, problem in summary.problems.items()
    ]


@define_task(timeout_seconds=45 * SECONDS_PER_MINUTE)
def issue_forecasts(run: RunContext, resolution: Resolution) -> None:
    """Issue and store forecasts of `resolution` for the run's cities, and set `run.forecast_cities`.

    Failures are added to `run.problems`. That of a city outside `run.named_cities` is only logged, unless no city was
    forecast.
    """
    cities = _select_forecast_cities(run, resolution)
    if not cities:
        return
    summary = issuing.issue_forecasts(
        run.database, run.settings, cities, resolution, run.origin, run.now(), replay=not run.is_live
    )
    run.forecast_cities = summary.cities
    new_count = len(summary.new_cities)
    unchanged_count = len(summary.cities) - new_count
    origin_text = f"{run.origin:%Y-%m-%d %H:%M}"
    log.info("%s forecasts from %s: %d new, %d unchanged.", resolution.title(), origin_text, new_count, unchanged_count)
    if summary.rerun_cities:
        advice = "`airq export forecasts --off-record` has this one."
        rerun_cities = ", ".join(summary.rerun_cities)
        log.info("The forecast that was issued live stays on record for %s. %s", rerun_cities, advice)
    for city, label in list(summary.fallbacks.items())[:MAX_REPORTED_CITIES]:
        log.info("%s: %s", city, label)
    # `all` includes cities that stopped reporting long ago, which is not a failure of this run.
    skipped_cities = [city for city in summary.problems if city not in run.named_cities and summary.cities]
    if skipped_cities:
        log.info("Left out for lack of recent observations: %s.", ", ".join(skipped_cities))
    run.problems += [
        join_sentences(Message("run.no_forecast", city=city, resolution=RESOLUTION_NAMES[resolution]), problem)
        for city, problem in summary.problems.items()
        if city not in skipped_cities
    ]


def _select_forecast_cities(run: RunContext, resolution: Resolution) -> list[str]:
    """Return the run's cities. A live hourly run without the feeds omits those that are supplied with days only."""
    if resolution == "daily" or run.settings.feeds.enabled or not run.is_live:
        return run.cities
    with run.database.read() as connection:
        timestamps_by_city = load_newest_timestamps(connection, run.cities, run.origin)
    cities = []
    for city, timestamps in timestamps_by_city.items():
        if timestamps and not Freshness.from_timestamps(city, timestamps, run.origin).hourly:
            log.info("%s has daily observations only, and gets no hourly forecast.", city)
        else:
            cities.append(city)
    return cities


@define_task(timeout_seconds=30 * SECONDS_PER_MINUTE)
def score_forecasts(run: RunContext) -> None:
    """Score the stored forecasts whose observations have arrived."""
    scoring.score_issues(run.database, run.now())


@define_task(timeout_seconds=10 * SECONDS_PER_MINUTE)
@suppress_server_errors("its UI lacks this run's forecasts")
def show_forecasts(run: RunContext, resolution: Resolution) -> None:
    """Publish a Prefect artifact with the forecast of each city that this run forecast, up to MAX_REPORTED_CITIES.

    A live run's artifact also includes the newest forecast of the other resolution. A replay uses a separate key, so
    that the latest `forecast-…` artifact is always the newest forecast.
    """
    key_prefix = "forecast" if run.is_live else "replay"
    for city in run.forecast_cities[:MAX_REPORTED_CITIES]:
        with run.database.read() as connection:
            issues = [find_last_published_issue(connection, city, resolution, run.origin, replay=not run.is_live)]
            if run.is_live:
                for other_resolution in set(RESOLUTIONS) - {resolution}:
                    issues.append(find_newest_issue(connection, city, other_resolution, run.now()))
        # A key may contain only ASCII letters, digits and dashes.
        key = f"{key_prefix}-{infer_place(city).code or city.encode().hex()}"
        description = f"{city}: {resolution} forecast from {run.origin:%Y-%m-%d %H:%M}"
        render_markdown = partial(format_issues_markdown, [issue for issue in issues if issue], run.now())
        publish_artifact(key, render_markdown, description)
