"""Reading of directories and zips, and the limits on their size."""

import io
import zipfile

import pytest

from airq_core.errors import UnreadableFileError
from airq_core.sources.files import limits
from airq_core.sources.files.containers import iterate_files
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.reader import read_file
from tests.sources.files.reading import AQISTUDY, create_workbook


def create_zip(members, system=3):
    """Return the bytes of a zip of `members`, a mapping of name to content. `system` is 0 for Windows, 3 for Unix."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)
            member.create_system = system
            archive.writestr(member, content)
    return stream.getvalue()


def read_outcomes(path):
    """Return the row count or the error message of each file under `path`, by name."""

    def read_outcome(file):
        try:
            return "ignored" if file.ignored else sum(map(len, read_file(file, ImportOptions(), ImportDiagnostics())))
        except UnreadableFileError as error:
            return str(error)

    return {file.name: read_outcome(file) for file in iterate_files(path)}


def test_nested_directories_zips_and_workbooks_are_read(tmp_path):
    workbook = create_workbook(Sheet=[["date", "pm25"], ["2014-01-02", 5]])
    inner_zip = create_zip({"天津.xlsx": workbook, "__MACOSX/._天津.xlsx": "x"})
    (tmp_path / "in" / "2014").mkdir(parents=True)
    (tmp_path / "in" / "2014" / "all.zip").write_bytes(
        create_zip({"a/北京.CSV": AQISTUDY, "b.zip": inner_zip, "map.png": "x"})
    )
    (tmp_path / "in" / "~$北京.xlsx").write_text("x")
    (tmp_path / "in" / "cycle").symlink_to(tmp_path / "in")

    assert read_outcomes(tmp_path / "in") == {
        "in/2014/all.zip/a/北京.CSV": 3,
        "in/2014/all.zip/b.zip/天津.xlsx": 1,
        "in/2014/all.zip/map.png": "ignored",
    }


@pytest.mark.parametrize(("city", "encoding", "system"), [("太原", "gbk", 0), ("北京", "gbk", 3), ("太原", "utf-8", 3)])
def test_chinese_names_are_read_from_a_zip_that_states_no_encoding(tmp_path, city, encoding, system):
    name = city.encode(encoding)
    placeholder = "X" * len(name)
    (tmp_path / "a.zip").write_bytes(
        create_zip({f"{placeholder}.csv": AQISTUDY}, system).replace(placeholder.encode(), name)
    )
    assert read_outcomes(tmp_path / "a.zip") == {f"a.zip/{city}.csv": 3}


def test_corrupt_zip_member_does_not_affect_the_others(tmp_path):
    data = create_zip({"北京.csv": AQISTUDY.replace("160", "161"), "天津.csv": AQISTUDY})
    (tmp_path / "a.zip").write_bytes(data.replace(b",161,", b",162,"))
    (tmp_path / "b.zip").write_bytes(data[:-30])
    first, second, truncated = read_outcomes(tmp_path).values()
    assert "CRC" in first
    assert second == 3
    assert "cannot be read" in truncated


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_FILE_BYTES", 100, "bytes, and the limit is 100"),
        ("MAX_LINE_LENGTH", 20, "in one line"),
        ("MAX_ZIP_BYTES", 100, "when unpacked"),
        ("MAX_ZIP_MEMBERS", 0, "1 files"),
        ("MAX_ZIP_DEPTH", 1, "zips within zips"),
    ],
)
def test_input_over_a_limit_is_refused(tmp_path, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    (tmp_path / "a.zip").write_bytes(create_zip({"b.zip": create_zip({"北京.csv": AQISTUDY})}))
    (outcome,) = read_outcomes(tmp_path / "a.zip").values()
    assert message in outcome
