"""Pages credit the sources whose forecasts are stored, and no others."""

from datetime import datetime

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.settings.root import Settings
from airq_core.store.batches import create_batch, undo_import
from airq_core.store.guidance.records import save_guidance

NOW = datetime(2024, 1, 10, 9)


def store_forecast(database, source, batch_kind, **values):
    table = pd.DataFrame({"valid_at": pd.date_range(NOW, periods=48, freq="h")})
    table = table.assign(city="北京", source=source, resolution="hourly", issued_at=NOW, **values)
    with database.write() as connection:
        batch_id = create_batch(connection, source, batch_kind, NOW)
        save_guidance(connection, table, batch_id)
    return batch_id


def get_footer(database, path="/alerts"):
    client = TestClient(create_app(Settings(cities=["北京"]), database, lambda: NOW), "http://localhost")
    return client.get(path, headers={"accept-language": "en"}).text.partition("<footer")[2]


@pytest.mark.parametrize(
    ("source", "batch_kind", "values", "expected", "unexpected"),
    [
        ("wrf", "import", {"wind_speed": 3.0}, "Imported data: wrf", "Open-Meteo"),
        ("cmaq", "import", {"pm25": 30.0}, "Imported data: cmaq", "CAMS"),
        ("ecmwf-m01", "import", {"wind_speed": 3.0}, "products of ECMWF", "Imported"),
        ("<b>", "import", {"wind_speed": 3.0}, "Imported data: &lt;b&gt;", "<b>"),
        ("Open-Meteo", "fetch", {"wind_speed": 3.0}, "Open-Meteo.com", "CAMS"),
        ("cams", "fetch", {"pm25": 30.0}, "(CAMS)", "Imported"),
    ],
)
def test_footer_credits_the_stored_source(database, source, batch_kind, values, expected, unexpected):
    store_forecast(database, source, batch_kind, **values)

    footer = get_footer(database)

    assert expected in footer
    assert unexpected not in footer


def test_source_is_not_credited_before_its_issue_or_after_its_undo(database):
    batch_id = store_forecast(database, "wrf", "import", wind_speed=3.0)
    earlier_footer = get_footer(database, "/alerts?at=2024-01-09T09:00")
    with database.write() as connection:
        undo_import(connection, batch_id, NOW)

    assert "wrf" not in earlier_footer
    assert "wrf" not in get_footer(database)
