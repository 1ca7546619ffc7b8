"""Incremental scoring of the service's stored forecasts."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pandas as pd
import pytest
from sqlalchemy import event, select, update

from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.history import History
from airq_core.store.batches import create_batch, undo_import
from airq_core.store.database import Database
from airq_core.store.forecasts import save_forecast
from airq_core.store.issues import IssueMode
from airq_core.store.observations import save_observations
from airq_core.store.schema.forecasts import issues
from airq_core.store.schema.scores import score_sums
from airq_core.verification import scores
from airq_core.verification.live_scores import load_monthly_sums, prune_scored_members, score_issues
from airq_core.verification.score_sums import POLLUTION_SUBSETS, ScoreSums
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_issues import save_synthetic_issues

START = datetime(2023, 1, 27)
END = START + 16 * DAY  # after the last lead of the last origin
ORIGINS = [START + (8 + 21 * step) * HOUR for step in range(8)]
OBSERVATIONS = make_hourly_observations(days=24, cities=("北京",), start="2023-01-20 01:00", seed=4)
OBSERVATIONS[["pm25", "pm10"]] *= 2
HISTORY = History.from_tables(OBSERVATIONS)


def import_observations(database, table):
    with database.write() as connection:
        batch = create_batch(connection, "test", "import", END)
        save_observations(connection, table, batch)
    return batch


def issue_forecasts(database, origins=ORIGINS, seed=0):
    return pd.concat(save_synthetic_issues(database, HISTORY, ["北京"], origin, seed=seed) for origin in origins)


def load_stored_sums(database, resolution):
    with database.read() as connection:
        return load_monthly_sums(connection, "北京", resolution, datetime(2023, 1, 1), datetime(2023, 12, 1))


def snapshot_sums(database):
    """Return Beijing's sums as comparable lists, by resolution, month and model."""
    return {
        (resolution, *key): (sums.cells.tolist(), sums.values.round(8).tolist())
        for resolution in ("hourly", "daily")
        for key, sums in load_stored_sums(database, resolution).items()
    }


def load_total_sums(database, resolution, model="published"):
    return ScoreSums.from_parts(
        sums for (_, name), sums in load_stored_sums(database, resolution).items() if name == model
    )


def load_scores(database, resolution, variable, subset="all", side=0):
    """Return the scores of `published` (`side` 0) or of persistence (`side` 1)."""
    return load_total_sums(database, resolution).compute_scores(variable, levels=POLLUTION_SUBSETS[subset])[side]


def pair_with_observations(forecasts, resolution, variable, model="published", history=HISTORY):
    """Return the selected rows of the forecast table, with the observations at their valid times."""
    truth = history.get_panel(resolution).table("北京")
    rows = forecasts.query("model == @model and resolution == @resolution and variable == @variable")
    observed = truth.reindex(rows["valid_at"])
    return rows.assign(observed=observed[variable].to_numpy(), observed_aqi=observed["aqi"].to_numpy())


@pytest.fixture
def expected_sums(tmp_path):
    """The sums from scoring once, after all observations and issues are stored."""

    with Database(f"sqlite:///{tmp_path}/other.db") as reference_database:
        import_observations(reference_database, OBSERVATIONS)
        issue_forecasts(reference_database)
        score_issues(reference_database, END)
        return snapshot_sums(reference_database)


def test_stored_sums_match_the_scores_of_individual_cases(any_database):
    import_observations(any_database, OBSERVATIONS)
    forecasts = issue_forecasts(any_database)

    assert score_issues(any_database, END) == 1

    for resolution, variable in [("hourly", "pm25"), ("hourly", "co"), ("hourly", "aqi"), ("daily", "aqi")]:
        rows = pair_with_observations(forecasts, resolution, variable)
        actual = load_scores(any_database, resolution, variable)
        assert actual["n"] == len(rows)
        for score in (scores.mae, scores.rmse, scores.bias):
            assert actual[score.__name__] == pytest.approx(score(rows["value"], rows["observed"]))
        assert actual["coverage"] == pytest.approx(scores.coverage(rows["q10"], rows["q90"], rows["observed"]))
    for score in (scores.range_accuracy, scores.level_accuracy, scores.level_range_accuracy):
        assert actual[score.__name__] == pytest.approx(score(rows["value"], rows["observed"]))
    counts = scores.contingency(rows["alert_100"], rows["observed"], threshold=100)
    assert (actual["hits_100"], actual["misses_100"], actual["false_alarms_100"]) == counts[:3]
    assert 0 < load_scores(any_database, "daily", "aqi", "polluted")["n"] == (rows["observed"] > 100).sum() < len(rows)
    baseline = pair_with_observations(forecasts, "daily", "aqi", "persistence")
    assert load_scores(any_database, "daily", "aqi", side=1)["mae"] == pytest.approx(
        scores.mae(baseline["value"], baseline["observed"])
    )


def test_only_complete_days_are_scored(database):
    import_observations(database, OBSERVATIONS)
    issue_forecasts(database, ORIGINS[:1])

    score_issues(database, START + 23 * HOUR)
    assert snapshot_sums(database) == {}

    score_issues(database, START + DAY + 5 * HOUR)
    assert load_scores(database, "hourly", "pm25")["n"] == 16  # from 09:00 to 24:00
    assert load_scores(database, "daily", "aqi")["n"] == 1


def test_batching_cities_does_not_change_their_scores(database, expected_sums, monkeypatch):
    monkeypatch.setattr("airq_core.verification.day_scoring.ISSUE_BATCH_SIZE", 3)
    other_observations = make_hourly_observations(days=24, cities=("上海", "天津"), start="2023-01-20 01:00")
    import_observations(database, pd.concat([other_observations, OBSERVATIONS]))
    issue_forecasts(database)
    for origin in ORIGINS[1:]:
        save_synthetic_issues(database, History.from_tables(other_observations), ["上海", "天津"], origin)

    assert score_issues(database, END) == 3
    assert snapshot_sums(database) == expected_sums


def test_incremental_scoring_equals_scoring_once(database, expected_sums):
    import_observations(database, OBSERVATIONS[OBSERVATIONS["observed_at"] <= START])
    for before, now in zip([START, *ORIGINS], [*ORIGINS, END], strict=True):
        import_observations(database, OBSERVATIONS[OBSERVATIONS["observed_at"].between(before, now)])
        issue_forecasts(database, [now] if now < END else ORIGINS[-1:])
        score_issues(database, now)

    assert score_issues(database, END) == 0
    assert snapshot_sums(database) == expected_sums


def test_concurrent_scoring_counts_each_case_once(any_database, expected_sums):
    import_observations(any_database, OBSERVATIONS)
    issue_forecasts(any_database)

    with ThreadPoolExecutor(3) as pool:
        changed = list(pool.map(score_issues, [any_database] * 3, [END] * 3))

    assert sorted(changed) == [0, 0, 1]
    assert snapshot_sums(any_database) == expected_sums


def test_observations_that_arrive_a_year_late_are_scored(database, expected_sums):
    is_late = OBSERVATIONS["observed_at"].between(START + 3 * DAY, START + 6 * DAY)
    import_observations(database, OBSERVATIONS[~is_late])
    issue_forecasts(database)
    score_issues(database, END + 365 * DAY)
    assert snapshot_sums(database) != expected_sums

    import_observations(database, OBSERVATIONS[is_late])
    score_issues(database, END + 365 * DAY)

    assert snapshot_sums(database) == expected_sums


def test_revision_replaces_its_cases_and_undo_restores_them(database, expected_sums):
    import_observations(database, OBSERVATIONS)
    forecasts = issue_forecasts(database)
    score_issues(database, END)
    revised = OBSERVATIONS.assign(
        pm25=OBSERVATIONS["pm25"] + 300 * (OBSERVATIONS["observed_at"] == datetime(2023, 2, 1))
    )

    batch = import_observations(database, revised)
    score_issues(database, END)

    for resolution in ("hourly", "daily"):
        rows = pair_with_observations(forecasts, resolution, "pm25", history=History.from_tables(revised))
        assert load_scores(database, resolution, "pm25")["mae"] == pytest.approx(
            scores.mae(rows["value"], rows["observed"])
        )
    with database.write() as connection:
        undo_import(connection, batch, END)
    score_issues(database, END)
    assert snapshot_sums(database) == expected_sums


def test_last_issue_from_an_origin_counts(database, expected_sums):
    import_observations(database, OBSERVATIONS)
    issue_forecasts(database, seed=1)
    score_issues(database, END)

    issue_forecasts(database)
    score_issues(database, END)

    assert snapshot_sums(database) == expected_sums


def test_pruning_waits_for_scoring_and_keeps_published_issues_and_scores(any_database, expected_sums):
    import_observations(any_database, OBSERVATIONS)
    issue_forecasts(any_database)
    with any_database.write() as connection:
        assert prune_scored_members(connection, END) == 0
    score_issues(any_database, END + 30 * DAY)

    with any_database.write() as connection:
        assert prune_scored_members(connection, END + 10 * DAY) > 0
        assert connection.scalars(select(issues.c.model)).all() == ["published"] * 2 * len(ORIGINS)
        assert set(connection.scalars(select(score_sums.c.day))) == {datetime(2023, 1, 1), datetime(2023, 2, 1)}
    import_observations(any_database, OBSERVATIONS.assign(pm25=OBSERVATIONS["pm25"] + 1))
    score_issues(any_database, END + 30 * DAY)

    assert snapshot_sums(any_database) == expected_sums


def test_hourly_scoring_reads_no_old_issue(database):
    import_observations(database, OBSERVATIONS)
    issue_forecasts(database)
    score_issues(database, END + 30 * DAY)
    statements = []
    event.listen(database.engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))

    score_issues(database, END + 30 * DAY + HOUR)

    assert statements
    assert not [statement for statement in statements if "packed" in statement]


def test_revision_after_pruning_changes_only_days_that_are_not_final(database, expected_sums):
    import_observations(database, OBSERVATIONS)
    issue_forecasts(database)
    score_issues(database, END)
    for days in (2, 7):
        with database.write() as connection:
            prune_scored_members(connection, START + days * DAY)

    batch = import_observations(database, OBSERVATIONS.assign(pm25=OBSERVATIONS["pm25"] + 1))
    score_issues(database, END)

    changed = {key[1] for key, sums in snapshot_sums(database).items() if sums != expected_sums[key]}
    assert changed == {datetime(2023, 2, 1)}
    with database.write() as connection:
        undo_import(connection, batch, END)
    score_issues(database, END)
    assert snapshot_sums(database) == expected_sums


def test_revision_rescores_only_its_city(database):
    other_observations = make_hourly_observations(days=24, cities=("上海",), start="2023-01-20 01:00")
    import_observations(database, pd.concat([other_observations, OBSERVATIONS]))
    issue_forecasts(database)
    save_synthetic_issues(database, History.from_tables(other_observations), ["上海"], ORIGINS[0])
    score_issues(database, END)

    import_observations(database, other_observations.assign(pm25=other_observations["pm25"] + 1))

    assert score_issues(database, END) == 1


def test_any_model_is_scored_at_its_forecast_leads(any_database):
    import_observations(any_database, OBSERVATIONS)
    with any_database.write() as connection:
        for model, days in (("persistence", 10), ("cmaq", 8)):
            forecast = Forecast.create_empty("daily", ORIGINS[:1], ["北京"], range(days))
            forecast.value[..., AQI_INDEX] = 10 * days
            save_forecast(connection, model, forecast, ORIGINS[0])

    score_issues(any_database, END)

    cmaq = load_total_sums(any_database, "daily", "cmaq")
    aqi = HISTORY.daily.table("北京")["aqi"][START + 7 * DAY]
    assert cmaq.lead_groups == [(lead, lead) for lead in range(8)]
    assert [side["bias"] for side in cmaq.compute_scores("aqi", (7, 7))] == [80 - aqi, 100 - aqi]
    assert cmaq.compute_scores("aqi").model["primary_accuracy"] is None
    assert load_total_sums(any_database, "daily", "persistence").compute_scores("aqi").n == 10


@pytest.mark.parametrize("mode", [IssueMode.RERUN, IssueMode.MISDATED])
def test_rerun_and_misdated_issues_are_not_scored(database, expected_sums, mode):
    import_observations(database, OBSERVATIONS)
    issue_forecasts(database)
    with database.read() as connection:
        last_issue_id = max(connection.scalars(select(issues.c.id)))
    issue_forecasts(database, seed=1)
    with database.write() as connection:
        connection.execute(update(issues).where(issues.c.id > last_issue_id).values(mode=mode))

    score_issues(database, END)

    assert snapshot_sums(database) == expected_sums
