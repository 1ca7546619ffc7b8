"""The invariants that must hold after a soak test. Each `check_` function yields `CheckResult`s."""

from collections import Counter, defaultdict
from statistics import median
from typing import NamedTuple

import numpy as np
from sqlalchemy import select

from airq_core.alerts.channels import get_channel_limits
from airq_core.alerts.digest import compose_digest
from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.domain.episode import Brief, Notice
from airq_core.domain.freshness import DEFAULT_STALENESS_THRESHOLD
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS
from airq_core.settings.root import load_settings
from airq_core.store.issues import find_issues
from airq_core.store.runs import list_recent_runs
from airq_core.store.schema.alerts import outbox
from airq_core.store.schema.observations import other_observations
from benchmarks.soaking.environment import CONTEXT_CITIES, PAST_DAYS, START, WATCHED_CITIES
from tests.operations.processes import KILLED_STATUS
from tests.support.mock_feeds import read_stored_rows

FINAL_MESSAGE_STATES = ("sent", "superseded")
# The highest accepted ratio of late to early usage.
MAX_GROWTH = {"Memory, MB": 1.1, "CPU ms a cycle": 1.3, "Open files": 1, "Temporary files": 1}


class CheckResult(NamedTuple):
    description: str
    value: object
    passed: bool


def check_observations(database, environment, last_hour):
    """Check that every hour through `last_hour` is stored once as served, and that replaced values are retained."""
    cities = WATCHED_CITIES + CONTEXT_CITIES
    hour_count = (last_hour - START) // HOUR + 24 * PAST_DAYS + 1
    hours = [last_hour - offset * HOUR for offset in reversed(range(hour_count))]
    replaced_rows = {city: read_stored_rows(database, city, table=other_observations) for city in cities}
    mismatch_count = 0
    duplicate_count = 0
    for city in cities:
        rows = read_stored_rows(database, city)
        actual = rows[list(POLLUTANTS)].reindex(hours).to_numpy(float)
        expected = environment.feeds.panels["hourly"].get_window(last_hour, hour_count, [city])[:, 0]
        mismatch_count += int((~np.isclose(actual, expected)).any(axis=1).sum()) + abs(len(rows) - hour_count)
        duplicate_count += int(replaced_rows[city].reset_index().duplicated(["index", "source", *POLLUTANTS]).sum())
    revision_count = len(environment.revisions)
    retained_count = sum(
        (replaced_rows[city].loc[hour:hour, "pm25"] == value).any() for city, hour, value in environment.revisions
    )
    yield CheckResult(
        "City-hours missing or unlike the feed's",
        f"{mismatch_count} of {hour_count * len(cities):,}",
        mismatch_count == 0,
    )
    yield CheckResult("Rows stored twice", duplicate_count, duplicate_count == 0)
    yield CheckResult(
        "Revised values still on record",
        f"{retained_count} of {revision_count}",
        revision_count > 0 and retained_count == revision_count,
    )


def count_outage_hours(hour, faults):
    """Count the consecutive outage hours that end with `hour`. Return 0 if the feeds work in `hour`."""
    outage_length = 0
    while hour - outage_length * HOUR in faults.outage_hours:
        outage_length += 1
    return outage_length


def check_forecasts(database, runs, faults):
    """Check that each completed forecast run stored one issue per city, labelled only if its data was stale."""
    issues_by_key = {}
    duplicate_count = 0
    with database.read() as connection:
        for city in WATCHED_CITIES:
            for resolution in RESOLUTIONS:
                issues = find_issues(connection, city, resolution)
                issues_by_key |= {(city, resolution, issue.origin): issue for issue in issues}
                distinct_issues = {(issue.origin, issue.packed, issue.fallback) for issue in issues}
                duplicate_count += len(issues) - len(distinct_issues)

    forecast_runs = [run for run in runs if run.flow in RESOLUTIONS and run.status != KILLED_STATUS]
    missing_count = 0
    mislabelled_count = 0
    for run in forecast_runs:
        hour = floor_hour(run.time)
        outage_length = count_outage_hours(hour, faults)
        # Until the data counts as stale, an issue may or may not be labelled.
        is_label_optional = 0 < outage_length <= DEFAULT_STALENESS_THRESHOLD // HOUR
        for city in WATCHED_CITIES:
            issue = issues_by_key.get((city, run.flow, hour))
            if issue is None and outage_length == 1:  # the previous hour is still the newest published one
                issue = issues_by_key.get((city, run.flow, hour - HOUR))
            if issue is None:
                missing_count += 1
            elif not is_label_optional and bool(issue.fallback) != (outage_length > 0):
                mislabelled_count += 1

    expected_count = len(forecast_runs) * len(WATCHED_CITIES)
    yield CheckResult(
        "Forecasts missing from runs not killed", f"{missing_count} of {expected_count:,}", missing_count == 0
    )
    yield CheckResult("Forecasts stored twice", duplicate_count, duplicate_count == 0)
    yield CheckResult("Stale without a label, or labelled without cause", mislabelled_count, mislabelled_count == 0)


def check_run_outcomes(database, runs, faults):
    """Check that runs fail only in outages, with no traceback, and that killed runs are recorded as interrupted."""
    failed_runs = [run for run in runs if run.status not in (0, KILLED_STATUS)]
    unexpected_failures = [
        run for run in failed_runs if floor_hour(run.time) not in faults.outage_hours or "Traceback" in run.messages
    ]
    for run in unexpected_failures[:3]:
        print(run.time, run.messages)
    yield CheckResult(
        "Failed runs outside an outage", f"{len(unexpected_failures)} of {len(failed_runs)}", not unexpected_failures
    )

    with database.read() as connection:
        recorded_runs = list_recent_runs(connection, runs[-1].time + DAY, limit=len(runs))
    interrupted_count = sum(run.state == "interrupted" for run in recorded_runs)
    killed_count = sum(run.status == KILLED_STATUS for run in runs)
    yield CheckResult(
        "Killed runs on record as interrupted",
        f"{interrupted_count} of {killed_count}",
        interrupted_count == killed_count,
    )


def rebuild_digests(sent_rows):
    """Return the (title, body) of each message that delivered `sent_rows`. Rows sent together form one digest."""
    channel = load_settings().alerts.channels["duty"]
    size_limit = get_channel_limits(channel)[1]
    notices_by_time = defaultdict(dict)
    for row in sent_rows:
        brief = Brief(**row.brief) if row.brief else None
        notices_by_time[row.sent_at][row.id] = Notice(row.title, row.body, brief)
    digests = [compose_digest(notices, channel.language, size_limit) for notices in notices_by_time.values()]
    return [(title, body) for title, body, _ in digests]


def check_messages(database, environment, unrecorded_messages):
    """Check that every alert message reached the webhook exactly once.

    `unrecorded_messages` may be repeated, because their sender was killed before it could record the delivery.
    """
    with database.read() as connection:
        rows = connection.execute(select(outbox).order_by(outbox.c.id)).all()
    sent_rows = [row for row in rows if row.state == "sent"]
    undelivered_rows = [row for row in rows if row.state not in FINAL_MESSAGE_STATES]
    for row in undelivered_rows[:5]:
        print(row)
    recorded = Counter(rebuild_digests(sent_rows))
    received = Counter(environment.received_messages)
    lost_count = (recorded - received).total() + len(undelivered_rows)
    repeated_event_count = len(sent_rows) - len({row.event_id for row in sent_rows})
    duplicate_count = (received - recorded - Counter(unrecorded_messages)).total() + repeated_event_count
    yield CheckResult("Messages lost", f"{lost_count} of {recorded.total()}", bool(sent_rows) and lost_count == 0)
    yield CheckResult(
        f"Messages sent twice, but for {len(unrecorded_messages)} kills while sending",
        duplicate_count,
        duplicate_count == 0,
    )


def check_resource_growth(runs):
    """Compare median resource usage in the last sixth of the hourly runs with the second, when caches are warm."""
    samples = [run.usage for run in runs if run.flow == "hourly" and run.usage and run.status == 0]
    early_samples = samples[len(samples) // 6 : len(samples) // 3]
    late_samples = samples[-len(samples) // 6 :]
    for name, max_growth in MAX_GROWTH.items():
        early = median(sample[name] for sample in early_samples)
        late = median(sample[name] for sample in late_samples)
        yield CheckResult(f"{name}: early, late", f"{early:.0f}, {late:.0f}", late <= max_growth * early)
