"""Any command can be killed at any moment, repeated, or run three times at once."""

from itertools import count

import pytest

from airq_core.settings.root import load_settings
from airq_core.store.database import Database
from airq_core.store.migrations import get_stored_revision, list_known_revisions
from tests.operations.database_contents import find_differing_tables, read_all_rows, read_comparable_rows
from tests.operations.processes import KILLED_STATUS, CommandProcess
from tests.support.fake_models import store_observations
from tests.support.mock_feeds import NOW
from tests.support.synthetic_air import make_hourly_observations

pytestmark = pytest.mark.slow

COMMAND_NAMES = ["hourly", "daily", "backfill", "train", "import"]


@pytest.fixture
def arguments(command_name, tmp_path):
    """The command line that runs the flow or import called `command_name`."""
    if command_name != "import":
        return "run", command_name
    # The file adds new hours and revises stored ones.
    table = make_hourly_observations(20, start="2022-12-15 01:00", seed=1).drop(columns="source")
    table.to_csv(tmp_path / "hours.csv", index=False)
    return "import", tmp_path / "hours.csv"


def kill_at_each_commit(*arguments):
    """Rerun the command, killing it one commit later each time, until it succeeds. Yield each kill's commit number."""
    for commit_number in count(1):
        outcome = CommandProcess(*arguments, now=NOW, kill_at_commit=commit_number).wait_for_outcome()
        if outcome.status != KILLED_STATUS:
            assert outcome.status == 0, outcome.messages
            assert commit_number > 1
            return
        yield commit_number


def run_three_concurrently(*arguments):
    commands = [CommandProcess(*arguments, now=NOW) for _ in range(3)]
    outcomes = [command.wait_for_outcome() for command in commands]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0], outcomes


def list_temporary_files(directory):
    return [path.name for path in directory.rglob(".airq-*")]


@pytest.mark.parametrize("command_name", COMMAND_NAMES)
def test_command_killed_at_each_commit_ends_like_a_single_run(installation, get_expected_rows, command_name, arguments):
    assert list(kill_at_each_commit(*arguments))
    assert (
        find_differing_tables(read_comparable_rows(installation), get_expected_rows(*arguments, cache_key=command_name))
        == []
    )


@pytest.mark.parametrize("command_name", COMMAND_NAMES)
def test_three_concurrent_commands_end_like_a_single_run(installation, get_expected_rows, command_name, arguments):
    run_three_concurrently(*arguments)
    assert (
        find_differing_tables(read_comparable_rows(installation), get_expected_rows(*arguments, cache_key=command_name))
        == []
    )


def test_killed_backup_leaves_no_partial_file_and_the_next_removes_its_temporary_files(installation, tmp_path):
    path = tmp_path / "backups" / "airq.db"
    for _ in kill_at_each_commit("backup", path):
        assert not path.exists()
    with Database(f"sqlite:///{path}") as copy:
        assert find_differing_tables(read_all_rows(copy), read_all_rows(installation)) == []
    assert list_temporary_files(tmp_path) == []


def test_killed_restore_changes_nothing(installation, backup_path, home):
    restored_rows = read_all_rows(installation)
    store_observations(installation, make_hourly_observations(1, ["济南"]))
    rows_before = read_all_rows(installation)
    for _ in kill_at_each_commit("restore", backup_path, "--replace"):
        assert find_differing_tables(read_all_rows(installation), rows_before) == []
    assert find_differing_tables(read_all_rows(installation), restored_rows) == []
    assert list_temporary_files(home) == []


def test_concurrent_backups_and_restores_all_succeed(installation, backup_path, home):
    rows_before = read_all_rows(installation)
    run_three_concurrently("backup")
    run_three_concurrently("restore", backup_path, "--replace")
    assert find_differing_tables(read_all_rows(installation), rows_before) == []
    assert len(list((home / "backups").iterdir())) == 6


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_killed_migration_is_repeated(feeds, request, monkeypatch, tmp_path, backend):
    if backend == "postgresql":
        monkeypatch.setenv("AIRQ_DATABASE_URL", request.getfixturevalue("postgres_url"))
    make_hourly_observations(1).to_csv(tmp_path / "hours.csv", index=False)
    assert list(kill_at_each_commit("import", tmp_path / "hours.csv")) == [1, 2]  # the migration, and then the import
    with Database(load_settings().database) as database, database.read() as connection:
        assert get_stored_revision(connection) == list_known_revisions()[-1]
