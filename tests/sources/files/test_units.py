"""Units are checked for every layout and pollutant, after the flags, and against what is stored."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_core.errors import UnreadableFileError, UsageError
from airq_core.history import History
from airq_core.sources.files.diagnostics import ImportDiagnostics
from tests.sources.files.reading import AQISTUDY, extract_column_flags, load_stored_rows, read_values

CONCENTRATIONS = {"pm25": 73, "pm10": 120, "so2": 15, "no2": 53, "co": 1.2, "o3": 244}


def format_layout(layout, values):
    """Return CSV text in `layout` for one hour with the concentrations `values`."""
    if layout == "rows":
        lines = [f"time,{','.join(values)}", f"2014-06-30 01:00,{','.join(map(str, values.values()))}"]
    elif layout == "long":
        lines = ["time,pollutant,value", *(f"2014-06-30 01:00,{name},{value}" for name, value in values.items())]
    else:
        lines = ["date,hour,type,北京", *(f"20140630,1,{name},{value}" for name, value in values.items())]
    return "\n".join(lines)


@settings(max_examples=40)
@given(st.sampled_from(["rows", "long", "archive"]), st.sets(st.sampled_from(list(CONCENTRATIONS)), min_size=1))
def test_wrong_unit_is_refused_and_the_suggested_flags_restore_the_values(layout, rescaled):
    wrong_values = {name: CONCENTRATIONS[name] * (1e3 if name == "co" else 1e-3) for name in rescaled}
    text = format_layout(layout, CONCENTRATIONS | wrong_values)
    with pytest.raises(UnreadableFileError, match="unit") as refusal:
        read_values(text)
    options = {
        "columns": dict(extract_column_flags(refusal.value)),
        "co_unit": "ug" if "--co-unit ug" in str(refusal.value) else None,
    }
    assert read_values(text, **options)["北京", "2014-06-30T01"] == pytest.approx(CONCENTRATIONS)


def test_unit_flags_cannot_corrupt_a_correct_file():
    assert read_values(AQISTUDY, co_unit="ug") == read_values(AQISTUDY)
    for meaning in ({"PM10": "pm10 (mg/m3)"}, {"CO": "co (ug/m3)"}):
        with pytest.raises(UnreadableFileError, match="unit"):
            read_values(AQISTUDY, columns=meaning)


def test_co_unit_applies_to_each_place_separately():
    text = "city,date,co\n北京,2014-01-01,1.5\n北京,2014-01-02,1.4\n天津,2014-01-01,2300"
    assert [day["co"] for day in read_values(text, co_unit="ug").values()] == [1.5, 1.4, 2.3]


def test_one_month_in_another_unit_is_masked_and_reported():
    diagnostics = ImportDiagnostics()
    rows = [f"2014-{month}-{10 + month},{0.05 if month == 3 else 50}" for month in range(1, 13)]
    assert len(read_values("\n".join(["date,no2", *rows]), diagnostics=diagnostics)) == 11
    assert +diagnostics.masked_values == {"no2 in another unit, or faulty, for a place's month: missing": 1}


def test_weather_in_another_unit_is_refused():
    text = "date,temperature\n2014-01-01,273.15\n2014-01-02,275.15\n2014-01-03,278.15"
    with pytest.raises(UnreadableFileError, match="unit") as refusal:
        read_values(text)
    days = read_values(text, kind="weather", columns=dict(extract_column_flags(refusal.value)[:1]))
    assert [day["temperature"] for day in days.values()] == [0, 2, 5]


def test_ppb_is_detected_by_comparison_with_stored_values(airq, tmp_path, database):
    def write_table(name, factor):
        rows = [f"2014-01-02 {hour}:00,{(20 + 5 * hour) / factor:.1f}" for hour in range(1, 9)]
        path = tmp_path / name
        path.write_text("\n".join(["time,NO2", *rows]), "utf-8")
        return path

    airq("import", write_table("北京.csv", 1))
    outcome = airq("import", write_table("北京2.csv", 1.88))  # 46.006 g/mol at 24.465 l/mol
    assert (outcome.status, extract_column_flags(outcome.messages)) == (1, [("NO2", "no2 (ppb)")])
    assert airq("import", write_table("北京3.csv", 1.25)).status == 0
    assert load_stored_rows(database)["no2"][0] == 20


def test_dataframe_is_parsed_like_an_imported_file():
    table = pd.DataFrame({"日期": ["2017-04-16", "2017-04-17"], "PM2.5": [50, 0], "O3_8h": [90, 80], "city": "济南"})
    days = History.from_tables(table).daily.table("济南")
    assert (days["pm25"].isna().tolist(), days["o3"].tolist()) == ([False, True], [90, 80])
    hours = pd.DataFrame({"utc_time": ["2018-02-01 01:00"], "pm25": [5], "city": "济南"})
    assert History.from_tables(hours).end.hour == 9
    for invalid_columns, message in (({"O3_8h": 0.09}, "another unit"), ({"模式": "CMAQ"}, "a forecast")):
        with pytest.raises(UsageError, match=message):
            History.from_tables(table.assign(**invalid_columns))
