"""Tests of a study report's page and files."""

import warnings

import numpy as np
import pandas as pd
import pytest

from airq_core.studies.report import (
    Chart,
    Report,
    Section,
    Table,
    create_figure,
    merge_city_sections,
    to_ascii_name,
    write_report,
)


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    figure, ax = create_figure()
    ax.set_title(f"{to_ascii_name('武汉')} and {to_ascii_name('某地')}")
    rows = pd.DataFrame({"City": ["武汉", "<b>"], "Days": [123, 4], "MAE": [11.23456, np.nan], "p": [0.25, 5e-7]})
    parts = [
        "1 < 2",
        Table("scores", "Scores.", rows),
        Table("../long", "Every day.", pd.DataFrame({"Value": [987654]}), show_in_page=False),
        Chart("picture", "A picture.", figure),
    ]
    report = Report("A study", ["A finding."], [Section("One", parts, "It leaks.")], {"Epochs": 4}, ["Fewer epochs."])
    report_directory = tmp_path_factory.mktemp("report")
    with warnings.catch_warnings(action="error", category=UserWarning):  # Matplotlib warns of a missing glyph
        write_report(report, {"Seed": "7"}, report_directory)
    return report_directory


def test_page_shows_summary_settings_notes_and_warnings(report_directory):
    page = (report_directory / "report.html").read_text("utf-8")

    for text in ("A finding.", "<dt>Seed</dt><dd>7</dd>", "<dt>Epochs</dt><dd>4</dd>", "Fewer epochs.", "It leaks."):
        assert text in page


def test_page_is_self_contained_and_escapes_text(report_directory):
    page = (report_directory / "report.html").read_text("utf-8")

    assert page.count("src=") == page.count('src="data:image/png;base64,') == 1
    assert "http" not in page.split("base64")[0]
    assert "&lt;b&gt;" in page
    assert "1 &lt; 2" in page


def test_page_rounds_numbers_and_omits_hidden_tables(report_directory):
    page = (report_directory / "report.html").read_text("utf-8")

    for cell in ("123", "11.23", "–", "0.250", "5.0e-07"):
        assert f'<td class="number">{cell}</td>' in page
    assert "987654" not in page


def test_tables_and_figures_are_written_to_the_output_directory(report_directory):
    assert {path.name for path in report_directory.iterdir()} == {
        "report.html",
        "scores.csv",
        "-long.csv",
        "picture.png",
    }
    assert (report_directory / "scores.csv").read_text("utf-8").splitlines()[:2] == [
        "\ufeffCity,Days,MAE,p",
        "武汉,123,11.2346,0.25",
    ]


def test_city_names_are_converted_to_pinyin():
    assert to_ascii_name("武汉") == "Wuhan"


def test_city_prefix_is_added_only_for_multiple_cities():
    section = Section("Scores", ["Text.", Table("table-2", "Errors.", pd.DataFrame())])

    merged = merge_city_sections({"武汉": [section], "北京": [section]})

    assert merge_city_sections({"武汉": [section]}) == [section]
    assert [(merged_section.title, merged_section.parts[1].name) for merged_section in merged] == [
        ("武汉: Scores", "Wuhan-table-2"),
        ("北京: Scores", "Beijing-table-2"),
    ]


def test_cities_with_the_same_pinyin_get_distinct_file_names():
    section = Section("Scores", [Table("table-2", "Errors.", pd.DataFrame())])

    names = [
        merged_section.parts[0].name for merged_section in merge_city_sections({"苏州": [section], "宿州": [section]})
    ]

    assert names == ["Suzhou-320500-table-2", "Suzhou-341300-table-2"]
