"""A study's report: its structure, the style of its figures, and its output as HTML, CSV and PNG files."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from numbers import Real
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from airq_core.domain.places import infer_place

PAGE_FILE_NAME = "report.html"
# The labels of the two models that every study adds to those of its paper.
PERSISTENCE = "Persistence"
SERVICE = "The service's model"
# The Okabe–Ito palette, which is safe for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#000000")


@dataclass(frozen=True)
class Table:
    name: str  # the stem of its CSV file
    caption: str
    rows: pd.DataFrame  # written without the index
    show_in_page: bool = True  # False for a long table, which the page only links to


@dataclass(frozen=True)
class Chart:
    name: str  # the stem of its PNG file
    caption: str
    figure: Figure


SectionPart = str | Table | Chart  # a string is a paragraph of plain text


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[SectionPart]
    warning: str = ""  # highlighted above the parts, for data leakage, an upper bound or a skipped experiment


@dataclass(frozen=True)
class Report:
    title: str
    summary: Sequence[str]  # the findings, of one or two sentences each, which the command also prints
    sections: Sequence[Section]
    settings: Mapping[str, object] = field(default_factory=dict)
    quick_run_notes: Sequence[str] = ()  # how a quick run differs from the full study


def merge_city_sections(sections_by_city: Mapping[str, Sequence[Section]]) -> list[Section]:
    """Concatenate the cities' sections. If there are several cities, prefix titles and file names with the city."""
    if len(sections_by_city) == 1:
        (sections,) = sections_by_city.values()
        return list(sections)
    ascii_names = [to_ascii_name(city) for city in sections_by_city]
    merged = []
    for city, sections in sections_by_city.items():
        file_prefix = to_ascii_name(city)
        if ascii_names.count(file_prefix) > 1:  # 苏州 and 宿州 are both Suzhou
            file_prefix += f"-{infer_place(city).code or city}"
        merged += [_prefix_section(section, city, file_prefix) for section in sections]
    return merged


def _prefix_section(section: Section, title_prefix: str, file_prefix: str) -> Section:
    """Copy `section`, with `title_prefix` before its title and `file_prefix` before each table's and chart's name."""
    parts = [
        part if isinstance(part, str) else replace(part, name=f"{file_prefix}-{part.name}") for part in section.parts
    ]
    return replace(section, title=f"{title_prefix}: {section.title}", parts=parts)


def create_figure(rows: int = 1, columns: int = 1, height: float = 3.4, **subplot_options: Any) -> tuple[Figure, Any]:
    """Create a page-wide figure, `height` inches high, with a grid of subplots in the reports' style.

    Returns:
        The figure, and the axes that `Figure.subplots` returns for `subplot_options`.
    """
    figure = Figure(figsize=(10, height), dpi=130, layout="constrained")
    axes = figure.subplots(rows, columns, **subplot_options)
    for ax in figure.axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#e6e8eb", linewidth=0.6)
        ax.set_axisbelow(True)
    return figure, axes


def format_date_axis(figure: Figure) -> Figure:
    """Set concise date labels on the x axis of the last subplot of `figure`, and return `figure`."""
    axis = figure.axes[-1].xaxis
    formats = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%S"]
    # The offset would name the last tick's month, which often lies past the data.
    axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator(), formats=formats, show_offset=False))
    return figure


def to_ascii_name(city: str) -> str:
    """Return the pinyin of `city`, or its escaped name if it has none. Servers rarely have a Chinese font."""
    return infer_place(city).pinyin or city.encode("ascii", "backslashreplace").decode()


def write_report(report: Report, request_settings: Mapping[str, str], output_directory: Path) -> Path:
    """Write `report` as a self-contained HTML page, with a CSV file for each table and a PNG file for each chart.

    The page lists `request_settings` before `report.settings`. Returns the path of the page.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    base64_images = {}
    parts = [part for section in report.sections for part in section.parts if not isinstance(part, str)]
    for part in parts:
        path = output_directory / _get_file_name(part)
        if isinstance(part, Table):
            # Excel needs the byte-order mark to read Chinese names.
            part.rows.to_csv(path, index=False, encoding="utf-8-sig", float_format="%.6g")
        else:
            image = io.BytesIO()
            part.figure.savefig(image, format="png")
            path.write_bytes(image.getvalue())
            base64_images[part.name] = base64.b64encode(image.getvalue()).decode()
    settings = {**request_settings, **report.settings}
    page_path = output_directory / PAGE_FILE_NAME
    page_path.write_text(_load_template().render(report=report, settings=settings, images=base64_images), "utf-8")
    return page_path


def _load_template() -> jinja2.Template:
    """Load report.html.jinja, with the filters and the test that it uses."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"format_cell": _format_cell, "file_name": _get_file_name}
    environment.tests["numeric"] = pd.api.types.is_numeric_dtype
    return environment.from_string(files(__package__).joinpath("report.html.jinja").read_text("utf-8"))


def _get_file_name(part: Table | Chart) -> str:
    """Return the name of the CSV or PNG file of `part`, with unsafe characters replaced by hyphens."""
    suffix = ".csv" if isinstance(part, Table) else ".png"
    return re.sub(r"[^\w-]+", "-", part.name) + suffix


def _format_cell(value: Any) -> str:
    """Format a table cell for the page. A missing value becomes a dash, and a float is rounded by its magnitude."""
    if pd.isna(value):
        return "–"
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    if not isinstance(value, Real) or isinstance(value, int):
        return str(value)
    magnitude = abs(float(value))
    if 0 < magnitude < 0.001:
        return f"{value:.1e}"
    if magnitude < 1:
        return f"{value:.3f}"
    if magnitude < 1000:
        return f"{value:.2f}"
    return f"{value:,.0f}"
