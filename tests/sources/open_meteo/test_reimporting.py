"""An export of fetched guidance can be imported into the store that it came from."""

import pytest

from airq_core import clock
from airq_core.sources.open_meteo.fetching import fetch_cams, fetch_weather
from tests.sources.open_meteo.helpers import NOW, make_settings


@pytest.mark.parametrize("kind", ["weather", "guidance"])
def test_importing_an_export_changes_nothing_and_undoing_it_keeps_the_fetched_data(
    airq, database, service, tmp_path, monkeypatch, kind
):
    monkeypatch.setattr(clock, "now", lambda: NOW)
    for fetch in (fetch_weather, fetch_cams):
        assert fetch(database, make_settings(cities=["济南"]), ["济南"], NOW) == []
    exported = airq("export", kind, "--city", "济南").output
    assert len(exported.splitlines()) > 100
    path = tmp_path / "export.csv"
    path.write_text(exported, "utf-8")

    assert "All of this was stored before." in airq("import", path).output

    first_row = exported.splitlines()[1].split(",")
    new_row = ",".join([first_row[0], "other", *first_row[2:]])
    path.write_text(exported + new_row, "utf-8")
    output = airq("import", path).output
    assert "Rows: 1 new, 0 changed" in output
    assert airq("imports", "undo", output.split()[-1]).status == 0
    assert airq("export", kind, "--city", "济南").output == exported
