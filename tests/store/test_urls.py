"""Paths and passwords that contain a URL's delimiters."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import make_url

from airq_core.settings.root import load_settings
from airq_core.settings.urls import build_sqlite_url, escape_at_signs
from airq_core.store.database import Database
from deployments.embedded_server import _build_server_environment


@given(st.text("a4F1%?#@:${} 北\udcb1", min_size=1))
def test_path_round_trips_through_its_url(name):
    path = Path("/srv", name, "airq.db")

    assert make_url(build_sqlite_url(path)).database == str(path)


@given(st.text("ab@:/?#=&", min_size=1), st.sampled_from(["", "?sslmode=require", "?application_name=airq@site"]))
def test_unescaped_password_is_parsed_completely(password, query):
    url = make_url(escape_at_signs(f"postgresql://airq:{password}@127.0.0.1:5432/air{query}"))

    assert (url.username, url.password, url.host, url.database) == ("airq", password, "127.0.0.1", "air")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://airq:p%40ss@127.0.0.1/air",
        "postgresql://airq@server:secret@127.0.0.1/air",
        "postgresql://airq:secret@127.0.0.1/air@site",
        "postgresql://airq:secret@127.0.0.1",
        "postgresql://airq:secret@/air?host=/run/postgresql",
        "postgresql:///air",
    ],
)
def test_escaping_does_not_change_a_valid_url(url):
    assert make_url(escape_at_signs(url)) == make_url(url)


@pytest.mark.parametrize("template", ["airq:one@hunter2@{server}/absent", "{server}/absent?password=one@hunter2"])
def test_status_shows_no_part_of_a_password(airq, postgres_url, monkeypatch, template):
    server = make_url(postgres_url)
    monkeypatch.setenv("AIRQ_DATABASE_URL", "postgresql://" + template.format(server=f"{server.host}:{server.port}"))

    outcome = airq("status", "--json")

    assert f"{server.host}:{server.port}/absent" in outcome.messages
    assert "hunter2" not in outcome.output + outcome.messages


@pytest.mark.parametrize("name", ["data?v=2", "data%41"])
def test_every_database_file_is_inside_the_home_directory(airq, tmp_path, monkeypatch, name):
    home = tmp_path / "parent" / name
    monkeypatch.setenv("AIRQ_HOME", str(home))
    (tmp_path / "a.csv").write_text("city,date,pm25\n北京,2023-01-01,30\n", "utf-8")

    assert airq("import", tmp_path / "a.csv").status == 0
    assert airq("backup", home / "copy.db").status == 0
    assert airq("restore", home / "copy.db", "--replace").status == 0

    assert (home / "airq.db").is_file()
    assert list(home.parent.iterdir()) == [home]
    prefect_url = make_url(_build_server_environment(load_settings())["PREFECT_SERVER_DATABASE_CONNECTION_URL"])
    assert prefect_url.database == str(home / "prefect" / "prefect.db")


@pytest.mark.filterwarnings("ignore:Query string argument")
@pytest.mark.parametrize(("name", "misplaced_name"), [("data?v=2", "data"), ("data%41", "dataA/airq.db")])
def test_database_misplaced_by_an_earlier_release_is_reported(airq, tmp_path, monkeypatch, name, misplaced_name):
    home = tmp_path / name
    home.mkdir()
    monkeypatch.setenv("AIRQ_HOME", str(home))
    Database(f"sqlite:///{home}/airq.db").close()  # the URL as that release built it
    (tmp_path / "a.csv").write_text("city,date,pm25\n北京,2023-01-01,30\n", "utf-8")

    outcome = airq("import", tmp_path / "a.csv")

    assert outcome.status == 1
    assert not (home / "airq.db").exists()
    assert f"mv {tmp_path / misplaced_name} " in outcome.messages
    (tmp_path / misplaced_name).rename(home / "airq.db")
    assert airq("import", tmp_path / "a.csv").status == 0
