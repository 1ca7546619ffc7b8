"""A database of each released format opens in this release without losing data."""

import ast
import io
import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select

from airq_core.clock import HOUR
from airq_core.domain.variables import RESOLUTIONS
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.i18n.messages import deserialize_message
from airq_core.i18n.translator import Translator
from airq_core.settings.root import Settings
from airq_core.store.database import Database
from airq_core.store.fits import list_fits
from airq_core.store.issues import find_issues
from airq_core.store.migrations import SCRIPT_DIRECTORY, list_known_revisions
from airq_core.store.schema import metadata
from tests.operations.database_contents import read_all_rows
from tests.operations.make_format import LAST_ORIGIN
from tests.operations.old_formats import DUMPED_REVISIONS, FORMATS_DIRECTORY, restore_dump
from tests.operations.processes import CommandProcess
from tests.support.fake_models import register_fake_models
from tests.support.mock_feeds import NOW, read_stored_rows

MESSAGE_COLUMNS = [("fits", "verdict"), ("trainings", "problem"), ("outbox", "error")]


def count_rows(path):
    """Return the row count of each table that the SQLite file shares with the current schema."""
    with closing(sqlite3.connect(path)) as connection:
        names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")} & set(metadata.tables)
        names.remove("changed_spans")  # a migration may mark days to be scored again
        return {name: connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in names}


def list_imported_modules(path):
    """Yield the name of every module that the Python file imports. A relative import starts with a dot."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def test_current_format_has_a_dump():
    assert list_known_revisions()[-1] in DUMPED_REVISIONS, "Run python -m tests.operations.make_format"


def test_migrations_import_no_live_code():
    live_imports = [
        (path.name, module)
        for path in SCRIPT_DIRECTORY.rglob("*.py")
        for module in list_imported_modules(path)
        if module.startswith((".", "airq_", "tasks", "flows", "deployments"))
        and not module.startswith("airq_core.store.migrations.frozen.")
    ]

    assert live_imports == []


def test_migration_keeps_every_row(old_path):
    expected_counts = count_rows(old_path)
    assert all(expected_counts.values())

    with Database(f"sqlite:///{old_path}") as database, database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        rows_by_table = read_all_rows(database)
        assert {name: len(rows_by_table[name]) for name in expected_counts} == expected_counts
        assert read_stored_rows(database)["pm25"].iloc[-1] == 333
        assert find_issues(connection, "北京", "hourly")[0].forecast.value[0, 0, 0, 0] > 200


@pytest.mark.parametrize("old_path", ["0001"], indirect=True)
def test_migrated_database_exports_what_its_own_release_exported(old_url, airq):
    for export_name in ("observations", "forecasts", "alerts"):
        expected = pd.read_csv(FORMATS_DIRECTORY / f"0001.{export_name}.csv.xz")
        actual = pd.read_csv(io.StringIO(airq("export", export_name).output))
        if export_name == "observations":  # the dump's PM2.5 is far above its PM10, so derived values are flagged
            expected = expected.query("source != 'hours'").loc[:, :"o3"]
            actual = actual.query("source != 'hours'").loc[:, :"o3"]
        pd.testing.assert_frame_equal(actual[expected.columns], expected, check_dtype=False, obj=export_name)


def test_migrated_database_forecasts_with_its_stored_fits(old_url, monkeypatch):
    register_fake_models(monkeypatch)

    with Database(old_url) as database:
        for resolution in RESOLUTIONS:
            issue_forecasts(database, Settings(), ["北京"], resolution, LAST_ORIGIN + HOUR, LAST_ORIGIN + HOUR)

        with database.read() as connection:
            assert {fit.state for fit in list_fits(connection)} == {"promoted"}
            for model in ("regional", "ghmm", "published"):
                (issue,) = find_issues(connection, "北京", "daily", model, first=LAST_ORIGIN + HOUR)
                assert not issue.details.get("absent")


def test_old_backup_restores_into_either_database_and_forecasting_continues(old_path, feeds, any_database):
    for arguments in (["restore", old_path], ["run", "hourly"], ["export", "forecasts"], ["export", "alerts"]):
        outcome = CommandProcess(*arguments, now=NOW).wait_for_outcome()
        assert outcome.status == 0, outcome.messages
    with any_database.read() as connection:
        assert find_issues(connection, "北京", "hourly")[1].origin == LAST_ORIGIN


def test_text_of_format_0001_is_preserved_and_its_labels_become_translatable(tmp_path, any_database):
    unusual_text = 'It said "{0}" \\ 北京.  Twice.'
    label = f"Made without ghmm, forest, which failed. Lost data: no PM2.5 since 2023-12-01 08:00. {unusual_text}"
    statements = [(f"UPDATE {table} SET {column} = ?", [unusual_text]) for table, column in MESSAGE_COLUMNS]
    statements.append(("UPDATE issues SET fallback = ?", [label]))
    old_path = restore_dump("0001", tmp_path / "old.db", statements)

    assert CommandProcess("restore", old_path, now=NOW).wait_for_outcome().status == 0

    with any_database.read() as connection:
        for table, column in MESSAGE_COLUMNS:
            assert set(connection.scalars(select(metadata.tables[table].c[column]))) == {unusual_text}
        stored_label = find_issues(connection, "北京", "hourly")[0].fallback
    assert stored_label == label
    chinese = "ghmm, forest 运行失败，未参与本期预报。监测数据中断：PM2.5 自 2023-12-01 08:00 后没有数据。"
    assert Translator("zh").render(stored_label) == chinese + unusual_text


def test_messages_of_format_0002_get_ids_and_keep_both_languages(tmp_path, any_database):
    days_missing = {"code": "It needs {count} more days of history.", "arguments": {"count": "6"}}
    without_id = {"code": "Retired {text!r}.", "arguments": {"text": days_missing}}
    message = {"code": "{sentences}", "arguments": {"sentences": [days_missing, "Plain {0}.", without_id]}}
    text_columns = [("issues", "fallback"), *MESSAGE_COLUMNS]
    statements = [(f"UPDATE {table} SET {column} = ?", [json.dumps(message)]) for table, column in text_columns]
    statements.append(("UPDATE runs SET problems = ?", [json.dumps([message])]))
    statements.append(("UPDATE provenances SET details = ?", [json.dumps({"absent": {"ghmm": message}})]))
    old_path = restore_dump("0002", tmp_path / "old.db", statements)

    assert CommandProcess("restore", old_path, now=NOW).wait_for_outcome().status == 0

    with any_database.read() as connection:
        messages = [connection.scalar(select(metadata.tables[table].c[column])) for table, column in text_columns]
        messages += connection.scalar(select(metadata.tables["runs"].c.problems))
        messages += [deserialize_message(find_issues(connection, "北京", "hourly")[0].details["absent"]["ghmm"])]
    retired = "Retired 'It needs 6 more days of history.'."
    assert messages == [f"It needs 6 more days of history. Plain {{0}}. {retired}"] * 6
    assert {Translator("zh").render(message) for message in messages} == {f"还缺 6 天历史数据。Plain {{0}}.{retired}"}
