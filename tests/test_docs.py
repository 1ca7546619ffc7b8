"""The documentation's examples run, and its links resolve."""

import doctest
import re
import shlex
import tomllib
from datetime import datetime
from importlib import import_module
from pathlib import Path

import pytest
import typer.main
from sqlalchemy import text

from airq_app.cli.main import app
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.models.registry import MEMBERS
from airq_core.settings.root import Settings
from airq_core.training.train import TrainingSession
from tests.support.fake_models import register_fake_models, store_observations
from tests.support.synthetic_air import make_hourly_observations

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md"))]
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def test_python_page_examples_pass(database, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    register_fake_models(monkeypatch)
    monkeypatch.setitem(MEMBERS, "ghmm", "airq_core.models.ghmm.model:Ghmm")
    store_observations(database, make_hourly_observations(days=100))
    origin = datetime(2023, 4, 1, 8)
    TrainingSession(database, database, Settings().models, origin, origin).fit_members(["regional"], [])
    issue_forecasts(database, Settings(), ["北京"], "daily", origin, origin)

    result = doctest.testfile(str(ROOT / "docs" / "python.md"), module_relative=False, encoding="utf-8")

    assert result.failed == 0
    assert result.attempted > 10


def test_docstring_examples_pass():
    paths = [path for path in (ROOT / "airq_core").rglob("*.py") if ">>> " in path.read_text("utf-8")]
    modules = [import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)) for path in paths]

    assert {doctest.testmod(module).failed for module in modules} == {0}


def test_settings_examples_are_valid_and_sql_examples_run(database):
    settings = [Settings(**tomllib.loads(block)) for page in PAGES for block in extract_code_blocks(page, "toml")]
    with database.read() as connection:
        results = [
            connection.execute(text(block)).all() for page in PAGES for block in extract_code_blocks(page, "sql")
        ]

    assert settings
    assert results


def test_command_examples_parse():
    lines = [
        line
        for page in PAGES
        for block in extract_code_blocks(page, "sh")
        for line in block.replace("\\\n", " ").splitlines()
    ]
    calls = [shlex.split(call, comments=True) for line in lines for call in re.findall(r"^airq ([^|>;&]*)", line)]
    for arguments in calls:
        command = typer.main.get_command(app)
        while arguments and arguments[0] in getattr(command, "commands", {}):
            command = command.commands[arguments.pop(0)]
        assert command.name != typer.main.get_command(app).name, arguments
        command.make_context(command.name, arguments)

    assert len(calls) > 10


def test_every_command_is_documented():
    manual = (ROOT / "docs" / "commands.md").read_text("utf-8")

    assert [name for name in typer.main.get_command(app).commands if f"`airq {name}" not in manual] == []


@parametrize_pages
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
