"""Test helpers that read a file without a database, create workbooks and load stored rows."""

import io
import re
from pathlib import Path

import openpyxl
import pandas as pd

from airq_core.sources.files.aggregation import aggregate_to_cities
from airq_core.sources.files.containers import InputFile
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.reader import read_file

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
AQISTUDY = """日期,AQI,质量等级,PM2.5,PM10,SO2,CO,NO2,O3_8h
2014-01-13,69,良,50,80,20,1.5,40,60
2014-01-14,132,轻度污染,100,160,30,2.4,70,20
2014-01-15,40,优,20,40,10,0.6,25,70
"""


def read_values(content, name="北京.csv", *, kind="observations", diagnostics=None, **options):
    """Read `content` as a file, and return its rows of `kind` as {(city, time): {variable: value}}, without NaN."""
    diagnostics = diagnostics or ImportDiagnostics()
    file = InputFile.from_bytes(name, content.encode() if isinstance(content, str) else content)
    result = {}
    for batch in list(read_file(file, ImportOptions(**options), diagnostics)):
        if batch.kind != kind:
            continue
        rows = aggregate_to_cities(batch, diagnostics)
        for series_id, time, values in zip(rows.series_ids, rows.times, rows.values.tolist(), strict=True):
            key = rows.series[series_id]
            pairs = zip(rows.variables, values, strict=True)
            result[key.city, format_time(time, key.resolution)] = {
                name: value for name, value in pairs if pd.notna(value)
            }
    return result


def format_time(time, resolution):
    """Format a datetime64 as 2014-01-02 if `resolution` is daily, and otherwise as 2014-01-02T15."""
    return str(time)[: 10 if resolution == "daily" else 13]


def read_fixture(name, **options):
    """Call `read_values` on the file `name` in the fixtures directory."""
    return read_values((FIXTURE_DIRECTORY / name).read_bytes(), name, **options)


def extract_column_flags(refusal):
    """Return (heading, meaning) for each `--column` flag in the message or exception `refusal`."""
    return re.findall(r'--column "(.*?)=(.*?)"', str(refusal))


def create_workbook(**sheets):
    """Return the bytes of an xlsx file with one sheet for each keyword, whose value is a list of rows."""
    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()


def load_stored_rows(database, table="observations"):
    """Load the rows of the database `table` for all places except stations, with each place's name as `city`."""
    with database.read() as connection:
        query = f"SELECT name AS city, {table}.* FROM {table} JOIN cities ON id = city_id"
        query += " WHERE kind != 'station' ORDER BY name, 3, 4"
        return pd.read_sql(query, connection)
