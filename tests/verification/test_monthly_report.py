"""The monthly workbook equals figures that are computed independently from the exports."""

import io
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.clock import DAY
from airq_core.history import History
from airq_core.settings.root import load_settings
from airq_core.store.amendments import Amendment, save_amendment
from airq_core.store.forecasts import save_forecast
from airq_core.store.issues import find_issues
from airq_core.verification.live_scores import prune_scored_members, score_issues
from tests.support.fake_models import store_observations
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_issues import make_noisy_forecast, save_synthetic_issues
from tests.web.scene import get_visible_text

CITIES = ["北京", "天津"]
ORIGINS = pd.date_range("2023-01-29 08:00", periods=8).to_pydatetime()
NOW = datetime(2023, 4, 1)
AUTHOR = "=1+1"
AMENDED_DAY = datetime(2023, 2, 3)
LABELS = {"filed": "As filed", "published": "Published", "cmaq": "cmaq", "persistence": "Persistence"}


@pytest.fixture
def populated_database(database, home):
    """Store two cities' forecasts, CMAQ's to day +2 from every other origin and one amendment, and prune members."""
    observations = make_hourly_observations(days=28, cities=CITIES, start="2023-01-20 01:00", seed=4)
    observations[["pm25", "pm10"]] *= 2.5
    store_observations(database, observations)
    history = History.from_tables(observations)
    for origin in ORIGINS:
        save_synthetic_issues(database, history, CITIES, origin, resolutions=["daily"])
    with database.write() as connection:
        for origin in ORIGINS[::2]:
            cmaq = make_noisy_forecast(history, CITIES, origin, "daily", seed=7).reindex_leads(range(3))
            save_forecast(connection, "cmaq", cmaq, origin)
        (issue,) = find_issues(connection, "北京", "daily", first=ORIGINS[4], last=ORIGINS[4])
        save_amendment(connection, Amendment(issue.id, AMENDED_DAY, 440, 500, 6, "pm10", AUTHOR, "<b>", ORIGINS[4]))
    score_issues(database, NOW)
    with database.write() as connection:
        assert prune_scored_members(connection, NOW, report_before=NOW - 800 * DAY) == len(CITIES) * len(ORIGINS)
    (home / "airq.toml").write_text('[groups]\nnorth = ["北京", "天津"]', "utf-8")
    return database


def load_exported_cases(airq):
    """Return February's daily AQI forecasts from the exports, with the observations and the filed forecast."""
    forecasts, observations = (
        pd.read_csv(io.StringIO(airq("export", kind, "--resolution", "daily").output))
        for kind in ("forecasts", "observations")
    )
    forecasts = forecasts.query("variable == 'aqi' and valid_at >= '2023-02-01' and lead <= 7")
    filed = forecasts.query("model == 'published'").assign(model="filed")
    is_amended = filed.eval("city == '北京' and valid_at == '2023-02-03' and lead == 1")
    filed.loc[is_amended, ["value", "primary"]] = [470, "pm10"]
    filed["alert_200"] = (filed["value"] > 200).astype(float)
    observations = observations.rename(columns={"observed_at": "valid_at", "primary": "observed_primary"})
    return pd.concat([forecasts, filed]).merge(observations, on=["city", "valid_at"]).dropna(subset="aqi")


def compute_expected_scores(cases):
    levels = np.searchsorted([50, 100, 150, 200, 300], cases["value"]) + 1
    pairs = cases.dropna(subset="observed_primary")[["primary", "observed_primary"]].fillna("").to_numpy()
    return {
        "Cases": len(cases),
        "Mean error": (cases["value"] - cases["aqi"]).abs().mean(),
        "Within ±25%": cases["aqi"].between(0.75 * cases["value"], 1.25 * cases["value"]).mean(),
        "Same level": (levels == cases["level"]).mean(),
        "Primary right": np.mean([bool(set(forecast.split()) & set(observed.split())) for forecast, observed in pairs]),
    }


def test_workbook_equals_figures_from_the_exports(populated_database, airq, tmp_path):
    result = airq("report", "--city", "north", "--month", "2023-02", "--out", tmp_path / "a.xlsx", "--language", "en")

    assert result.status == 0, result.messages
    sheets = pd.read_excel(tmp_path / "a.xlsx", sheet_name=None, header=None, engine="calamine")
    sheets = {name: sheet[3:].set_axis(sheet.iloc[2], axis=1) for name, sheet in sheets.items()}
    cases = load_exported_cases(airq)
    headline_cases = cases.query("1 <= lead <= 5")
    common_cases = headline_cases[headline_cases.groupby(["city", "origin", "lead"])["model"].transform("size") == 4]
    checks = [
        (sheets["Summary"].query("Comparison == 'With cmaq'"), common_cases),
        (sheets["Summary"].query("Comparison != 'With cmaq'"), headline_cases.query("model != 'cmaq'")),
        (
            sheets["By city"].query("Comparison == 'With cmaq' and City == 'Tianjin'"),
            common_cases.query("city == '天津'"),
        ),
        (sheets["By lead"].query("Lead == 'Day +6'"), cases.query("lead == 6")),
        (sheets["Heavy-day scores"][:4], common_cases.query("aqi > 200")),
        (sheets["By forecaster"][:4], cases.query("city == '北京' and valid_at == '2023-02-03' and lead == 1")),
    ]
    for rows, selected in checks:
        assert len(rows) == selected["model"].nunique() >= 3
        for model, model_cases in selected.groupby("model"):
            expected = compute_expected_scores(model_cases)
            assert rows.set_index("Model").loc[LABELS[model], list(expected)].to_dict() == pytest.approx(expected)
    for model, model_cases in common_cases.groupby("model"):
        is_warned = model_cases["alert_200"] == 1
        is_heavy = model_cases["aqi"] > 200
        row = sheets["Warnings"][:4].set_index("Model").loc[LABELS[model]]
        expected_counts = [(is_warned & is_heavy).sum(), (~is_warned & is_heavy).sum(), (is_warned & ~is_heavy).sum()]
        assert row[["Hits > 200", "Misses > 200", "False alarms > 200"]].tolist() == expected_counts
    filed_errors = headline_cases.query("model == 'filed'").eval("value - aqi").abs()
    assert abs(sheets["Worst misses"]["Filed error"].iloc[0]) == filed_errors.max()
    assert len(sheets["Heavy days, one by one"]) == len(cases.query("aqi > 200").groupby(["city", "valid_at"]))
    assert set(sheets["By forecaster"]["Forecaster"]) == {AUTHOR}


def test_source_imported_after_the_runs_counts_from_its_issue_time(populated_database, airq, tmp_path):
    (tmp_path / "naqpms.csv").write_text(
        "city,model,issued_at,valid_at,pm25,pm10,so2,no2,co,o3\n"
        "北京,naqpms,2023-02-02 07:00,2023-02-04,115,120,10,30,1.0,40\n"
        "北京,naqpms,2023-02-03 09:00,2023-02-04,250,260,10,30,1.0,40\n",
        "utf-8",
    )
    assert airq("import", tmp_path / "naqpms.csv").status == 0

    airq("report", "--city", "north", "--month", "2023-02", "--out", tmp_path / "a.xlsx", "--language", "en")

    cases = pd.read_excel(tmp_path / "a.xlsx", sheet_name="All cases", header=2, engine="calamine")
    aqi_by_lead = cases.dropna(subset="naqpms").set_index("Lead")["naqpms"]
    assert aqi_by_lead.to_dict() == {2: 150, 1: 150, 0: 300}  # the breakpoints of 115 and 250 µg/m³
    client = TestClient(create_app(load_settings(), populated_database, lambda: NOW), "http://localhost")
    assert "With naqpms" in client.get("/report?city=north&month=2023-02&lang=en").text


def test_page_and_download_honour_at_and_language(populated_database, airq, tmp_path):
    client = TestClient(create_app(load_settings(), populated_database, lambda: NOW), "http://localhost")
    query = "city=north&month=2023-02&at=2023-02-05T08:00"

    page = client.get(f"/report?{query}&lang=en")
    workbook = client.get(f"/report.xlsx?{query}&lang=zh")

    assert "The days from 2023-02-01 to 2023-02-04." in get_visible_text(page)
    assert "&lt;b&gt;" in page.text
    cases = pd.read_excel(io.BytesIO(workbook.content), sheet_name="全部样本", header=2, engine="calamine")
    assert cases["日期"].max() == datetime(2023, 2, 4)
    assert "No day of 2020-01" in client.get("/report?city=north&month=2020-01&lang=en").text
    error_text = get_visible_text(client.get("/report?month=2023-13&at=banana&lang=en"))
    assert (error_text.count("month:"), error_text.count("is not a time")) == (1, 1)
    assert client.get("/report.xlsx?city=north&month=2020-01").status_code == 404
    for month, message in (("2020-01", "No day of 2020-01"), ("2023-13", "--month must be")):
        assert message in airq("report", "--city", "北京", "--month", month, "--out", tmp_path / "a.xlsx").messages
    assert not (tmp_path / "a.xlsx").exists()
