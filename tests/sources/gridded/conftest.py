"""Fixtures that import grids for 济南 and 淄博, and read back what was stored."""

from datetime import datetime

import pytest

from airq_core.sources.files.options import ImportOptions
from airq_core.sources.imports.importer import import_paths
from airq_core.store.guidance.records import load_guidance_table


@pytest.fixture
def import_grids(database, home):
    """A function that imports paths, and returns the summary. A refusal fails the test unless `may_refuse` is set."""

    def run_import(*paths, now=datetime(2024, 8, 1), may_refuse=False, **options):
        summary = import_paths(database, home, paths, now, ImportOptions(**options), watched=["济南", "淄博"])
        assert may_refuse or not summary.format_refusals()
        return summary

    return run_import


@pytest.fixture
def get_refusal(import_grids):
    """A function that imports a path, checks that nothing was stored, and returns the reason."""

    def run_import(path):
        summary = import_grids(path, may_refuse=True)
        assert summary.batch_id is None
        return summary.refused_files[0].refusal

    return run_import


@pytest.fixture
def load_rows(database):
    """A function that returns a city's stored guidance, indexed by valid times such as "01 11" for 1 July, 11:00."""

    def load(city="济南"):
        with database.read() as connection:
            table = load_guidance_table(connection, [city])
        return table.set_axis(table["valid_at"].dt.strftime("%d %H")).dropna(axis=1, how="all")

    return load
