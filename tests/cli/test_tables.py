"""Tests of the Markdown tables that the commands print."""

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from airq_core.export.markdown import format_markdown_table


def test_columns_are_aligned_and_cells_are_escaped():
    rows = [["City", "Note"], ["乌鲁木齐", "[red]:smile:[/]"], ["a|b", "two\nlines\x1b"]]

    assert format_markdown_table(rows).splitlines() == [
        "| City     | Note            |",
        "|----------|-----------------|",
        "| 乌鲁木齐 | [red]:smile:[/] |",
        r"| a\|b     | two lines       |",
    ]


def test_output_is_independent_of_terminal_width_and_colour(monkeypatch):
    for name, value in {"COLUMNS": "20", "LINES": "2", "TERM": "dumb", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    long_text = "word " * 2000 + "end"
    rows = [["Note"], [long_text], [long_text], [long_text]]

    assert format_markdown_table(rows).splitlines()[2:] == [f"| {long_text} |"] * 3


@given(st.lists(st.lists(st.text("a北|[]:/-é ", max_size=8).map(str.strip), min_size=3, max_size=3), min_size=1))
def test_markdown_parser_recovers_every_cell(rows):
    tokens = MarkdownIt().enable("table").parse(format_markdown_table(rows))

    assert [token.content for token in tokens if token.type == "inline"] == [cell for row in rows for cell in row]
